"""Turns an expression such as `c->cmd->name` into the loads that the probe must make."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unibpf.errors import Error
from unibpf.plain import decode, plain
from unibpf.tracing.dwarf import REGISTERS, Prototype, Type

MAX_STEPS = 8
LONGEST_TEXT = 127
_STEP = r"(->|\.)([A-Za-z_]\w*)|\[(\d{1,9})\]"


class NoArgument(Error):
    """An expression starts with a name that the function is not known to have."""


@dataclass
class _Path:
    """From an argument to a value: the last thing loaded, or what lies `offset` past that."""

    register: int
    type: Type | None  # None for a bare register
    loads: list[tuple[int, int]] = field(default_factory=list)  # each one's offset and size
    offset: int | None = None
    shift: int = 0
    bits: int = 0

    def _load(self, size: int) -> None:
        if self.offset is not None:
            self.loads.append((self.offset, size))
            self.offset = None

    def _dereference(self, text: str) -> Type:
        if not self.type or self.type.kind not in ("pointer", "array"):
            raise Error(f"{text} is not a pointer or an array")
        if self.type.kind == "pointer":
            self._load(8)
            self.offset = 0
        self.type = self.type.target
        return self.type

    def index(self, text: str, number: int) -> None:
        size = self._dereference(text).size
        self.offset = (self.offset or 0) + number * size

    def member(self, text: str, operator: str, name: str) -> None:
        kind = self._dereference(text) if operator == "->" else self.type
        if not kind or kind.kind != "struct":
            hint = "; use ->" if kind and kind.kind == "pointer" and operator == "." else ""
            raise Error(
                f"{text}{operator}{name} needs a struct, and has {kind or 'a number'}{hint}"
            )
        if name not in kind.members:
            raise Error(f"{kind} has no field {name}; it has: {', '.join(kind.members) or 'none'}")
        bit_offset, self.bits, self.type = kind.members[name]
        self.offset, self.shift = (self.offset or 0) + bit_offset // 8, bit_offset % 8

    def end_at_number(self, text: str) -> None:
        if kind := self.type:
            size = (self.shift + self.bits + 7) // 8 or kind.size
            if kind.kind not in ("integer", "pointer") or size > 8:
                fields = f"; it has: {', '.join(kind.members)}" if kind.kind == "struct" else ""
                raise Error(f"{text} is of type {kind}, not an integer, a pointer or text{fields}")
            self.bits = self.bits or 8 * size
            self._load(size)

    def end_at_text(self, text: str) -> int:
        """Returns how long the text can be."""
        if self.type and self.type.kind == "array":
            return min(self.type.size or LONGEST_TEXT, LONGEST_TEXT)
        self.end_at_number(text)
        if self.type and self.bits != 64:
            raise Error(f"str needs an address, and {text} is of type {self.type}")
        return LONGEST_TEXT

    def plan(self, text: str) -> dict[str, Any]:
        """The fields of `struct path` in probe.c."""
        if len(self.loads) > MAX_STEPS:
            raise Error(f"{text} follows more than the limit of {MAX_STEPS} pointers")
        offsets, sizes = zip(*self.loads, *[(0, 0)] * (MAX_STEPS - len(self.loads)), strict=True)
        return {
            "argument": self.register,
            "steps": len(self.loads),
            "offsets": offsets,
            "sizes": sizes,
            "shift": self.shift,
            "mask": (1 << (self.bits or 64)) - 1,
        }


class Expression(NamedTuple):
    plan: dict[str, Any]
    """Fields of `struct plan` in probe.c."""
    decode: Callable[[bytes], int | str]


def read_text(data: bytes, longest: int) -> str:
    """It is safe to print. Dots show that it may go on."""
    text = data.partition(b"\0")[0]
    return plain(decode(text)) + "..." * (len(text) >= longest)


def _root(name: str, function: str, prototype: Prototype | str) -> _Path:
    parameters = {} if isinstance(prototype, str) else prototype.parameters
    if name in parameters:
        register, kind = parameters[name]
        if register is None:
            raise Error(f"a probe cannot see {name} of {function}: it is in no integer register")
        return _Path(register, kind)
    if re.fullmatch(f"arg[1-{REGISTERS}]", name):
        return _Path(int(name[3:]) - 1, None)
    if isinstance(prototype, str):
        raise NoArgument(f"{prototype}. You can name a register, as arg1 to arg{REGISTERS}")
    raise NoArgument(
        f"{function} has no argument {name}; it has: {', '.join(parameters) or 'none'}"
    )


def _path(text: str, function: str, prototype: Prototype | str) -> _Path:
    whole = re.fullmatch(rf"(\**)([A-Za-z_]\w*)((?:{_STEP})*)", text)
    if not whole:
        examples = "c->cmd->name, str(c->argv[0]->ptr) or str(r->uri.data, r->uri.len)"
        raise Error(f"'{text}' is not an argument with fields and indexes, such as {examples}")
    stars, so_far, steps = whole[1], whole[2], whole[3]
    path = _root(so_far, function, prototype)
    for step in re.finditer(_STEP, steps + "[0]" * len(stars)):
        if step[3]:
            path.index(so_far, int(step[3]))
        else:
            path.member(so_far, step[1], step[2])
        so_far += step[0]
    return path


def _length(text: str, function: str, prototype: Prototype | str) -> dict[str, Any]:
    path = _path(text, function, prototype)
    if path.type and path.type.kind != "integer":
        raise Error(f"the length {text} is of type {path.type}, not an integer")
    path.end_at_number(text)
    return path.plan(text)


def parse(
    text: str, function: str, prototype: Prototype | str, name_at: Callable[[int], str]
) -> Expression:
    text = "".join(text.split())
    as_text = re.fullmatch(r"str\(([^,]+)(?:,([^,]+))?\)", text)
    text, length = as_text.groups() if as_text else (text, None)
    path = _path(text, function, prototype)
    if not (as_text or (path.type and path.type.is_text)):
        path.end_at_number(text)
        number = path.type.decoder(name_at, path.bits) if path.type else int
        plan: dict[str, Any] = {"key": path.plan(text)}
        return Expression(plan, lambda data: number(int.from_bytes(data[:8], "little")))

    longest = path.end_at_text(text)
    plan = {"key": path.plan(text), "is_text": True, "text_offset": path.offset or 0}
    if length and re.fullmatch("[0-9]{1,9}", length):
        longest = min(longest, int(length))
    elif length:
        plan |= {"has_length": True, "length": _length(length, function, prototype)}
    return Expression(plan | {"longest": longest}, lambda data: read_text(data, LONGEST_TEXT))
