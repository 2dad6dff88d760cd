"""Guests in a VM, reached through their debug socket."""

from __future__ import annotations

import fcntl
import os
import socket
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

import pexpect
from pexpect.socket_pexpect import SocketSpawn

from unibpf import files
from unibpf.errors import Error
from unibpf.guests import qemu
from unibpf.guests.console import Console
from unibpf.guests.guest import Guest
from unibpf.guests.settings import Keywords, Settings
from unibpf.toolchain.keys import KeyLike
from unibpf.tools import BUILT

TIMEOUT = 10
MEMORY = 256
_LEAST_MEMORY, _MOST_MEMORY = 8, 3072
_LONGEST_COMMAND_LINE = 3000
_HOW = {"kvm": " with KVM", "tcg": ", emulated"}


class _Channel:
    """QEMU serves one client at a time and lets the others wait in silence. A lock beside the
    socket turns that wait into an error."""

    def __init__(self, path: Path, vm: qemu.Vm | None = None, *, own: bool = False) -> None:
        self._vm, self._own = vm, own
        with ExitStack() as held:
            try:
                if not path.is_socket():
                    path.stat()
                    raise Error(f"{path} is not a socket")
                lock = os.open(f"{path.resolve()}.lock", os.O_CREAT | os.O_NOFOLLOW, 0o600)
                held.callback(os.close, lock)
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                self._socket = held.enter_context(socket.socket(socket.AF_UNIX))
                self._socket.setblocking(False)
                self._socket.connect(str(path))
            except BlockingIOError:
                raise Error(f"the guest at {path} is busy with another client") from None
            except OSError as error:
                output = vm.log().decode(errors="replace").strip() if vm else ""
                raise Error(
                    output or f"cannot connect to {path}: {error.strerror or error}"
                ) from None
            self._close = weakref.finalize(self, held.pop_all().close)
        self._spawn: SocketSpawn[bytes] = SocketSpawn(self._socket)
        self._spawn.delaybeforesend = None

    def send(self, data: bytes, timeout: float) -> None:
        try:
            self._socket.settimeout(timeout)
            self._spawn.send(data)
        except TimeoutError:
            raise
        except OSError:
            raise EOFError from None

    def receive(self, timeout: float) -> bytes:
        try:
            return self._spawn.read_nonblocking(1 << 16, timeout)
        except pexpect.TIMEOUT:
            raise TimeoutError from None
        except (pexpect.EOF, OSError):
            raise EOFError from None

    def log(self) -> bytes:
        return self._vm.log() if self._vm else b""

    def close(self) -> None:
        if self._vm and self._own:
            self._vm.stop()
        self._close()


def start(
    image: files.PathLike | None,
    settings: Settings,
    *,
    memory: int = MEMORY,
    command_line: str = "",
    qemu_args: Sequence[str] = (),
    detach: bool = False,
) -> qemu.Vm:
    path = Path(image) if image else BUILT / "guest-x86_64.elf"
    if image and not files.read(path, 1 << 30).startswith(b"\x7fELF"):
        raise Error(f"{path} is not a guest image: it is not an ELF file")
    if not (isinstance(memory, int) and _LEAST_MEMORY <= memory <= _MOST_MEMORY):
        raise Error(f"memory must be from {_LEAST_MEMORY} to {_MOST_MEMORY} MiB, not {memory}")
    line = f"{settings.command_line()} {command_line}".strip()
    if len(line.encode()) > _LONGEST_COMMAND_LINE or not line.isprintable():
        raise Error(f"a command line is at most {_LONGEST_COMMAND_LINE} printable characters")
    return qemu.Vm([*qemu.machine(path, memory, line), *qemu_args], detach=detach)


def _greet(vm: qemu.Vm, timeout: float, *, own: bool) -> Console:
    try:
        return Console(_Channel(vm.socket, vm, own=own), timeout)
    except BaseException:
        vm.stop()
        raise


def wait_until_up(vm: qemu.Vm) -> None:
    """Leaves the console free for other clients."""
    _greet(vm, TIMEOUT, own=False).close()


def boot(
    image: files.PathLike | None = None,
    *,
    memory: int = MEMORY,
    command_line: str = "",
    qemu_args: Sequence[str] = (),
    timeout: float = TIMEOUT,
    **settings: Unpack[Keywords],
) -> Guest:
    """Starts a unikernel in QEMU: the built-in one, or `image`. `memory` is in MiB.

    The VM stops when the guest is closed, or when this process ends in any way.
    """
    chosen = Settings(**settings)
    vm = start(image, chosen, memory=memory, command_line=command_line, qemu_args=qemu_args)
    guest = Guest(_greet(vm, timeout, own=True), "in QEMU" + _HOW[qemu.accelerator()], chosen.key)
    guest.socket, guest.pid = vm.socket, vm.pid
    return guest


def connect(
    socket: files.PathLike, *, key: KeyLike | None = None, timeout: float = TIMEOUT
) -> Guest:
    """A guest for a VM that is already running. Closing it leaves the VM as it is."""
    guest = Guest(Console(_Channel(Path(socket)), timeout), f"at {socket}", key)
    guest.socket = Path(socket)
    return guest
