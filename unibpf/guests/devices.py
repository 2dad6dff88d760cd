"""A VM's network devices, and what they are connected to."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

from unibpf import _native
from unibpf.errors import Error
from unibpf.keywords import nearest
from unibpf.net import tap
from unibpf.net.cable import Cable

_MAC = re.compile(r"[0-9a-f][02468ace](:[0-9a-f]{2}){5}", re.IGNORECASE)


@runtime_checkable
class Tap(Protocol):
    """Such as one of a `Topology`."""

    def attach(self) -> int:
        """Returns a new descriptor."""


@dataclass(frozen=True)
class Device:
    """`link` is a cable, a tap of a topology, or the name of a tap that the host already has."""

    link: Cable | Tap | str
    mac: str | None = None

    def __post_init__(self) -> None:
        if not isinstance(self.link, Cable | Tap | str):
            raise Error(f"a device is a cable, a tap or a tap's name, not {self.link!r}")
        if self.mac is not None and not (isinstance(self.mac, str) and _MAC.fullmatch(self.mac)):
            raise Error(f"a device's MAC is unicast, as in 02:00:00:00:00:01, not {self.mac}")

    def plug(self) -> tuple[str, int]:
        """QEMU's name for its kind, and a descriptor that the caller must close."""
        if isinstance(self.link, Cable):
            return "socket", self.link.take_end().detach()
        return "tap", tap.attach(self.link) if isinstance(self.link, str) else self.link.attach()


_Given = Device | Cable | Tap | str | None
Devices = Sequence[_Given] | Mapping[Any, _Given]


def numbered(given: Devices, names: Mapping[str, int]) -> dict[int, Device]:
    """`names` are a configuration's. None leaves a device with the host."""
    if isinstance(given, str) or not isinstance(given, Sequence | Mapping):
        raise Error(f"devices is a list or a mapping, not {given!r}")
    found: dict[int, Device] = {}
    for key, each in given.items() if isinstance(given, Mapping) else enumerate(given):
        number = _number_of(str(key), names)
        if number in found:
            raise Error(f"device {number} is given twice")
        if each is not None:
            found[number] = each if isinstance(each, Device) else Device(each)
    return dict(sorted(found.items()))


def _number_of(key: str, names: Mapping[str, int]) -> int:
    if key in names:
        return names[key]
    if not re.fullmatch(r"-?[0-9]{1,9}", key):
        problem = "the configuration has no" if names else "only a configuration can name a"
        raise Error(f"{problem} device {key}{nearest(key, names)}")
    if not 0 <= int(key) < _native.MAX_DEVICES:
        raise Error(f"a guest has {_native.MAX_DEVICES} devices, numbered from 0, and no {key}")
    return int(key)


def with_macs(devices: Mapping[int, Device], parameters: Mapping[str, str]) -> dict[int, Device]:
    """The parameter `MAC0` also gives device 0 its MAC, unless that has one."""
    return {
        number: Device(each.link, each.mac or parameters.get(f"MAC{number}"))
        for number, each in devices.items()
    }


def mac_parameters(devices: Mapping[int, Device], parameters: Mapping[str, str]) -> dict[str, str]:
    """Adds `MAC0` and its kin, for the devices that were given a MAC."""
    merged = dict(parameters)
    for name, mac in ((f"MAC{number}", each.mac) for number, each in devices.items()):
        if mac and merged.setdefault(name, mac).lower() != mac.lower():
            raise Error(f"{name} is {merged[name]}, but its device has the MAC {mac}")
    return merged
