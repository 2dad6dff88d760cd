"""The benchmark's programs, each with its packets and what its maps start with."""

from __future__ import annotations

import random
import struct
import tomllib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import unibpf
from unibpf.experiments import PROGRAMS
from unibpf.experiments import packets as made
from unibpf.toolchain.program import MapDefinition
from unibpf.tools import Tool

HALVES = ("tuned", "held_out")
_OBJECTS = Path("/usr/lib/x86_64-linux-gnu/bpf")
XDP_FILTER = Tool(
    "xdp-filter", "run its programs", "libxdp1", (str(_OBJECTS / "xdpfilt_alw_all.o"),)
)
# As in a full Internet table, most are /24.
_PREFIX_LENGTHS = [24] * 24 + [23, 22] * 4 + [21, 21, 20, 20, 19, 18, 17, 16]
_ANY_RULE = 0b1111  # xdp-filter's flags: source, destination, TCP and UDP


@cache
def _traffic(large: bool, shrink: int, seed: int) -> tuple[list[made.Flow], list[bytes]]:
    chance = random.Random(seed)
    if large:  # so many flows that what they touch of a map does not stay in the caches
        flows = made.flows((1 << 18) // shrink, chance)
        return flows, made.traffic(flows, (1 << 17) // shrink, [6], chance)
    flows = made.flows(1024, chance)
    return flows, made.traffic(flows, 8192 // shrink, [6] * 7 + [522] * 4 + [1426], chance)


@dataclass
class Workload:
    """programs/benchmarks/README.md explains the fields. `shrink` divides the sizes."""

    half: str
    name: str
    shrink: int
    seed: int
    kind: str
    large: bool = False
    hot: str = "data"
    maps: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.half}/{self.name}"

    @property
    def path(self) -> Path:
        if self.kind == "xdp-filter":
            return _OBJECTS / f"{self.name}.o"
        return PROGRAMS / "benchmarks" / self.half / f"{self.name}.c"

    @cached_property
    def bundle(self) -> unibpf.Bundle:
        return unibpf.sign(self.path, self.name)

    @property
    def _flows(self) -> list[made.Flow]:
        return _traffic(self.large, self.shrink, self.seed)[0]

    @property
    def packets(self) -> list[bytes]:
        return _traffic(self.large, self.shrink, self.seed)[1]

    @cached_property
    def hot_packet(self) -> bytes:
        service = (17, b"\0\x35") if self.hot == "dns" else (6, b"\0\x50")
        flow = next(
            each
            for each in self._flows
            if (each.protocol, each.ports[2:]) == service and len(each.source + each.tag) == 4
        )
        flags = made.SYN if self.hot == "syn" else made.ACK
        return made.frame(flow, flags, 202, random.Random(self.seed))

    def contents(self) -> Iterator[tuple[MapDefinition, bytes]]:
        for definition in (each for each in self.bundle.maps if each.name in self.maps):
            chance = random.Random(f"{self.seed} {definition.name}")
            yield definition, self._entries(definition, chance, **self.maps[definition.name])

    def _entries(
        self,
        shape: MapDefinition,
        chance: random.Random,
        keys: str,
        entries: int,
        hit: float = 0,
        values: str = "zero",
    ) -> bytes:
        entries //= self.shrink if self.large and entries > 4096 else 1
        if keys in ("none", "indexes"):
            chosen = [number.to_bytes(4, "little")[: shape.key.size] for number in range(entries)]
        else:
            seen = [_key(keys, flow, chance) for flow in self._flows]
            seen = list(dict.fromkeys(key for key in seen if len(key) == shape.key.size))
            distinct = dict.fromkeys(chance.sample(seen, min(entries, round(hit * len(seen)))))
            while len(distinct) < entries:
                distinct[_unseen_key(keys, shape.key.size, chance)] = None
            # In no order that the packets share; but the peers' trie takes short prefixes first.
            chosen = chance.sample(list(distinct), entries)
            if keys == "prefixes":
                chosen.sort(key=lambda key: key[0])
        size = shape.value.size
        makers: dict[str, Callable[[int], bytes]] = {
            "zero": lambda _: bytes(size),
            "random": lambda _: chance.randbytes(size),
            "index": lambda number: number.to_bytes(size, "little"),
            "rule": lambda _: _ANY_RULE.to_bytes(size, "little"),
        }
        return b"".join(key + makers[values](number) for number, key in enumerate(chosen))


def _prefix(address: bytes, chance: random.Random) -> bytes:
    length = chance.choice(_PREFIX_LENGTHS)
    network = int.from_bytes(address) >> (32 - length) << (32 - length)
    return struct.pack("<I", length) + network.to_bytes(len(address))


def _key(kind: str, flow: made.Flow, chance: random.Random) -> bytes:
    match kind:
        case "sources":
            return flow.source
        case "stations":
            return flow.stations[6:]
        case "ports":
            return flow.ports[2:] + bytes(2)
        case "flows":
            return flow.source + flow.destination + flow.ports + struct.pack("<I", flow.protocol)
        case "prefixes":
            return _prefix(flow.destination, chance)
        case "names":
            digest = 0xCBF29CE484222325  # FNV-1a
            for letter in flow.name:
                digest = (digest ^ letter) * 0x100000001B3 % 2**64
            return digest.to_bytes(8, "little")
    raise unibpf.Error(f"there are no keys of the kind {kind}")


def _unseen_key(kind: str, size: int, chance: random.Random) -> bytes:
    if kind == "prefixes":
        return _prefix(chance.randbytes(4), chance)
    return chance.randbytes(2) + bytes(2) if kind == "ports" else chance.randbytes(size)


def workloads(half: str, shrink: int = 1, seed: int = 1) -> list[Workload]:
    listed = tomllib.loads((PROGRAMS / "benchmarks" / half / "workloads.toml").read_text())
    return [Workload(half, name, shrink, seed, **fields) for name, fields in listed.items()]
