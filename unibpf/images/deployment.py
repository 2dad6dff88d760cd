"""An image, and what it is to be run with, as every format needs to know it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.guests import unikraft
from unibpf.guests.devices import Device
from unibpf.guests.image import Image
from unibpf.guests.machine import LEAST_MEMORY, Machine, checked_line
from unibpf.guests.settings import Settings
from unibpf.images import admission, bundles, linking, tables
from unibpf.net.bundle import notes_of
from unibpf.net.graph import default_mac
from unibpf.toolchain import elf

KERNEL, INITRD = "kernel", "initrd"
_MOST_MEMORY = 2048  # with more, a firmware may put PCI devices where the guest maps nothing
LABEL = "[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?"
_PIECE = "[a-z0-9]+(([._]|__|-+)[a-z0-9]+)*"


class Card(NamedTuple):
    network: str
    mac: str | None
    device: int | None
    """The pipeline's, or None for the application's card."""


def check_memory(memory: int) -> None:
    if not (isinstance(memory, int) and LEAST_MEMORY <= memory <= _MOST_MEMORY):
        limits = f"from {LEAST_MEMORY} to {_MOST_MEMORY} MiB"
        raise Error(f"an exported VM's memory must be {limits}, not {memory}")


def has_console(machine: Machine) -> bool:
    """On its UART, where an orchestrator looks for it."""
    return not machine.is_built_in or "uart_open" in Image(machine.path).symbols


def repository_for(name: str, given: str | None) -> str:
    return given or f"localhost/{name}"


@dataclass(frozen=True)
class Deployment:
    machine: Machine
    settings: Settings
    name: str
    networks: Sequence[str | Device]
    repository: str | None

    def __post_init__(self) -> None:
        if not isinstance(self.networks, list | tuple):
            raise Error(f"networks is a list, not {self.networks!r:.60}")
        for text in (self.name, *(each.link for each in self._networks)):
            if not (isinstance(text, str) and text and text.isprintable()):
                raise Error(f"a name is printable text, not {text!r:.60}")
        if self.machine.is_built_in:
            self._check_drivers()
            self._check_expiry()
        elif self.machine.app:
            raise Error("app= chooses an application of the built-in guest, not of this image")

    def _check_drivers(self) -> None:
        has = self._image.symbols
        if self.machine.initrd:
            raise Error("the built-in guest reads no initrd")
        if (app := self.machine.app) and f"{app}_hook" not in has:
            raise Error(f"{self.machine.image} has no app {app}")
        if self.networks and not {"virtio_pci", "virtio_net_open"} <= has.keys():
            raise Error(f"{self.machine.image} lacks pci or virtio-net, so it can use no network")
        if "virtio_console_open" in has and "uart_open" not in has:
            raise Error(f"{self.machine.image} lacks uart, so its console could not be reached")

    def _check_expiry(self) -> None:
        """The guest would stop at boot, before anyone has opened its console."""
        with elf.reading(str(self.machine.path)):
            programs = list(linking.bundles_in(self._preloaded("programs")))
            end = bundles.expiry(programs, self._preloaded("pipeline"))
        if end and end < datetime.now(UTC):
            cause = f"holds a bundle that expired at {end.isoformat()}"
            raise Error(f"{self.machine.image} {cause}, so it cannot boot; build it again")

    def _preloaded(self, what: str) -> bytes:
        start, end = (self._image.symbols[f"image_{what}{each}"] for each in ("", "_end"))
        if start == end:
            return b""
        section = self._image.elf.get_section_by_name(".preloaded")
        return bytes(section.data()[start - section["sh_addr"] : end - section["sh_addr"]])

    @cached_property
    def _networks(self) -> list[Device]:
        return [each if isinstance(each, Device) else Device(each) for each in self.networks]

    @cached_property
    def _image(self) -> Image:
        return Image(self.machine.path)

    @cached_property
    def _built_in(self) -> list[str]:
        if not self.machine.is_built_in:
            return []
        data: bytes = self._image.elf.get_section_by_name(".unibpf_settings").data()
        return data.rstrip(b"\0").decode(errors="replace").split()

    @property
    def has_app(self) -> bool:
        return bool(self.machine.running_app)

    def _devices(self) -> dict[int, str] | None:
        """Of the pipeline in the image, if there is one."""
        if not (pipeline := self._preloaded("pipeline")):
            return None
        notes = notes_of(pipeline)
        return dict(sorted((number, name) for name, number in notes["devices"].items()))

    @cached_property
    def cards(self) -> list[Card]:
        """In the order of their slots."""
        cards = self._cards()
        macs = [card.mac.lower() for card in cards if card.mac]
        for mac in (mac for mac in macs if macs.count(mac) > 1):
            raise Error(f"two cards have the MAC {mac}")
        return cards

    def _cards(self) -> list[Card]:
        if not self.machine.is_built_in:
            return [Card(str(each.link), each.mac, None) for each in self._networks]
        devices = self._devices()
        if devices is None:
            devices = {n: str(n) for n in range(len(self.networks) - self.has_app)}
        users = [app] if (app := self.machine.running_app) else []
        users += (f"device {name}" for name in devices.values())
        if len(users) != len(self.networks):
            wanted = f"a network for each of: {', '.join(users)}" if users else "no network"
            raise Error(f"the image takes {wanted}; {len(self.networks)} were given")
        if len(devices) > _native.MAX_DEVICES:
            raise Error(f"a guest has {_native.MAX_DEVICES} devices")
        own = app and tables.whole(self.machine.architecture).mac_of(app)
        if own and self._networks[0].mac not in (None, own):
            raise Error(f"{app} always has the MAC {own}")
        numbers: list[int | None] = [*[None] * self.has_app, *devices]
        return [
            Card(str(each.link), each.mac or (own if n is None else default_mac(n)), n)
            for each, n in zip(self._networks, numbers, strict=True)
        ]

    def command_line(self, *words: str) -> str:
        """An image with keys of its own gets no more, unless some are named."""
        policy = self.settings
        own_keys = any(word.startswith("unibpf.key=") for word in self._built_in)
        if own_keys and policy.key is None and policy.keys is None:
            policy = replace(policy, keys=[])
        admission.check_policy(policy)
        line = [policy.command_line(), *words]
        if not self.machine.is_built_in:
            settings = " ".join([*line, "unibpf.uart"]).strip()
            return checked_line(unikraft.command_line(settings, self.machine.command_line, False))
        if self.cards:
            digits = ("-" if each.device is None else str(each.device) for each in self.cards)
            line.append(f"pipeline.cards={''.join(digits)}")
        line += [f"app={self.machine.app}" * bool(self.machine.app), self.machine.command_line]
        return checked_line(" ".join(filter(None, line)))

    def contents(self) -> dict[str, bytes]:
        given = {KERNEL: self.machine.path, INITRD: self.machine.initrd}
        return {name: files.read(path, 1 << 30) for name, path in given.items() if path}

    def kubernetes_name(self) -> str:
        if not re.fullmatch(LABEL, self.name):
            rule = "at most 63 lower-case letters, digits and inner hyphens"
            raise Error(f"a name in Kubernetes has {rule}; {self.name} does not")
        return self.name

    def reference(self, digest: str) -> str:
        """By digest, so that no later push changes what a manifest runs."""
        repository = repository_for(self.kubernetes_name(), self.repository)
        if not re.fullmatch(f"([A-Za-z0-9.-]+(:[0-9]+)?/)?{_PIECE}(/{_PIECE})*", repository):
            raise Error(f"a repository is [HOST[:PORT]/]PATH, with no tag; not {repository}")
        return f"{repository}@{digest}"
