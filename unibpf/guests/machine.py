"""A VM's hardware, and the QEMU command that makes it."""

from __future__ import annotations

import mmap
import os
import socket
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import TypedDict

from unibpf import files
from unibpf.errors import Error
from unibpf.guests import share
from unibpf.guests.devices import Device, Devices, numbered
from unibpf.toolchain import architectures
from unibpf.tools import BUILT, HOST, QEMU

HTTP = 80
_APPS = {"httpd": [HTTP]}  # of the built-in guest, with the ports that each serves
LEAST_MEMORY, _MOST_MEMORY = 8, 3072
_LONGEST_COMMAND_LINE = 3000
MARK = b"\0.unibpf_settings\0"  # only the built-in guest has a section of this name
_RUNTIME = b"unibpf.key"  # every guest names this setting in a message
_ELF_64 = b"\2"  # Multiboot loads only an image that says it has 32 bits
# By an ELF header's e_machine. An image for Multiboot says that it is for the 386.
_ELF_MACHINES = {b"\x03\0": "x86_64", b"\x3e\0": "x86_64", b"\xb7\0": "aarch64"}
_VIRT = "virt,gic-version=max,acpi=off"
_MICROVM = "microvm,pic=off,pit=off,rtc=on"
_MODERN = ["-global", "virtio-mmio.force-legacy=false"]
# A microvm has 8 slots for devices. It has 24 with ACPI, and then does not name them to the guest.
_SLOTS, _MORE_SLOTS, _FIRST_SLOT, _SLOT_SIZE = 8, 24, 0xFEB00000, 512


@cache
def accelerator(arch: str = HOST) -> str:
    """On x86-64, /dev/kvm can open without hardware support, and is then far slower than
    emulation."""
    flags = set(Path("/proc/cpuinfo").read_text().split())
    supported = arch == HOST and (arch == "aarch64" or flags & {"vmx", "svm"})
    return "kvm" if supported and os.access("/dev/kvm", os.R_OK | os.W_OK) else "tcg"


def default_architecture() -> str:
    return architectures.named(os.environ.get("UNIBPF_ARCH") or HOST).name


def _quoted(path: Path) -> str:
    """For a list of QEMU's options."""
    return str(path).replace(",", ",,")


def _check_file(path: files.PathLike, limit: int) -> None:
    """One that QEMU is to load can be too large to read only for a check."""
    if isinstance(path, str | os.PathLike) and os.access(path, os.R_OK) and Path(path).is_file():
        size = Path(path).stat().st_size
        if size > limit:
            raise Error(f"{path} is larger than the limit of {limit >> 20} MiB")
        if size:
            return
    files.read(path, limit)  # which says what is wrong
    raise Error(f"{path} is not a regular file")


def _is_whole(data: mmap.mmap) -> bool:
    """A linker puts the table of sections last."""
    header = struct.Struct("<40xQ10xHH" if data[4:5] == _ELF_64 else "<32xI10xHH")
    if len(data) < header.size:
        return False
    start, size, count = header.unpack_from(data)
    return bool(start + size * count <= len(data))


def checked_line(line: str) -> str:
    if len(line.encode(errors="replace")) > _LONGEST_COMMAND_LINE or not line.isprintable():
        raise Error(f"a command line is at most {_LONGEST_COMMAND_LINE} printable characters")
    return line


