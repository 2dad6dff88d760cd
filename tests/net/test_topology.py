"""Namespaces, and VMs on their taps."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest

import unibpf
from tests import support
from tests.support import eventually, is_running

WIRE = "FromDevice(left) -> ToDevice(right); FromDevice(right) -> ToDevice(left)"


def exchange(client, server, address, data):
    """Sends over TCP from one namespace to another, and returns what arrives."""
    with server.socket() as listener, client.socket() as sender, ThreadPoolExecutor() as pool:
        listener.bind((address, 0))
        listener.listen()
        for each in (listener, sender):
            each.settimeout(30)
        sender.connect(listener.getsockname())
        pool.submit(sender.sendall, data)
        with listener.accept()[0] as receiver, receiver.makefile("rb") as stream:
            receiver.settimeout(30)
            return stream.read(len(data))


def test_a_router_between_two_namespaces(topology):
    before = socket.if_nameindex()
    left, right = topology.namespace("left"), topology.namespace("right")
    router = topology.namespace("router", forward=True)
    for n, side in enumerate([left, right]):
        far = {"peer_name": side.name, "peer_address": f"10.0.{n}.1/24"}
        side.veth("eth0", f"10.0.{n}.2/24", peer=router, **far)
        side.route("default", via=f"10.0.{n}.1")
    assert exchange(left, right, "10.0.1.2", b"hello") == b"hello"
    assert socket.if_nameindex() == before


def test_ipv6_and_a_route_to_a_device(topology):
    left, right = (topology.namespace(name, ipv6=True) for name in ("left", "right"))
    near, _ = left.veth("eth0", "fd00::1/64", peer=right, peer_address="fd00::2/64")
    left.route("default", via="fd00::2")
    left.route("10.9.0.0/16", device=near)
    tables = left.run(["cat", "/proc/net/route", "/proc/net/ipv6_route"], capture_output=True)
    assert b"eth0\t0000090A" in tables.stdout
    assert b"fd000000000000000000000000000002" in tables.stdout


def test_tcp_through_a_vm_and_a_bridge(topology):
    client, switch, server = map(topology.namespace, ["client", "switch", "server"])
    port, _ = switch.veth("eth0", peer=server, peer_address="10.0.0.2/24")
    taps = {"left": client.tap("tap0", "10.0.0.1/24"), "right": switch.tap("tap0")}
    switch.bridge("br0", [port, taps["right"]])
    data = os.urandom(1 << 20)
    for _ in range(2):  # a tap outlives its VM
        with support.boot(pipeline=unibpf.Configuration(WIRE), devices=taps) as guest:
            assert exchange(client, server, "10.0.0.2", data) == data
            assert not any(each.counters.drops for each in guest.pipeline.values())
            with pytest.raises(unibpf.Error, match="nothing else has open"):
                support.boot(devices=[taps["left"]])


@pytest.mark.parametrize("name", ["tap0", "0"])
def test_net_run_takes_a_tap(topology, tmp_path, name):
    here = topology.namespace("here")
    here.tap("tap0")
    path = tmp_path / "send.click"
    path.write_text(f'InfiniteSource("to a tap, from $MAC0", 1) -> ToDevice({name})')
    device = ["--device", "0=tap0,mac=02:00:00:00:00:09"] * (name == "0")
    with here.socket(socket.AF_PACKET, socket.SOCK_RAW, socket.htons(3)) as sniffer:
        words = [sys.executable, "-m", "unibpf", "net", "run", path, "--duration", "200ms"]
        done = here.run([*words, *device], capture_output=True, text=True, timeout=120)
        assert (done.returncode, "not connected" in done.stderr) == (0, False)
        sniffer.settimeout(10)
        assert sniffer.recv(99).endswith(b"00:00:09" if device else b"55:42:00")


def test_an_interface_that_is_no_tap_is_refused(topology):
    words = [sys.executable, "-m", "unibpf", "boot", "--device", "0=lo"]
    done = topology.namespace("here").run(words, capture_output=True, text=True, timeout=120)
    assert (done.returncode, "it must be a tap" in done.stderr) == (2, True)


def holders(namespace):
    """The processes that are in it, or that have it open."""
    found = []
    for process in Path("/proc").iterdir():
        for link in ("ns/net", *(f"fd/{n}" for n in range(10))):
            with suppress(OSError):  # it has no such link, or has just ended
                found += [process.name] * (str((process / link).readlink()) == namespace)
    return found


@pytest.mark.usefixtures("topology")
def test_nothing_is_left_when_the_owner_is_killed():
    script = """if True:
        import os, sys, unibpf
        here = unibpf.Topology().namespace("here")
        sleeper = here.start(["sleep", "600"])
        inside = here.run(["readlink", "/proc/self/ns/net"], capture_output=True, text=True)
        print(sleeper.pid, inside.stdout.strip(), flush=True)
        sys.stdin.read()"""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as owner:
        sleeper, namespace = owner.stdout.readline().split()
        held = holders(namespace)
        assert set(held) - {sleeper}
        owner.send_signal(signal.SIGKILL)
    # Linux soon gives the namespace's number to another, which may be that of another test.
    eventually(lambda: not any(is_running(pid) for pid in (sleeper, *held)))


def test_closing_ends_its_commands(topology):
    here = topology.namespace("here")
    sleeper = here.start(["sleep", "600"])
    topology.close()
    assert sleeper.returncode == -signal.SIGKILL
    for use in (here.socket, lambda: here.run(["true"])):
        with pytest.raises(unibpf.Error, match="closed"):
            use()


@pytest.mark.skipif(os.geteuid() or not shutil.which("setpriv"), reason="needs root to give up")
def test_it_works_without_privileges(topology):
    if subprocess.run(["unshare", "--user", "true"]).returncode:
        pytest.skip("there are no user namespaces")
    script = """if True:
        import unibpf
        from tests.net.test_topology import WIRE, exchange
        with unibpf.Topology() as net:
            a, b = net.namespace("a"), net.namespace("b")
            taps = [a.tap("tap0", "10.0.0.1/24"), b.tap("tap0", "10.0.0.2/24")]
            a.veth("eth0", peer=b)
            with unibpf.boot(pipeline=unibpf.Configuration(WIRE), devices=taps):
                assert net.rootless and exchange(a, b, "10.0.0.2", b"hi") == b"hi"
            a.run(["grep", "-q", "eth0", "/proc/net/dev"], check=True)"""
    unprivileged = ["setpriv", "--bounding-set=-all,+setfcap"]  # only that lets root map itself
    subprocess.run([*unprivileged, sys.executable, "-c", script], check=True, timeout=120)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net, a: net.namespace("a"), "already has a namespace a"),
        (lambda net, a: a.tap("a name"), "1 to 15"),
        (lambda net, a: a.tap("lo"), "an interface has that name"),
        (lambda net, a: a.tap("tap0", "10.0.0.256/24"), "not an IP address"),
        (lambda net, a: a.tap("tap0", mac="zero"), "cannot set up tap0 in a"),
        (lambda net, a: a.bridge("lo"), "cannot make the bridge lo in a: File exists"),
        (lambda net, a: a.bridge("br0", [net.namespace("b").tap("t")]), "t is not in a"),
        (lambda net, a: a.route("default"), "give via"),
        (lambda net, a: a.route("default", via="10.0.0.1"), "cannot add a route to default in a"),
        (lambda net, a: a.set("../missing", 1), "not under"),
        (lambda net, a: a.run("true"), "a list of words"),
    ],
)
def test_mistakes(topology, mistake, message):
    with pytest.raises(unibpf.Error, match=message):
        mistake(topology, topology.namespace("a"))
