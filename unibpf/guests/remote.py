"""Guests in a VM, on this machine or another."""

from __future__ import annotations

import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from unibpf import files
from unibpf.guests import channels, devices, machine, qemu
from unibpf.guests.console import Console, checked_timeout
from unibpf.guests.guest import Guest
from unibpf.guests.settings import Keywords, Settings
from unibpf.keywords import known_keywords
from unibpf.toolchain.keys import KeyLike

if TYPE_CHECKING:
    from unibpf.guests.pipeline import Pipeline
    from unibpf.net.graph import Configuration

TIMEOUT = 10
_HOW = {"kvm": " with KVM", "tcg": ", emulated"}


def _greet(vm: qemu.Vm, timeout: float, *, own: bool) -> Console:
    try:
        return Console(channels.open_socket(vm.socket, vm.log, vm.stop if own else None), timeout)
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
    socket: channels.Address,
    *,
    key: KeyLike | None = None,
    image: files.PathLike | None = None,
    timeout: float = TIMEOUT,
) -> Guest:
    """A guest for a VM that is already running. Closing it leaves the VM as it is.

    `socket` is its debug socket, `ssh://[USER@]HOST[:PORT]/SOCKET`, or a command that carries its
    console: `exec:COMMAND`, or a list of words. Tracing needs the `image`, unless UniBPF booted the
    VM on this machine.
    """
    console = Console(channels.open_channel(socket, checked_timeout(timeout)), timeout)
    path, known = channels.socket_of(socket), Path(image) if image else None
    if path and not known and (link := path.with_name(qemu.IMAGE_LINK)).is_symlink():
        known = link.readlink()
    guest = Guest(console, f"at {channels.describe(socket)}", key, known)
    guest.socket = path
    return guest


def connect_when_free(
    address: channels.Address, timeout: float, image: files.PathLike | None = None
) -> Guest:
    """Waits its turn, for clients that share a guest with others that come and go."""
    deadline = time.monotonic() + checked_timeout(timeout)
    while time.monotonic() < deadline:
        with suppress(channels.Busy):
            return connect(address, image=image, timeout=timeout)
        time.sleep(0.02)
    return connect(address, image=image, timeout=timeout)