def _free_port() -> int:
    """It is left in TIME_WAIT, so for a minute Linux gives it only to one who asks by number."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port: int = probe.getsockname()[1]
        with socket.create_connection(("127.0.0.1", port)):
            probe.accept()[0].close()
        return port


class Keywords(TypedDict, total=False):
    """The fields of `Machine`, as `boot` takes them."""

    arch: str | None
    app: str | None
    memory: int
    command_line: str
    initrd: files.PathLike | None
    share: files.PathLike | None
    forward: Sequence[int]
    devices: Devices
    qemu_args: Sequence[str]


@dataclass(frozen=True)
class Machine:
    image: files.PathLike | None = None
    arch: str | None = None
    """x86_64 or aarch64. By default the image's, or else UNIBPF_ARCH, or else the host's."""
    app: str | None = None
    """An application of the built-in guest."""
    memory: int = 256
    """In MiB."""
    command_line: str = ""
    initrd: files.PathLike | None = None
    share: files.PathLike | None = None
    """A folder that the guest can read."""
    forward: Sequence[int] = ()
    """TCP ports of the guest. Each gets a free port on the host's loopback."""
    devices: Devices = ()
    """For a pipeline: a list, or a mapping from their numbers."""
    qemu_args: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not (isinstance(self.memory, int) and LEAST_MEMORY <= self.memory <= _MOST_MEMORY):
            limits = f"from {LEAST_MEMORY} to {_MOST_MEMORY} MiB"
            raise Error(f"memory must be {limits}, not {self.memory}")
        if self.app and not self.image and self.app not in _APPS:
            raise Error(f"the built-in guest has no app {self.app}; it has: {', '.join(_APPS)}")
        if self.share is not None and not os.path.isdir(self.share):  # noqa: PTH112 - never raises
            raise Error(f"{self.share} cannot be shared: it is not a folder")
        if not isinstance(self.forward, Sequence) or not all(
            isinstance(port, int) and 0 < port < 2**16 for port in self.forward
        ):
            raise Error(f"forward is a list of the guest's ports, not {self.forward!r}")

    @cached_property
    def path(self) -> Path:
        if self.image:
            return Path(self.image).absolute()
        return BUILT / f"guest-{self.architecture}.elf"

    @cached_property
    def architecture(self) -> str:
        asked = None if self.arch is None else architectures.named(str(self.arch)).name
        if not self.image:
            return asked or default_architecture()
        is_built_in = self.is_built_in  # which checks the file
        with self.path.open("rb") as file:
            own = _ELF_MACHINES.get(file.read(20)[18:])
        if not own:
            raise Error(f"{self.image} is an image for neither x86_64 nor aarch64")
        if asked not in (None, own):
            raise Error(f"{self.image} is an image for {own}, not for {asked}")
        if own != "x86_64" and not is_built_in:
            raise Error(f"{self.image} is for {own}, where only the built-in guest can boot")
        return own

    @property
    def accelerator(self) -> str:
        return accelerator(self.architecture)

    @cached_property
    def is_built_in(self) -> bool:
        """Any other image that holds the runtime is taken for Unikraft."""
        if not self.image:
            return True
        _check_file(self.image, 1 << 30)
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            if data[:4] != b"\x7fELF":
                raise Error(f"{self.image} is not a guest image: it is not an ELF file")
            if not _is_whole(data):
                raise Error(f"{self.image} is cut off or damaged")
            if data.rfind(MARK) >= 0:
                return True
            if self.path.suffix == ".dbg" and data[4:5] == _ELF_64:
                beside = Path(self.image).with_suffix("")
                raise Error(f"{self.image} holds an image's symbols; boot {beside}, beside it")
            if data.find(_RUNTIME) < 0:
                raise Error(f"{self.image} is not a guest image: it does not hold UniBPF's runtime")
        return False

    def _holds(self, text: str) -> bool:
        """Whether an image of the built-in guest has this string."""
        with self.path.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            return data.find(f"{text}\0".encode()) >= 0

    @cached_property
    def running_app(self) -> str | None:
        """`app`, or else the one that the image was built to start."""
        if self.app or not (self.image and self.is_built_in):
            return self.app
        return next((name for name in _APPS if self._holds(f" app={name}")), None)

    @cached_property
    def connected(self) -> dict[int, Device]:
        return numbered(self.devices, {})

    @cached_property
    def ports(self) -> dict[int, int]:
        served = _APPS.get(self.running_app or "", ())
        return {port: _free_port() for port in (*served, *self.forward)}

    def device(self, kind: str, options: str) -> list[str]:
        return ["-device", f"virtio-{kind}-{'device' if self.is_built_in else 'pci'},{options}"]

    def command(
        self, settings: str, plugs: Mapping[int, tuple[str, int]] | None = None
    ) -> list[str]:
        """All but the debug socket. `settings` are the runtime's words for the command line, and
        `plugs` are from `Device.plug`, for each that is connected."""
        if self.image and self.is_built_in and not self._holds("virtio-console"):
            raise Error(
                f"{self.image} was built without virtio-console, so it can only be exported"
            )
        devices = []
        if self.share:
            folder = Path(self.share).resolve()
            settings += f" unibpf.share={share.encode(folder)}"
            source = f"local,id=shared,path={_quoted(folder)},security_model=none,readonly=on"
            devices += ["-fsdev", f"{source},multidevs=remap"]
            devices += self.device("9p", "fsdev=shared,mount_tag=shared")
        if self.ports:
            # With restrict, the guest can reach neither the host nor anything beyond it.
            rules = "".join(f",hostfwd=tcp:127.0.0.1:{to}-:{at}" for at, to in self.ports.items())
            devices += ["-netdev", f"user,id=net,restrict=on,ipv6=off{rules}"]
            devices += self.device("net", "netdev=net")
        if plugs:
            settings += f" pipeline.cards={'-' * bool(self.ports)}{''.join(map(str, plugs))}"
            devices += [word for each in plugs.items() for word in self._card(*each)]
        if self.initrd:
            _check_file(self.initrd, _MOST_MEMORY << 20)
            devices += ["-initrd", str(Path(self.initrd).absolute())]
        board, line = self._board(settings, devices.count("-device") + 1)
        return [
            QEMU[self.architecture].require(),
            *(*board, "-m", f"{self.memory}M", "-accel", self.accelerator),
            # QEMU 7.2's emulator leaves out the guest's memory barriers unless it could have a
            # second CPU. A virtio queue can then miss a wake-up, and stop for good.
            *("-smp", "1,maxcpus=2"),
            *("-cpu", "max", "-nodefaults", "-no-user-config", "-no-reboot", "-display", "none"),
            *("-serial", "stdio", "-kernel", str(self.path), "-append", checked_line(line)),
            *devices,
            *self.qemu_args,
        ]

    def _card(self, number: int, plug: tuple[str, int]) -> list[str]:
        from unibpf.net.graph import default_mac

        (kind, descriptor), mac = plug, self.connected[number].mac or default_mac(number)
        return [
            *("-netdev", f"{kind},id=device{number},fd={descriptor}"),
            *self.device("net", f"netdev=device{number},mac={mac}"),
        ]

    def _board(self, settings: str, slots: int) -> tuple[list[str], str]:
        if self.is_built_in:
            app = f" app={self.app}" if self.app else ""
            line = f"{settings}{app} {self.command_line}".strip()
            if self.architecture == "aarch64":
                return ["-machine", _VIRT, *_MODERN], line
            if slots <= _SLOTS:
                return ["-machine", f"{_MICROVM},acpi=off", *_MODERN], line
            for slot in range(_MORE_SLOTS - 1, _MORE_SLOTS - 1 - slots, -1):  # as QEMU fills them
                place = f"{_FIRST_SLOT + slot * _SLOT_SIZE:#x}:{_MORE_SLOTS + slot}"
                line += f" virtio_mmio.device={_SLOT_SIZE}@{place}"
            return ["-machine", f"{_MICROVM},acpi=on", "-bios", "qboot.rom", *_MODERN], line
        if self.app:
            raise Error("app= chooses an application of the built-in guest, not of this image")
        from unibpf.guests import unikraft

        return unikraft.MACHINE, unikraft.command_line(
            settings, self.command_line, bool(self.ports)
        )
