"""The types of a function's arguments, from an image's DWARF, and the registers that hold them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from unibpf.guests.image import Image
from unibpf.plain import decode
from unibpf.toolchain.isa import signed

REGISTERS = 6
_ALIASES = {f"DW_TAG_{n}" for n in ("typedef", "const_type", "volatile_type", "restrict_type")}
_ALIASES.add("DW_TAG_atomic_type")
_KINDS = {
    **dict.fromkeys(["pointer_type", "reference_type", "rvalue_reference_type"], "pointer"),
    **dict.fromkeys(["structure_type", "union_type", "class_type"], "struct"),
    "array_type": "array",
    "base_type": "integer",
    "enumeration_type": "integer",
}
_FLOATS, _SIGNED, _CHARS = (3, 4), (5, 6), (6, 8)  # values of DW_AT_encoding
_NOT_AS_DECLARED = 3  # DW_CC_nocall: the optimiser has changed the arguments


def _value(entry: Any, name: str, default: Any = None) -> Any:
    attribute = entry.attributes.get(f"DW_AT_{name}") if entry else None
    return attribute.value if attribute else default


def _follow(entry: Any, name: str) -> Any:
    return None if _value(entry, name) is None else entry.get_DIE_from_attribute(f"DW_AT_{name}")


def _name(entry: Any) -> str:
    return decode(_value(entry, "name", b""))


def _children(entry: Any, tag: str) -> Iterator[Any]:
    return (child for child in entry.iter_children() if child.tag == f"DW_TAG_{tag}")


class Member(NamedTuple):
    bit_offset: int
    bits: int  # 0 unless it is a bit-field
    type: Type


@dataclass(frozen=True)
class Type:
    entry: Any  # None for void
    dimension: int = 0  # of an array, how many have been indexed already

    @classmethod
    def of(cls, owner: Any) -> Type:
        entry = _follow(owner, "type")
        while entry and entry.tag in _ALIASES:
            entry = _follow(entry, "type")
        return cls(entry)

    @property
    def kind(self) -> str:
        if _value(self.entry, "encoding") in _FLOATS:
            return "float"
        return _KINDS.get(self.entry.tag.removeprefix("DW_TAG_"), "other") if self.entry else "void"

    @property
    def _counts(self) -> list[int]:
        ranges = list(_children(self.entry, "subrange_type"))[self.dimension :]
        counts = (_value(each, "count", _value(each, "upper_bound", -1)) for each in ranges)
        return [n + (_value(each, "count") is None) for n, each in zip(counts, ranges, strict=True)]

    @property
    def size(self) -> int:
        if self.kind == "array":
            return self._counts[0] * self.target.size
        return 8 if self.kind == "pointer" else int(_value(self._complete, "byte_size", 0))

    @property
    def target(self) -> Type:
        """What a pointer points to, or what an array holds."""
        if self.kind == "array" and len(self._counts) > 1:
            return Type(self.entry, self.dimension + 1)
        return Type.of(self.entry)

    @property
    def is_text(self) -> bool:
        return self.kind in ("pointer", "array") and _value(self.target.entry, "encoding") in _CHARS

    @cached_property
    def _complete(self) -> Any:
        """A unit may only declare a struct, and leave it to another to define."""
        if not _value(self.entry, "declaration"):
            return self.entry
        for unit in self.entry.dwarfinfo.iter_CUs():
            for other in unit.get_top_DIE().iter_children():
                same = other.tag == self.entry.tag and _name(other) == _name(self.entry)
                if same and not _value(other, "declaration"):
                    return other
        return self.entry

    @cached_property
    def members(self) -> dict[str, Member]:
        """Those of an anonymous member count as its own."""
        found = {}
        for each in _children(self._complete, "member"):
            bits, kind = _value(each, "bit_size", 0), Type.of(each)
            offset = _value(each, "data_bit_offset", 8 * _value(each, "data_member_location", 0))
            if (from_top := _value(each, "bit_offset")) is not None:  # before DWARF 5
                offset += 8 * _value(each, "byte_size", kind.size) - signed(from_top, 32) - bits
            if _name(each):
                found[_name(each)] = Member(offset, bits, kind)
            elif kind.kind == "struct":
                for name, inner in kind.members.items():
                    found[name] = inner._replace(bit_offset=offset + inner.bit_offset)
        return found

    def decode(self, raw: int, bits: int = 0) -> int | str:
        """An integer's value, an enumerator's name, or an address in hex."""
        bits = bits or 8 * self.size
        if self.kind != "integer":
            return hex(raw)
        raw %= 1 << bits
        for each in _children(self.entry, "enumerator"):
            if _value(each, "const_value") % (1 << bits) == raw:
                return _name(each)
        encoding = _value(self.entry, "encoding") or _value(Type.of(self.entry).entry, "encoding")
        return signed(raw, bits) if encoding in _SIGNED else raw

    def __str__(self) -> str:
        return f"{self.kind} {_name(self.entry)}".strip()


class Parameter(NamedTuple):
    register: int | None  # None if a probe cannot see it
    type: Type


class Prototype(NamedTuple):
    parameters: dict[str, Parameter]
    result: Type


class DebugInfo:
    def __init__(self, image: Image) -> None:
        self._dwarf = image.elf.get_dwarf_info(relocate_dwarf_sections=False)
        self._ranges = self._dwarf.get_aranges()
        self._functions: dict[int, dict[str, Any]] = {}

    def prototype(self, address: int, name: str) -> Prototype | None:
        """Only the unit that holds this address is read, for a large image has thousands."""
        unit = (
            self._ranges.cu_offset_at_addr(address)
            if self._ranges and self._ranges.entries
            else None
        )
        if unit is None:
            return None
        if unit not in self._functions:
            entries = _children(self._dwarf.get_CU_at(unit).get_top_DIE(), "subprogram")
            self._functions[unit] = {_name(e): e for e in entries if not _value(e, "declaration")}
        function = self._functions[unit].get(name)
        if not function or _value(function, "calling_convention") == _NOT_AS_DECLARED:
            return None
        return _place(function)


def _place(function: Any) -> Prototype:
    """By the System V convention. How a small struct travels depends on its fields, so nothing
    after one is placed."""
    result, parameters = Type.of(function), {}
    register = int(result.kind == "struct" and result.size > 16)  # it is returned through memory
    for number, each in enumerate(_children(function, "formal_parameter"), 1):
        kind = Type.of(each)
        fits = kind.kind in ("integer", "pointer") and kind.size <= 8 and register < REGISTERS
        parameters[_name(each) or f"arg{number}"] = Parameter(register if fits else None, kind)
        if fits:
            register += 1
        elif kind.kind != "float" and kind.size <= 16:
            register = REGISTERS
    return Prototype(parameters, result)
