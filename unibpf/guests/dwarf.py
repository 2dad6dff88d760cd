"""The entries of an image's DWARF, in versions 3 to 5.

pyelftools decodes every attribute of each entry that it passes, which takes many seconds for a
large application. This steps over entries by their sizes, and decodes only those that are used.
"""

from __future__ import annotations

import bisect
import struct
from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

from elftools.dwarf import enums

from unibpf.plain import decode, string_at
from unibpf.toolchain.isa import signed


def _names(numbers: dict[str, Any]) -> dict[int, str]:
    return {number: name.split("_", 2)[2] for name, number in numbers.items() if "DW_" in name}


_TAGS, _ATTRIBUTES, _FORMS = map(_names, (enums.ENUM_DW_TAG, enums.ENUM_DW_AT, enums.ENUM_DW_FORM))
_SIZES = {
    **{f"{form}{size}": size for form in ("data", "ref", "ref_sup") for size in (1, 2, 4, 8, 16)},
    **{f"{form}{size}": size for form in ("strx", "addrx") for size in (1, 2, 3, 4)},
    "addr": 8,
    "ref_sig8": 8,
    "flag": 1,
    "flag_present": 0,
    "implicit_const": 0,
}
_OFFSETS = ("strp", "line_strp", "sec_offset", "ref_addr", "GNU_ref_alt", "GNU_strp_alt")
_BLOCKS = {"block1": 1, "block2": 2, "block4": 4, "block": 0, "exprloc": 0}  # a length's size
_REFERENCES = {"ref1", "ref2", "ref4", "ref8", "ref_udata"}
_UNUSED = {"variable", "label", "lexical_block", "call_site", "call_site_parameter"}
_SKELETON, _TYPE = 4, 2  # kinds of unit, whose headers are longer


def _leb128(data: bytes, at: int) -> tuple[int, int]:
    """A number, and where it ends."""
    value = shift = 0
    while (byte := data[at]) > 127:
        value, shift, at = value | (byte & 127) << shift, shift + 7, at + 1
    return value | byte << shift, at + 1


def _signed_leb128(data: bytes, at: int) -> tuple[int, int]:
    value, end = _leb128(data, at)
    return signed(value, 7 * (end - at)), end


def _number(data: bytes, at: int, size: int) -> tuple[int, int]:
    return int.from_bytes(data[at : at + size], "little"), at + size


def _extent(data: bytes, start: int) -> tuple[int, int, int]:
    """Where a table ends, where its header goes on, and the size of its offsets."""
    length, at = _number(data, start, 4)
    if length != 0xFFFFFFFF:
        return at + length, at, 4
    length, at = _number(data, at, 8)
    return at + length, at, 8


class _Layout(NamedTuple):
    """What DWARF calls an abbreviation."""

    tag: str
    has_children: bool
    attributes: list[tuple[str, str, int]]  # each one's name, form and implicit value
    size: int | None  # None if it varies


class Entry:
    __slots__ = ("_layout", "_start", "_values", "children", "tag", "unit")

    def __init__(self, unit: Unit, layout: _Layout, start: int) -> None:
        self.unit = unit
        self.tag = layout.tag
        self.children: list[Entry] = []
        self._layout, self._start = layout, start
        self._values: dict[str, tuple[str, Any]] | None = None

    def get(self, attribute: str, default: Any = None) -> Any:
        """A number, a string or another entry. An expression counts as absent."""
        if self._values is None:
            self._values, at = {}, self._start
            for name, form, implicit in self._layout.attributes:
                value, at = self.unit.read(form, at)
                self._values[name] = form, implicit or value
        value = self.unit.resolve(*self._values[attribute]) if attribute in self._values else None
        return default if value is None else value

    @property
    def name(self) -> str:
        return str(self.get("name", ""))

    def each(self, tag: str) -> Iterator[Entry]:
        return (child for child in self.children if child.tag == tag)


