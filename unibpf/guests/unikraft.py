"""What the host must know to boot a Unikraft image."""

from __future__ import annotations

import re

# Unikraft boots through Multiboot and finds its devices on PCI. A network card's boot ROM would
# only slow the firmware down, and is not always installed.
MACHINE: list[str] = ["-machine", "pc,hpet=off", "-global", "virtio-net-pci.romfile="]

# QEMU's user network: the guest's address, the gateway and the name server.
_NETWORK = "netdev.ip=10.0.2.15/24:10.0.2.2:10.0.2.3"
_SEPARATOR = re.compile(r"(?<!\S)--(?!\S)")
_SETTING = re.compile(r"(?<!\S)unibpf\.\S*")


def command_line(settings: str, extra: str, network: bool) -> str:
    """Unikraft reads `library parameters -- application arguments`.

    As there, an `extra` with no `--` is all arguments, apart from any `unibpf.` settings. Its
    parameters come last, so they can override the network's.
    """
    if not _SEPARATOR.search(extra):
        extra = " ".join([*_SETTING.findall(extra), "--", _SETTING.sub("", extra).strip()])
    parameters = f"{settings} {_NETWORK if network else ''}".strip()
    # With no word before it, Unikraft would hand the `--` to the application.
    return f"{parameters or 'unibpf'} {extra}".strip()


def split(line: str) -> tuple[str, str]:
    """A whole command line's library parameters, and its application's arguments."""
    parameters, arguments = _SEPARATOR.split(line, maxsplit=1)
    return parameters.strip(), arguments.strip()
