"""What linking produces: programs, and the maps that they share."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from unibpf import _native
from unibpf.errors import Denied
from unibpf.toolchain import isa
from unibpf.toolchain.ctype import CType
from unibpf.toolchain.spec import Helper, ProgramType

MapType = IntEnum(
    "MapType",
    "HASH ARRAY PROG_ARRAY PERF_EVENT_ARRAY PERCPU_HASH PERCPU_ARRAY STACK_TRACE CGROUP_ARRAY "
    "LRU_HASH LRU_PERCPU_HASH LPM_TRIE ARRAY_OF_MAPS HASH_OF_MAPS DEVMAP SOCKMAP CPUMAP XSKMAP "
    "SOCKHASH CGROUP_STORAGE REUSEPORT_SOCKARRAY PERCPU_CGROUP_STORAGE QUEUE STACK SK_STORAGE "
    "DEVMAP_HASH STRUCT_OPS RINGBUF INODE_STORAGE TASK_STORAGE BLOOM_FILTER USER_RINGBUF "
    "CGRP_STORAGE ARENA",
)
"""Linux's map types. A guest's spec says which of them it has."""
ARRAYS = (MapType.ARRAY, MapType.PERCPU_ARRAY)


def map_type_name(number: int) -> str:
    return MapType(number).name.lower() if 0 < number <= len(MapType) else f"number {number}"


class Line(NamedTuple):
    file: str
    number: int
    text: str


class Variable(NamedTuple):
    offset: int
    ctype: CType


@dataclass(frozen=True)
class MapDefinition:
    """A map. A section of globals is an array with one value, and has `variables`."""

    name: str
    type: int
    key: CType
    value: CType
    max_entries: int
    flags: int = 0
    inner: int | None = None  # for a map of maps, the map whose shape it holds
    entries: bytes = b""  # what it starts with: each key, then its value
    variables: dict[str, Variable] = field(default_factory=dict)

    @property
    def read_only(self) -> bool:
        return bool(self.flags & _native.MAP_READ_ONLY)

    @property
    def is_data(self) -> bool:
        return bool(self.flags & _native.MAP_DATA)


@dataclass(frozen=True)
class Program:
    """One entry function and its callees. These very instructions are verified and signed."""

    name: str
    type: ProgramType
    code: bytes
    maps: tuple[MapDefinition, ...]
    helpers: dict[int, Helper]  # those that it calls
    lines: dict[int, Line]  # by the first instruction that each covers
    section: str = ""

    @cached_property
    def instructions(self) -> list[isa.Instruction]:
        return isa.decode(self.code)

    def disassemble(self, pc: int) -> str:
        helpers = {number: helper.name for number, helper in self.helpers.items()}
        return isa.text(self.instructions, pc, [m.name for m in self.maps], helpers)

    def denial(self, reason: str, pc: int | None) -> Denied:
        if pc is None or not 0 <= pc < len(self.instructions):
            return Denied(reason)
        return Denied(reason, pc, self.disassemble(pc), *line_at(self.lines, pc))


def line_at(lines: dict[int, Line], pc: int) -> Line | tuple[()]:
    start = max((start for start in lines if start <= pc), default=None)
    return () if start is None else lines[start]
