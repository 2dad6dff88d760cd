"""Exported guests under a real libvirt: a session daemon with folders of its own, and TCG."""

import contextlib
import json
import os
import socket
import struct
import subprocess
import tempfile
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

import unibpf
from tests.images.test_build import FIREWALL, udp
from tests.support import HASH, HELLO, WORDS, eventually
from unibpf import images

# What KubeVirt's converter makes of a manifest like ours. libvirt adds the root ports.
KUBEVIRT = """
<domain type="qemu">
  <name>kubevirt</name>
  <memory unit="MiB">{memory}</memory>
  <os><type arch="x86_64" machine="{machine}">hvm</type><kernel/><cmdline/></os>
  <features><acpi/></features>
  <cpu mode="maximum"><topology sockets="1" cores="1" threads="1"/></cpu>
  <devices>
    <controller type="usb" model="none"/>
    <controller type="scsi" model="virtio-non-transitional"/>
    <controller type="virtio-serial" model="virtio-non-transitional"/>
    <channel type="unix"><target type="virtio" name="org.qemu.guest_agent.0"/></channel>
    <memballoon model="none"/>
    <serial type="pty"><target port="0"/></serial>
  </devices>
</domain>
"""


class Libvirt:
    def __init__(self, folder):
        self.folder = folder
        # For root there is only the system's daemon.
        user = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"] * (os.getuid() == 0)
        places = [f"XDG_{each}={folder}" for each in ("RUNTIME_DIR", "CONFIG_HOME", "CACHE_HOME")]
        self.prefix = [*user, "env", f"HOME={folder}", *places, "LIBVIRT_AUTOSTART=0"]
        self.virsh = [*self.prefix, "virsh", "--quiet", "--connect", "qemu:///session"]

    def answers(self):
        """Its socket's file is there before it does."""
        return not subprocess.run([*self.virsh, "uri"], capture_output=True).returncode

    def run(self, *words):
        done = subprocess.run([*self.virsh, *words], capture_output=True, text=True, timeout=120)
        assert not done.returncode, done.stderr
        return done.stdout

    @contextlib.contextmanager
    def running(self, domain):
        """Each card is moved to a connection on loopback. Gives a guest, and those."""
        name, path = domain.findtext("name"), self.folder / "started.xml"
        with contextlib.ExitStack() as held:
            listeners = []
            for card in domain.iter("interface"):
                listeners.append(held.enter_context(socket.create_server(("127.0.0.1", 0))))
                card.set("type", "client")
                port = str(listeners[-1].getsockname()[1])
                card.find("source").attrib = {"address": "127.0.0.1", "port": port}
            domain.set("type", "qemu")
            path.write_bytes(ElementTree.tostring(domain))
            path.chmod(0o644)
            self.run("create", "--validate", path)
            held.callback(self.run, "destroy", "--domain", name)
            wires = [held.enter_context(each.accept()[0]) for each in listeners]
            console = [*self.virsh, "console", "--domain", name]
            yield held.enter_context(unibpf.connect(console, timeout=60)), wires


@pytest.fixture(scope="module")
def libvirt():
    with tempfile.TemporaryDirectory(prefix="unibpf-") as name:
        own = Libvirt(Path(name))
        (own.folder / "libvirt").mkdir()
        (own.folder / "libvirt/qemu.conf").write_text('stdio_handler = "file"\nmax_core = 0\n')
        for each in (own.folder, own.folder / "libvirt") if os.getuid() == 0 else ():
            os.chown(each, 65534, 65534)
        with subprocess.Popen([*own.prefix, "/usr/sbin/libvirtd"], cwd=name) as daemon:
            try:
                eventually(own.answers)
                yield own
            finally:
                daemon.terminate()


def send(wire, *frames):
    wire.sendall(b"".join(struct.pack(">I", len(frame)) + frame for frame in frames))


def receive(wire):
    wire.settimeout(30)
    with wire.makefile("rb", buffering=0) as stream:
        data, size = b"", 4
        while len(data) < size:
            data += stream.read(size - len(data)) or pytest.fail("the VM has gone")
            size += struct.unpack(">I", data)[0] if len(data) == 4 else 0
    return data[4:]


