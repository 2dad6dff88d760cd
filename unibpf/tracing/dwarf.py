"""The types of a function's arguments, from an image's DWARF, and the registers that hold them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from unibpf.guests.dwarf import Dwarf, Entry, Unit
from unibpf.guests.image import Image
from unibpf.toolchain.isa import signed

REGISTERS = 6
_ALIASES = {"typedef", "const_type", "volatile_type", "restrict_type", "atomic_type"}
_KINDS = {
    **dict.fromkeys(["pointer_type", "reference_type", "rvalue_reference_type"], "pointer"),
    **dict.fromkeys(["structure_type", "union_type", "class_type"], "struct"),
    "array_type": "array",
    "base_type": "integer",
    "enumeration_type": "integer",
    "subroutine_type": "function",
}
_FLOATS, _SIGNED, _CHARS = (3, 4), (5, 6), (6, 8)  # values of DW_AT_encoding
_NOT_AS_DECLARED = 3  # DW_CC_nocall: the optimiser has changed the arguments

Decoder = Callable[[int], int | str]


def _value(entry: Entry | None, name: str, default: Any = None) -> Any:
    return entry.get(name, default) if entry else default


def _children(entry: Entry | None, tag: str) -> list[Entry]:
    return list(entry.each(tag)) if entry else []


def _origin(entry: Entry) -> Entry:
    """The code of a function may refer to another entry for its name and arguments."""
    origin: Entry | None = entry.get("abstract_origin")
    return _origin(origin) if origin else entry


def _count(subrange: Entry) -> int:
    """0 if it is not a constant."""
    count, last = subrange.get("count"), subrange.get("upper_bound")
    return count if isinstance(count, int) else last + 1 if isinstance(last, int) else 0


class Member(NamedTuple):
    bit_offset: int
    bits: int  # 0 unless it is a bit-field
    type: Type


@dataclass(frozen=True)
class Type:
    entry: Entry | None  # None for void
    dimension: int = 0  # of an array, how many have been indexed already

    @classmethod
    def of(cls, owner: Entry | None) -> Type:
        entry = _value(owner, "type")
        while entry and entry.tag in _ALIASES:
            entry = entry.get("type")
        return cls(entry)

    @property
    def kind(self) -> str:
        if _value(self.entry, "encoding") in _FLOATS:
            return "float"
        return _KINDS.get(self.entry.tag, "other") if self.entry else "void"

    @property
    def _counts(self) -> list[int]:
        return [_count(each) for each in _children(self.entry, "subrange_type")[self.dimension :]]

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
    def _complete(self) -> Entry | None:
        """A unit may only declare a struct, and leave it to another to define."""
        if not (self.entry and self.entry.get("declaration")):
            return self.entry
        return self.entry.unit.dwarf.definition(self.entry.tag, self.entry.name) or self.entry

    @cached_property
    def members(self) -> dict[str, Member]:
        """Those of an anonymous member count as its own."""
        found = {}
        for each in _children(self._complete, "member"):
            bits, kind = _value(each, "bit_size", 0), Type.of(each)
            offset = _value(each, "data_bit_offset", 8 * _value(each, "data_member_location", 0))
            if (from_top := _value(each, "bit_offset")) is not None:  # before DWARF 5
                offset += 8 * _value(each, "byte_size", kind.size) - signed(from_top, 32) - bits
            if each.name:
                found[each.name] = Member(offset, bits, kind)
            elif kind.kind == "struct":
                for name, inner in kind.members.items():
                    found[name] = inner._replace(bit_offset=offset + inner.bit_offset)
        return found

    def decoder(self, name_at: Callable[[int], str], bits: int = 0) -> Decoder:
        """It gives an integer's value, an enumerator's or function's name, or an address in hex."""
        if self.kind != "integer":
            return name_at if self.kind == "pointer" and self.target.kind == "function" else hex
        bits = bits or 8 * self.size
        mask = (1 << bits) - 1
        enumerators = reversed(_children(self.entry, "enumerator"))  # the first of a value wins
        names = {each.get("const_value", 0) & mask: each.name for each in enumerators}
        encoding = _value(self.entry, "encoding") or _value(Type.of(self.entry).entry, "encoding")
        sign = 1 << bits >> 1 if encoding in _SIGNED else 0
        return lambda raw: names.get(raw & mask) or (raw & mask ^ sign) - sign

    def __str__(self) -> str:
        return f"{self.kind} {_value(self.entry, 'name', '')}".strip()


class Parameter(NamedTuple):
    register: int | None  # None if a probe cannot see it
    type: Type


class Prototype(NamedTuple):
    parameters: dict[str, Parameter]
    result: Type


class _Functions:
    """Those of one unit."""

    def __init__(self, unit: Unit) -> None:
        self._unit = unit
        # After link-time optimisation a unit can hold static functions with a global one's name.
        entries = sorted(map(_origin, unit.each("subprogram")), key=lambda e: e.get("external", 0))
        self.by_name = {each.name: each for each in entries if not each.get("declaration")}

    @cached_property
    def inlined(self) -> set[str]:
        # GCC may split a function and join it again, which shows as a call on its own first line.
        calls = ((each, _origin(each)) for each in self._unit.each("inlined_subroutine"))
        return {f.name for call, f in calls if call.get("call_line") != f.get("decl_line")}


class DebugInfo:
    """Only the unit that holds a function is read, for a large image has thousands."""

    def __init__(self, image: Image) -> None:
        self._dwarf = Dwarf(image.elf)
        self._is_arm = image.elf["e_machine"] == "EM_AARCH64"
        self._known: dict[Unit, _Functions] = {}

    def _functions_near(self, address: int) -> _Functions | None:
        if not (unit := self._dwarf.unit_with_code(address)):
            return None
        if unit not in self._known:
            self._known[unit] = _Functions(unit)
        return self._known[unit]

    def prototype(self, address: int, name: str) -> Prototype | str:
        """Or else why the function has none."""
        functions = self._functions_near(address)
        function = functions.by_name.get(name) if functions else None
        original, dot, _ = name.partition(".")
        if dot:
            return f"{name} is the compiler's own version of {original}; its arguments may differ"
        if not function:
            flags = "-g (and with clang, -gdwarf-aranges)"
            return f"the image does not describe the arguments of {name}; build it with {flags}"
        if function.get("calling_convention") == _NOT_AS_DECLARED:
            return f"the compiler has changed the arguments of {name}"
        return _place(function, self._is_arm)

    def is_also_inlined(self, address: int, name: str) -> bool:
        functions = self._functions_near(address)
        return functions is not None and name in functions.inlined


def _place(function: Entry, is_arm: bool) -> Prototype:
    """By the System V convention, or by AAPCS64. How a small struct travels depends on its fields,
    so nothing after one is placed. On arm64 one of 64 bytes can still be four vectors."""
    result, parameters = Type.of(function), {}
    # The address for a large result goes first, or on arm64 into a register of its own.
    register = int(result.kind == "struct" and result.size > 16 and not is_arm)
    for number, each in enumerate(function.each("formal_parameter"), 1):
        kind = Type.of(each)
        fits = kind.kind in ("integer", "pointer") and kind.size <= 8 and register < REGISTERS
        parameters[each.name or f"arg{number}"] = Parameter(register if fits else None, kind)
        if fits:
            register += 1
        elif kind.kind != "float" and kind.size <= (64 if is_arm else 16):
            register = REGISTERS
        elif kind.kind != "float" and is_arm:  # the address of a copy
            register += 1
    return Prototype(parameters, result)
