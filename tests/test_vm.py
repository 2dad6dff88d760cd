"""The life of QEMU."""

import json
import os
import signal
import socket
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from elftools.elf.elffile import ELFFile

import unibpf
from tests.support import HASH, HELLO, cli, eventually, is_running
from unibpf import Error, Key
from unibpf.guests.machine import Machine

OWNER = """
import os, sys, time, unibpf
guest = unibpf.boot()
if not os.fork():  # a child that outlives its parent, until its input ends
    sys.stdin.read()
    os._exit(0)
try:
    print(guest.pid, guest.socket, flush=True)
    time.sleep(100)
except KeyboardInterrupt:
    print(guest.command("hello"), flush=True)
"""
FORKER = """
import os, unibpf
from unibpf.guests import qemu
guest = unibpf.boot()
(lifeline,) = qemu._lifelines
if not os.fork():
    qemu._lifelines.add(os.dup2(2, lifeline))  # as when its own VM's gets the same number
    guest.close()
    os._exit(0)
os.wait()
print(guest.command("hello"))
"""


@pytest.fixture
def owner():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    command = [sys.executable, "-c", OWNER]
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        pid, path = process.stdout.readline().split()
        yield process, int(pid), Path(path)


def test_the_socket_is_private_and_goes_with_the_vm():
    with unibpf.boot() as guest:
        assert stat.S_IMODE(guest.socket.parent.stat().st_mode) == 0o700
    assert not is_running(guest.pid)
    assert not guest.socket.parent.exists()


def test_qemu_does_not_outlive_an_owner_that_is_killed(owner):
    process, pid, path = owner
    assert is_running(pid)
    process.kill()
    eventually(lambda: not is_running(pid) and not path.parent.exists())


def test_ctrl_c_does_not_stop_qemu(owner):
    process, _, _ = owner
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline().startswith("unibpf ")


def test_qemu_outlives_the_thread_that_started_it():
    with ThreadPoolExecutor(1) as pool:
        guest = pool.submit(unibpf.boot).result()
    with guest:
        assert guest.load(HASH).run(b"Hello").value == HELLO


def test_a_forked_child_with_its_own_vm_cannot_stop_its_parents():
    done = subprocess.run([sys.executable, "-c", FORKER], capture_output=True, text=True)
    assert done.stdout.startswith("unibpf "), done.stderr


def test_a_forwarded_port_is_kept_from_others_until_qemu_has_it():
    (port,) = Machine(forward=[80]).ports.values()
    with socket.socket() as other, pytest.raises(OSError, match="in use"):
        other.bind(("127.0.0.1", port))


def test_a_detached_vm_stays_until_it_is_killed():
    report = json.loads(cli("boot", "--detach", "--json").stdout)
    try:
        done = cli("run", HASH, "--data", "Hello", "-u", report["socket"])
        assert f"returned: {HELLO}." in done.stdout
    finally:
        os.kill(report["pid"], signal.SIGTERM)
    eventually(lambda: not Path(report["socket"]).parent.exists())


def test_an_idle_guest_sleeps(vm):
    def wakeups_and_state():
        threads = [path.read_text() for path in Path(f"/proc/{vm.pid}/task").glob("*/status")]
        return all("State:\tS" in text for text in threads), threads

    def stays_asleep():
        before = wakeups_and_state()
        time.sleep(0.05)
        return before[0] and before == wakeups_and_state()

    eventually(stays_asleep)


def test_a_map_holds_nothing_of_an_earlier_one(vm, c):
    """The guest zeroes freed memory while it is idle, and the rest when it is taken."""
    program = c("typedef char page[4096]; MAP(pages, ARRAY, 256, __u32, page); MAIN { return 0; }")
    for pause in (0, 0, 0.05):
        time.sleep(pause)
        with vm.load(program) as ext:
            assert set(ext.maps["pages"].values()) == {bytes(4096)}
            ext.maps["pages"].update(dict.fromkeys(range(256), b"\xff" * 4096))


def test_a_crash_shows_the_last_output():
    with pytest.raises(Error, match=r"(?s)has stopped.*panic: .*unknown unibpf setting"):
        unibpf.boot(command_line="unibpf.nonsense")


def test_a_vm_that_dies_is_an_error(vm):
    os.kill(vm.pid, signal.SIGKILL)
    with pytest.raises(Error, match="the guest has stopped"):
        vm.command("hello")


def test_a_guest_trusts_the_keys_that_it_was_built_with(tmp_path):
    key, image = Key(), bytearray(Machine().path.read_bytes())
    with Machine().path.open("rb") as file:
        at = ELFFile(file).get_section_by_name(".unibpf_settings")["sh_offset"]
    setting = f"unibpf.key={key.public.hex()}".encode()
    image[at : at + len(setting)] = setting
    (tmp_path / "image").write_bytes(image)
    with unibpf.boot(tmp_path / "image", key=key, keys=[]) as guest:
        assert guest.load(HASH).run(b"Hello").value == HELLO


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"image": "absent"}, "cannot read absent"),
        ({"image": HASH}, "not an ELF file"),
        ({"image": "/bin/true"}, "does not hold UniBPF's runtime"),
        ({"memory": 1}, "memory must be from 8"),
        ({"budget": 0}, "budget must be from 1"),
        ({"keys": "key.pub"}, "list of keys"),
        ({"keys": [Key()] * 17}, "at most 16 keys"),
    ],
)
def test_a_bad_boot(settings, cause):
    with pytest.raises(Error, match=cause):
        unibpf.boot(**settings)


def test_a_qemu_that_exits_is_not_waited_for():
    with pytest.raises(unibpf.Error, match=r"(?s)has stopped.*-bogus: invalid option"):
        unibpf.boot(qemu_args=["-bogus"])


def test_a_missing_qemu(monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(Error, match=r"QEMU is missing: .* apt install qemu-system-(x86|arm)"):
        unibpf.boot()


def test_machine_code_is_listed_in_the_guests_architecture(vm):
    register = {"x86_64": "eax", "aarch64": "w0"}[vm.spec.architecture]
    assert register in vm.load("programs/verification/adds.S").machine_listing()
