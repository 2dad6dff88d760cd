"""Decides whether a function's frame can leave the box, where LLVM can turn it into registers.

It can if every access to it is at a known offset and no pointer to it is kept or passed on. A
helper still reads and writes the box, so what it is handed is copied there and back.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from unibpf import _native
from unibpf.toolchain import isa
from unibpf.toolchain.flow import Constant, Fact, Flow, InFrame, MapReference
from unibpf.toolchain.program import Program
from unibpf.toolchain.spec import Argument, Helper

_READ = (Argument.KEY, Argument.VALUE, Argument.READABLE, Argument.READABLE_OR_NULL)
_WRITTEN = (Argument.WRITABLE, Argument.VALUE_TO_FILL)


class Loan(NamedTuple):
    """A part of the frame, from r10, that a helper may use. `start` is None if it is not known."""

    start: int | None
    end: int
    written: bool


def _size(program: Program, helper: Helper, position: int, facts: Sequence[Fact]) -> int | None:
    """Of what the argument at `position` points to."""
    argument = helper.arguments[position]
    if argument in (Argument.KEY, Argument.VALUE, Argument.VALUE_TO_FILL):
        reference = facts[1] if helper.arguments[0] == Argument.MAP else None
        if not isinstance(reference, MapReference):
            return None
        definition = program.maps[reference.map]
        return (definition.key if argument == Argument.KEY else definition.value).size
    size = facts[position + 2]
    return size.value & 0xFFFFFFFF if isinstance(size, Constant) else None


def loans(program: Program, helper: Helper, facts: Sequence[Fact]) -> Iterator[Loan]:
    for position in range(5 if "formats" in helper.traits else len(helper.arguments)):
        fact = facts[position + 1]
        if not isinstance(fact, InFrame):
            continue
        is_string = position >= len(helper.arguments)
        argument = Argument.READABLE if is_string else helper.arguments[position]
        if fact.offset is None or argument not in (*_READ, *_WRITTEN):
            yield Loan(None, 0, True)
        else:
            open_ended = is_string or "reads-string" in helper.traits
            size = None if open_ended else _size(program, helper, position, facts)
            yield Loan(
                fact.offset, fact.offset + size if size is not None else 0, argument in _WRITTEN
            )


def _inside(start: int | None, end: int) -> bool:
    return start is not None and -_native.FRAME_SIZE <= start <= end <= 0


def _keeps_frame_private(program: Program, insn: isa.Instruction, facts: Sequence[Fact]) -> bool:
    if insn.is_helper_call:
        helper = program.helpers[insn.imm]
        return all(_inside(start, end) for start, end, _ in loans(program, helper, facts))
    if insn.is_local_call:
        return not any(isinstance(fact, InFrame) for fact in facts[1:6])
    if insn.kind not in (isa.LDX, isa.ST, isa.STX):
        return True
    if insn.kind == isa.STX and isinstance(facts[insn.src], InFrame):
        return False
    base = facts[insn.src if insn.kind == isa.LDX else insn.dst]
    if not isinstance(base, InFrame):
        return True
    start = None if base.offset is None else base.offset + insn.offset
    return _inside(start, (start or 0) + insn.width)


def is_private(program: Program, flow: Flow) -> bool:
    code = program.instructions
    return all(_keeps_frame_private(program, code[pc], facts) for pc, facts in flow.facts.items())
