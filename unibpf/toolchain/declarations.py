"""The maps and the globals that an object declares."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from unibpf import _native
from unibpf.errors import Error
from unibpf.toolchain import btf, ctype
from unibpf.toolchain.elf import Object, Section, Symbol
from unibpf.toolchain.program import MapDefinition, MapType, Variable

_INDEX = ctype.Integer(4)
_NOT_DATA = ("license", "version", ".eh_frame", ".xdp_run_config", "xdp_metadata")
# Of Linux's map flags: read-only for programs is enforced, and these others mean nothing here.
_NO_PREALLOC, _NO_COMMON_LRU, _NUMA_NODE, _ZERO_SEED, _MMAPABLE = 1, 2, 4, 64, 1024
_PRESERVE_ELEMS, _INNER_MAP = 2048, 4096
_HARMLESS = (
    _NO_PREALLOC
    | _NO_COMMON_LRU
    | _NUMA_NODE
    | _ZERO_SEED
    | _MMAPABLE
    | _PRESERVE_ELEMS
    | _INNER_MAP
)


@dataclass(frozen=True)
class Declaration:
    definition: MapDefinition
    section: int
    offset: int = 0
    inner: MapDefinition | None = None
    slots: dict[int, Symbol] = field(default_factory=dict)  # the maps or programs it starts with
    flaw: str | None = None  # why no program can use it


def declarations(obj: Object, settings: Mapping[str, Any]) -> list[Declaration]:
    found: list[Declaration] = []
    for index, section in obj.sections.items():
        if section.name == ".maps":
            found += _btf_maps(obj, index, section)
        elif section.name.partition("/")[0] == "maps":
            found += _legacy_maps(index, section)
        elif not section.is_code and section.size and section.name not in _NOT_DATA:
            found.append(_globals(obj, index, section, settings))
    names = [name for each in found for name in each.definition.variables]
    for name in settings.keys() - set(names):
        raise Error(f"{obj.name} has no global {name}; it has: {', '.join(names) or 'none'}")
    return found


def _declare(definition: MapDefinition, index: int, offset: int, **rest: Any) -> Declaration:
    unknown = definition.flags & ~(_HARMLESS | _native.MAP_READ_ONLY)
    flaw = f"map {definition.name} has flags {unknown:#x}, which are not supported"
    if definition.type == MapType.PERF_EVENT_ARRAY:  # libbpf fills in what is left out
        entries = definition.max_entries or 1
        definition = replace(definition, key=_INDEX, value=_INDEX, max_entries=entries)
    return Declaration(definition, index, offset, flaw=flaw if unknown else None, **rest)


def _legacy_maps(index: int, section: Section) -> Iterator[Declaration]:
    """A record starts with type, key size, value size and entries, and may go on with flags."""
    for symbol in sorted(section.symbols, key=lambda symbol: symbol.offset):
        size = symbol.size or section.size // len(section.symbols)
        record = section.data[symbol.offset :][:size]
        kind, key, value, entries = struct.unpack_from("<4I", record)
        flags = int.from_bytes(record[16:20], "little")
        definition = MapDefinition(
            symbol.name, kind, ctype.guess(key), ctype.guess(value), entries, flags
        )
        yield _declare(definition, index, symbol.offset)


def _btf_maps(obj: Object, index: int, section: Section) -> Iterator[Declaration]:
    if not obj.btf:
        raise Error(f"{obj.name} defines maps in .maps, which needs BTF; compile it with -g")
    for symbol in sorted(section.symbols, key=lambda symbol: symbol.offset):
        record = obj.btf.resolve(obj.btf.variables[symbol.name])
        definition = _btf_map(obj.btf, symbol.name, record)
        inner, slots = None, {}
        for name, number, bit_offset, _ in obj.btf.members(record):
            if name != "values":
                continue
            # An array of pointers, to functions or to the struct that defines the inner maps.
            pointer = obj.btf.resolve(obj.btf.resolve(number).words[0])
            target = obj.btf.resolve(pointer.size_or_type)
            if target.kind == btf.STRUCT:
                inner = _btf_map(obj.btf, f".{symbol.name}.inner", target)
            definition = replace(definition, value=_INDEX)
            first = symbol.offset + bit_offset // 8
            slots = {
                (at - first) // 8: target._replace(offset=target.offset + addend)
                for at, (_, target) in section.relocations.items()
                if first <= at < symbol.offset + symbol.size
                for (addend,) in [struct.unpack_from("<q", section.data, at)]
            }
        yield _declare(definition, index, symbol.offset, inner=inner, slots=slots)


def _btf_map(types: btf.Btf, name: str, record: btf.Type) -> MapDefinition:
    """Each member is a pointer: to a type, or to an array whose length is the number meant."""
    targets = {
        member: types.resolve(number).size_or_type for member, number, *_ in types.members(record)
    }

    def number(member: str) -> int:
        return types.resolve(targets[member]).words[2] if member in targets else 0

    def side(member: str) -> ctype.CType:
        size = number(f"{member}_size")
        found = types.ctype(targets[member]) if member in targets else ctype.guess(size)
        if size not in (0, found.size) or found.size >> 32:
            raise Error(
                f"map {name} has a {member} of {found.size} bytes, and {member}_size {size}"
            )
        return found

    return MapDefinition(
        name, number("type"), side("key"), side("value"), number("max_entries"), number("map_flags")
    )


def _globals(obj: Object, index: int, section: Section, settings: Mapping[str, Any]) -> Declaration:
    variables = {}
    for symbol in section.symbols:
        if not symbol.is_variable or symbol.name.startswith(".L") or ".____fmt" in symbol.name:
            continue
        number = obj.btf.variables.get(symbol.name) if obj.btf else None
        kind = obj.btf.ctype(number) if obj.btf and number else ctype.guess(symbol.size)
        if symbol.offset + kind.size > section.size:
            raise ValueError(f"{symbol.name} lies outside its section")
        fixed = obj.btf and number and not section.is_writable and not obj.btf.is_volatile(number)
        if fixed and symbol.name in settings:
            cause = "the compiler may have built its value in; declare it const volatile"
            raise Error(f"{symbol.name} cannot be set: {cause}")
        variables[symbol.name] = Variable(symbol.offset, kind)

    data = section.data
    if section.size >> 31 or (section.size > _native.MAX_BUNDLE and variables.keys() & settings):
        raise Error(f"section {section.name} is too large, at {section.size} bytes")
    for name in variables.keys() & settings.keys():
        offset, kind = variables[name]
        try:
            value = kind.encode(settings[name])
        except Error as error:
            raise Error(f"setting {name}: {error}") from None
        data = data.ljust(section.size, b"\0")
        data = data[:offset] + value + data[offset + kind.size :]

    definition = MapDefinition(
        name=section.name,
        type=MapType.ARRAY,
        key=_INDEX,
        value=ctype.Bytes(section.size),
        max_entries=1,
        flags=_native.MAP_DATA | (0 if section.is_writable else _native.MAP_READ_ONLY),
        entries=data and _INDEX.encode(0) + data,
        variables=variables,
    )
    flaw = f"section {section.name} holds pointers (relocation R_BPF_64_ABS64), which data cannot"
    return Declaration(definition, index, flaw=flaw if section.relocations else None)