class Unit:
    """What one source file has become."""

    def __init__(self, dwarf: Dwarf, start: int) -> None:
        self.dwarf, self.start, self._data = dwarf, start, dwarf.section("info")
        self.end, at, self._offset_size = _extent(self._data, start)
        version, at = _number(self._data, at, 2)
        if version >= 5:
            kind = self._data[at]
            self._table, at = _number(self._data, at + 2, self._offset_size)
            self._first = at + {_SKELETON: 8, _TYPE: 8 + self._offset_size}.get(kind, 0)
        else:
            self._table, at = _number(self._data, at, self._offset_size)
            self._first = at + 1 if version >= 3 else self.end
        self._sizes = _SIZES | dict.fromkeys(_OFFSETS, self._offset_size)

    def _layouts(self) -> dict[int, _Layout]:
        data, layouts = self.dwarf.section("abbrev"), {}
        code, at = _leb128(data, self._table)
        while code:
            tag, at = _leb128(data, at)
            has_children, attributes, at = bool(data[at]), [], at + 1
            while data[at]:
                name, at = _leb128(data, at)
                number, at = _leb128(data, at)
                form, implicit = _FORMS[number], 0
                if form == "implicit_const":
                    implicit, at = _signed_leb128(data, at)
                attributes.append((_ATTRIBUTES.get(name, ""), form, implicit))
            sizes = [self._sizes.get(form, -1) for _, form, _ in attributes]
            size = None if -1 in sizes else sum(sizes)
            layouts[code] = _Layout(_TAGS.get(tag, ""), has_children, attributes, size)
            code, at = _leb128(data, at + 2)
        return layouts

    def read(self, form: str, at: int) -> tuple[Any, int]:
        """An attribute as it is stored, and where it ends."""
        data = self._data
        if form in self._sizes:
            return _number(data, at, self._sizes[form])
        if form == "string":
            end = data.index(0, at)
            return decode(data[at:end]), end + 1
        if form in _BLOCKS:
            return None, sum(_number(data, at, n) if (n := _BLOCKS[form]) else _leb128(data, at))
        return _signed_leb128(data, at) if form == "sdata" else _leb128(data, at)

    def resolve(self, form: str, value: Any) -> Any:
        if form in _REFERENCES:
            return self.entries[self.start + value]
        if form == "ref_addr":
            return self.dwarf.unit_at(value).entries[value]
        if form.startswith("strx"):
            size, base = self._offset_size, self.entries[self._first].get("str_offsets_base", 0)
            offset, _ = _number(self.dwarf.section("str_offsets"), base + value * size, size)
            return self.dwarf.text(offset)
        if form.startswith(("ref_s", "GNU_")):  # it is in another file, or in a unit for types
            return None
        return self.dwarf.text(value) if form == "strp" else form == "flag_present" or value

    @cached_property
    def entries(self) -> dict[int, Entry]:
        """By offset. Those inside an unused entry become the children of its parent."""
        layouts, entries, at = self._layouts(), {}, self._first
        families: list[list[Entry]] = [[]]
        while at < self.end:
            offset = at
            code, at = _leb128(self._data, at)
            if not code:
                families = families[:-1] or families
                continue
            layout, family = layouts[code], families[-1]
            if layout.tag not in _UNUSED:
                entries[offset] = entry = Entry(self, layout, at)
                family.append(entry)
                family = entry.children
            if layout.has_children:
                families.append(family)
            if layout.size is not None:
                at += layout.size
                continue
            for _, form, _ in layout.attributes:
                at = at + self._sizes[form] if form in self._sizes else self.read(form, at)[1]
        return entries

    def each(self, tag: str) -> Iterator[Entry]:
        """At any depth."""
        return (entry for entry in self.entries.values() if entry.tag == tag)


class Dwarf:
    def __init__(self, elf: Any) -> None:
        self._elf = elf
        self._sections: dict[str, bytes] = {}
        self._definitions: dict[tuple[str, str], Entry | None] = {}

    def section(self, name: str) -> bytes:
        if name not in self._sections:
            found = self._elf.get_section_by_name(f".debug_{name}")
            self._sections[name] = found.data() if found else b""
        return self._sections[name]

    def text(self, offset: int) -> str:
        return string_at(self.section("str"), offset)

    @cached_property
    def units(self) -> list[Unit]:
        units: list[Unit] = []
        while (start := units[-1].end if units else 0) < len(self.section("info")):
            units.append(Unit(self, start))
        return units

    def unit_at(self, offset: int) -> Unit:
        return self.units[bisect.bisect(self.units, offset, key=lambda unit: unit.start) - 1]

    @cached_property
    def _ranges(self) -> list[tuple[int, int, int]]:
        """Each piece of code: its address, its size, and the offset of its unit."""
        data, ranges, start = self.section("aranges"), [], 0
        while start < len(data):
            end, at, offset_size = _extent(data, start)
            unit, _ = _number(data, at + 2, offset_size)
            pairs = struct.iter_unpack("<QQ", data[start + 4 * offset_size : end])
            ranges += [(address, size, unit) for address, size in pairs if address and size]
            start = end
        return sorted(ranges)

    def unit_with_code(self, address: int) -> Unit | None:
        index = bisect.bisect(self._ranges, address, key=lambda each: each[0])
        start, size, unit = self._ranges[index - 1] if index else (0, 0, 0)
        return self.unit_at(unit) if address < start + size else None

    def definition(self, tag: str, name: str) -> Entry | None:
        """Searches the whole image."""
        if (tag, name) not in self._definitions:
            entries = (each for unit in self.units for each in unit.each(tag))
            found = (each for each in entries if each.name == name and not each.get("declaration"))
            self._definitions[tag, name] = next(found, None)
        return self._definitions[tag, name]