def check_firewall(guest, outside, inside):
    for port in range(80, 90):
        time.sleep(0.01)  # so that each needs an interrupt
        send(outside, udp(23), udp(port))
        assert receive(inside) == udp(port)
        send(inside, udp(23))
        assert receive(outside) == udp(23)
    guest.pipeline["filter"].replace("programs/net/port_filter.c", settings={"blocked_port": 80})
    send(outside, udp(80), udp(23))
    assert receive(inside) == udp(23)


def test_libvirt_accepts_each_kind_of_network(libvirt):
    networks = ["lan", "bridge:br0", "tap:tap0"]
    libvirt.run(
        "define", "--validate", images.export("libvirt", libvirt.folder / "n", networks=networks)
    )
    libvirt.run("undefine", "unibpf")


def test_a_program_is_loaded_through_virsh_console(libvirt):
    name = "a <b> & 'c'"
    path = images.export("libvirt", libvirt.folder / name, name=name)
    with libvirt.running(ElementTree.parse(path).getroot()) as (guest, _):
        assert guest.load(HASH).run(b"Hello").value == HELLO
        text = b"many words " * 500
        result = guest.load(WORDS, engine="jit").run(text)
        assert (result.value, result.data) == (1, text)


@pytest.mark.parametrize("arch", ["x86_64", "aarch64"])
def test_a_firewall_on_pci(libvirt, tmp_path, arch):
    images.build(tmp_path / "image", pipeline=FIREWALL, arch=arch, without=["mmio"])
    path = images.export("libvirt", libvirt.folder / arch, tmp_path / "image", networks=list("abc"))
    with libvirt.running(ElementTree.parse(path).getroot()) as (guest, wires):
        check_firewall(guest, *wires[:2])


def test_on_the_machine_that_kubevirt_makes(libvirt, tmp_path):
    from scapy.layers.inet import IP, TCP
    from scapy.layers.l2 import ARP, Ether

    image = libvirt.folder / "kernel"
    images.build(image, pipeline=FIREWALL, app="httpd", arch="x86_64")
    path = images.export("kubevirt", tmp_path, image, networks=["pod", *"abc"])
    spec = json.loads(path.read_text())["spec"]["template"]["spec"]["domain"]
    memory = spec["memory"]["guest"].removesuffix("Mi")
    domain = ElementTree.fromstring(KUBEVIRT.format(memory=memory, machine=spec["machine"]["type"]))
    domain.find("os/kernel").text = str(image)
    domain.find("os/cmdline").text = spec["firmware"]["kernelBoot"]["kernelArgs"]
    for each in spec["devices"]["interfaces"]:
        card = ElementTree.SubElement(domain.find("devices"), "interface")
        ElementTree.SubElement(card, "source")
        ElementTree.SubElement(card, "mac", address=each["macAddress"])
        ElementTree.SubElement(card, "model", type="virtio-non-transitional")
        ElementTree.SubElement(card, "rom", enabled="no")

    with libvirt.running(domain) as (guest, (pod, *wires)):
        check_firewall(guest, *wires[:2])
        registers = ["qemu-monitor-command", "kubevirt", "--hmp", "info registers"]
        eventually(lambda: "HLT=1" in libvirt.run(*registers))  # it does not poll the UART
        # A client beyond the pod's gateway.
        gateway = Ether(src="02:00:00:00:00:01", dst=spec["devices"]["interfaces"][0]["macAddress"])
        send(pod, bytes(gateway / ARP(hwsrc=gateway.src, psrc="10.0.2.1", pdst="10.0.2.2")))
        send(pod, bytes(gateway / IP(src="192.0.2.9", dst="10.0.2.2") / TCP(dport=80)))
        replies = (Ether(receive(pod)) for _ in range(4))
        answer = next(each for each in replies if TCP in each)
        assert (answer.dst, answer[IP].dst, answer[TCP].flags) == (gateway.src, "192.0.2.9", "SA")
