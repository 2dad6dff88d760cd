"""Turns an expression such as `c->cmd->name` into the loads that the probe must make."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

from unibpf.errors import Error
from unibpf.plain import decode, plain
from unibpf.tracing.dwarf import REGISTERS, Prototype, Type

MAX_STEPS = 8
LONGEST_TEXT = 127
_STEP = r"(->|\.)([A-Za-z_]\w*)|\[(\d{1,9})\]"


@dataclass
class Expression:
    """While it is read, its value is either the last thing loaded, or lies `offset` past that."""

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

    def finish(self, text: str) -> None:
        kind = self.type
        if kind and not (kind.is_text and kind.kind == "array"):
            size = (self.shift + self.bits + 7) // 8 or kind.size
            if kind.kind not in ("integer", "pointer") or size > 8:
                fields = f"; it has: {', '.join(kind.members)}" if kind.kind == "struct" else ""
                raise Error(f"{text} is of type {kind}, not an integer, a pointer or text{fields}")
            self.bits = self.bits or 8 * size
            self._load(size)
        if len(self.loads) > MAX_STEPS:
            raise Error(f"{text} follows more than the limit of {MAX_STEPS} pointers")

    @property
    def _text_size(self) -> int:
        if not (self.type and self.type.is_text):
            return 0
        bounded = self.type.kind == "array" and self.type.size > 0
        return min(self.type.size if bounded else LONGEST_TEXT, LONGEST_TEXT) + 1

    def plan(self) -> dict[str, Any]:
        """The fields of `struct plan` in probe.c."""
        offsets, sizes = zip(*self.loads, *[(0, 0)] * (MAX_STEPS - len(self.loads)), strict=True)
        return {
            "argument": self.register,
            "steps": len(self.loads),
            "offsets": offsets,
            "sizes": sizes,
            "shift": self.shift,
            "mask": (1 << (self.bits or 64)) - 1,
            "text_offset": self.offset or 0,
            "text_size": self._text_size,
        }

    def decode(self, data: bytes) -> int | str:
        if self._text_size:
            return read_text(data, LONGEST_TEXT)
        raw = int.from_bytes(data[:8], "little")
        return self.type.decode(raw, self.bits) if self.type else raw


def read_text(data: bytes, longest: int) -> str:
    """It is safe to print. Dots show that it may go on."""
    text = data.partition(b"\0")[0]
    return plain(decode(text)) + "..." * (len(text) >= longest)


def _root(name: str, function: str, prototype: Prototype | None) -> Expression:
    parameters = prototype.parameters if prototype else {}
    if name in parameters:
        register, kind = parameters[name]
        if register is None:
            raise Error(f"a probe cannot see {name} of {function}: it is in no integer register")
        return Expression(register, kind)
    if re.fullmatch(f"arg[1-{REGISTERS}]", name):
        return Expression(int(name[3:]) - 1, None)
    if prototype:
        raise Error(f"{function} has no argument {name}; it has: {', '.join(parameters) or 'none'}")
    raise Error(
        f"the image does not describe the arguments of {function}; build it with -g (and with "
        f"clang, -gdwarf-aranges), or name a register as arg1 to arg{REGISTERS}"
    )


def parse(text: str, function: str, prototype: Prototype | None) -> Expression:
    whole = re.fullmatch(rf"(\**)([A-Za-z_]\w*)((?:{_STEP})*)", "".join(text.split()))
    if not whole:
        raise Error(f"{text} is not an argument with fields and indexes, such as c->argv[0]->ptr")
    stars, so_far, steps = whole[1], whole[2], whole[3]
    expression = _root(so_far, function, prototype)
    for step in re.finditer(_STEP, steps + "[0]" * len(stars)):
        if step[3]:
            expression.index(so_far, int(step[3]))
        else:
            expression.member(so_far, step[1], step[2])
        so_far += step[0]
    expression.finish(text)
    return expression
