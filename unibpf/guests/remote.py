"""Guests in a VM, reached through their debug socket."""

from __future__ import annotations

import fcntl
import os
import socket
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

import pexpect
from pexpect.socket_pexpect import SocketSpawn

from unibpf import files
from unibpf.errors import Error
from unibpf.guests import devices, machine, qemu
from unibpf.guests.console import Console
from unibpf.guests.guest import Guest
from unibpf.guests.settings import Keywords, Settings
from unibpf.keywords import known_keywords
from unibpf.toolchain.keys import KeyLike

if TYPE_CHECKING:
    from unibpf.guests.pipeline import Pipeline
    from unibpf.net.graph import Configuration

TIMEOUT = 10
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


def _greet(vm: qemu.Vm, timeout: float, *, own: bool) -> Console:
    try:
        return Console(_Channel(vm.socket, vm, own=own), timeout)
    except BaseException:
        vm.stop()
        raise


def wait_until_up(vm: qemu.Vm) -> None:
    """Leaves the console free for other clients."""
    _greet(vm, TIMEOUT, own=False).close()


class _Booted(Guest):
    """It knows its devices, so `$MAC0` and its kin match them."""

    _devices: Mapping[int, devices.Device]

    def load_pipeline(
        self,
        configuration: Configuration | files.PathLike,
        parameters: Mapping[str, object] | None = None,
    ) -> Pipeline:
        from unibpf.net import bundle

        given = bundle.read(configuration, parameters or {})
        if isinstance(given, bytes):
            return super().load_pipeline(configuration)
        merged = devices.mac_parameters(self._devices, given.parameters)
        return super().load_pipeline(given, None if merged == given.parameters else merged)


class _Keywords(machine.Keywords, Keywords, total=False):
    pass


def boot(
    image: files.PathLike | None = None,
    *,
    pipeline: Configuration | files.PathLike | None = None,
    parameters: Mapping[str, object] | None = None,
    timeout: float = TIMEOUT,
    **options: Unpack[_Keywords],
) -> Guest:
    """Starts a unikernel in QEMU: the built-in one, or `image`.

    `pipeline` is a Click configuration, and `parameters` are the values of its `$names`. `options`
    are the fields of `Machine` and of `Settings`; with a pipeline, `devices` can also map its names
    for them. The VM stops when the guest is closed, or when this process ends in any way.
    """
    given: dict[str, Any] = dict(known_keywords(options, machine.Machine, Settings))
    hardware = {name: given.pop(name) for name in machine.Keywords.__optional_keys__ & set(given)}
    if pipeline is not None and hardware.get("devices"):
        from unibpf.net import bundle

        read = bundle.read(pipeline, parameters or {})
        hardware["devices"] = devices.numbered(
            hardware["devices"], bundle.notes_of(read)["devices"]
        )
        if not isinstance(read, bytes):
            hardware["devices"] = devices.with_macs(hardware["devices"], read.parameters)
            pipeline, parameters = read, None
    chosen, settings = machine.Machine(image, **hardware), Settings(**given)
    vm = qemu.Vm(chosen, settings)
    place = "in QEMU" + _HOW[chosen.accelerator]
    guest = _Booted(_greet(vm, timeout, own=True), place, settings.key, chosen.path)
    guest._devices = chosen.connected
    guest.socket, guest.pid, guest.ports = vm.socket, vm.pid, chosen.ports
    if pipeline is not None:
        with ExitStack() as on_failure:
            on_failure.enter_context(guest).load_pipeline(pipeline, parameters)
            on_failure.pop_all()
    return guest


def connect(
    socket: files.PathLike,
    *,
    key: KeyLike | None = None,
    image: files.PathLike | None = None,
    timeout: float = TIMEOUT,
) -> Guest:
    """A guest for a VM that is already running. Closing it leaves the VM as it is.

    Tracing needs the `image`, unless UniBPF booted the VM.
    """
    path = Path(socket)
    link = path.with_name(qemu.IMAGE_LINK) if path.name else path
    known = Path(image) if image else link.readlink() if link.is_symlink() else None
    guest = Guest(Console(_Channel(path), timeout), f"at {socket}", key, known)
    guest.socket = path
    return guest
