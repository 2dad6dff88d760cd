"""What several test files need."""

import socket
import struct
import subprocess
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from pathlib import Path

from pexpect.socket_pexpect import SocketSpawn

import unibpf
from unibpf import _native
from unibpf.guests import qemu
from unibpf.guests.machine import Machine
from unibpf.guests.settings import Settings
from unibpf.tools import CLANG, HEADERS, HOST

MACHINE = {}  # what --image and its kin have chosen
HASH = "programs/hash.c"
WORDS = "programs/count_words.c"
HELLO = 0x63F0BFACF2C00F6B  # FNV-1a of b"Hello"
ORDER = struct.Struct("<IIQQq")  # of programs/map_operations.c
# Those of programs/objects.c, and what each returns for the byte 3, twice.
OBJECT_PROGRAMS = {
    "nested_calls": [24, 24],
    "calls_in_a_loop": [225, 225],
    "large_frames": [2103, 2103],
    "sections_of_data": [152, 261],
    "maps_of_one_type": [301, 602],
    "map_in_map": [3, 6],
    "signed_arithmetic": [14 + 0xFDFFFFFF % 1000 + 1] * 2,
}


class Gullible:
    """A verifier with the worst bug there is."""

    name = "accepts anything"

    def verify(self, program, checks):
        return unibpf.Verdict(program.name, len(program.instructions), 0, 0, None, lambda: "")


def boot(**options):
    """The image that is under test."""
    return unibpf.boot(**MACHINE | options)


def start_vm():
    """The same, with its console left free."""
    return qemu.Vm(Machine(**MACHINE), Settings())


def cli(*words, stdin="", **options):
    command = [sys.executable, "-m", "unibpf", *map(str, words)]
    done = subprocess.run(
        command, input=stdin, capture_output=True, text=True, timeout=120, **options
    )
    assert "Traceback" not in done.stderr
    return done


def compile_object(source, output, *flags):
    """As an eBPF developer would."""
    folders = [f"-I{HEADERS}", "-idirafter", f"/usr/include/{HOST}-linux-gnu"]
    command = [CLANG.require(), "-target", "bpf", "-O2", *folders, *flags, "-c", source]
    subprocess.run([*command, "-o", output], check=True)
    return output


def signed(sections, key):
    """A bundle with any contents, under a true signature."""
    head = _native.bundle_header(key.public, len(sections)) + sections
    return head + key.sign(head)


def sections_of(bundle):
    return bytes(bundle)[48:-64]


def send_bundle(guest, data, engine="jit"):
    """Past the host's own checks."""
    return guest.command(f"ext-load {engine} {len(data)} 0 {data.hex()}")


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


def ask_monitor(path, command):
    """What QEMU's monitor at this socket replies."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        monitor = SocketSpawn(connection)
        monitor.expect_exact("(qemu)")
        monitor.sendline(command)
        monitor.expect_exact("(qemu)")
        return monitor.before


def as_signed(value):
    return value - (value >> 63 << 64)


def fetch(guest, path="/index.html"):
    """The status of one HTTP request to the guest."""
    with closing(HTTPConnection("127.0.0.1", guest.ports[80], timeout=20)) as connection:
        connection.request("GET", path)
        response = connection.getresponse()
        response.read()
        return response.status


def read_memory(guest, address, size):
    """What a privileged program finds there, or the error number."""
    with guest.load("tests/programs/peek.c") as peek:
        peek.globals["address"], peek.globals["size"] = address, size
        return as_signed(peek.run().value) or peek.globals["found"][:size]
