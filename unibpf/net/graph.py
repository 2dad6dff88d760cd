"""A Click configuration, read and checked."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.keywords import nearest
from unibpf.net import syntax, text, wiring
from unibpf.net.arguments import Arguments, Context
from unibpf.net.classes import classes
from unibpf.net.flatten import Flattener
from unibpf.net.node import Node
from unibpf.notebook import displayed
from unibpf.plain import plain
from unibpf.progress import Progress

MAX_BUFFERS = 1 << 18
_LARGE_BUFFER = 34  # takes the room of so many ordinary ones
_SPARE_BUFFERS = 768  # for waves, and the copies that are made in them
_DEVICE_BUFFERS = 512 + _native.MAX_BACKLOG  # the first are for its two rings


def default_mac(device: int) -> str:
    """What `$MAC0` and its kin are, unless a parameter or the VM's devices say otherwise."""
    return f"52:54:00:55:42:{device:02x}"


@displayed
class Configuration:
    """Click's language as text. `parameters` give `$names` their values, ahead of any `define`.

    `file` is for messages, and programs are looked for in its folder.
    """

    def __init__(
        self,
        source: str,
        parameters: Mapping[str, object] | None = None,
        file: files.PathLike = "<text>",
    ) -> None:
        self.source, self.file = source, str(file)
        self.parameters = {
            name.removeprefix("$"): _text_of(value) for name, value in (parameters or {}).items()
        }
        with Progress(f"Reading {Path(file).name}"):
            self._read(source, self.file)

    def _read(self, source: str, file: str) -> None:
        tree, start = syntax.parse(source, file)
        macs = {f"MAC{device}": default_mac(device) for device in range(_native.MAX_DEVICES)}
        known = {*macs, *re.findall(r"\$\{?(\w+)", source)}
        for name in self.parameters.keys() - known:
            raise Error(f"{file} has no ${name}{nearest(name, known - set(macs))}")
        flattener = Flattener(start, classes(), self.parameters, macs)
        links = flattener.flatten(tree)
        pulled = wiring.connect(flattener.nodes, links)

        context = Context(Path(file).parent, {node.name: node for node in flattener.nodes})
        for node in sorted(flattener.nodes, key=lambda each: bool(classes()[each.kind].runs_as)):
            node.runs_as = classes()[node.kind].runs_as
            arguments = Arguments(node, context)
            classes()[node.kind].configure(arguments)
            arguments.finish()
            if node.runs_as == "Queue":
                node.settings["SINK"] = wiring.puller(node, pulled)

        self.nodes = wiring.in_flow_order([node for node in flattener.nodes if node.runs_as])
        """The flat graph, in the order in which packets flow."""
        if not self.nodes:
            raise Error(f"{file} has no elements")
        self.script: list[list[object]] | None = context.tables.get("DriverManager")
        self.devices = _number_devices(self.nodes)
        """The number of each device that it uses, by its name in the configuration."""
        self._size_pool()

    @classmethod
    def read(
        cls, path: files.PathLike, parameters: Mapping[str, object] | None = None
    ) -> Configuration:
        return cls(syntax.decode(files.read(path, text.LONGEST), path), parameters, path)

    def _size_pool(self) -> None:
        """Each node asks for what it may keep, and the first for what they all share."""
        replaceable = any("file" in node.notes and node.program for node in self.nodes)
        held = _native.MAX_HELD * replaceable
        self.nodes[0].buffers += (
            _SPARE_BUFFERS + held + _DEVICE_BUFFERS * len(set(self.devices.values()))
        )
        if sum(map(_room, self.nodes)) > MAX_BUFFERS:
            largest = max(self.nodes, key=_room)
            raise largest.place.error(f"a pipeline can keep at most {MAX_BUFFERS} packets in all")

    def __repr__(self) -> str:
        return plain(f"<Configuration {self.file}: {len(self.nodes)} elements>")


def _room(node: Node) -> int:
    return node.buffers + _LARGE_BUFFER * node.large_buffers


def _text_of(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _number_devices(nodes: list[Node]) -> dict[str, int]:
    """A device with a name takes the lowest number that is free, in the order of the text."""
    users = sorted((node for node in nodes if "device" in node.notes), key=lambda n: n.place.offset)
    names = [str(node.notes["device"]) for node in users]
    devices = {name: int(name) for name in names if name.isascii() and name.isdigit()}
    for node, name in zip(users, names, strict=True):
        free = set(range(len(devices) + 1)) - set(devices.values())
        node.settings["DEVICE"] = node.notes["device"] = devices.setdefault(name, min(free))
        if devices[name] >= _native.MAX_DEVICES:
            raise node.place.error(f"a guest has {_native.MAX_DEVICES} devices, numbered from 0")
    return devices
