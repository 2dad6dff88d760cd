"""What a function does with its frame: whether it leaves padding there, and whether it is private.

A private frame leaves the box, so that LLVM can turn it into registers. It can if every access to
it is at a known offset and no pointer to it is kept or passed on. A helper still reads and writes
the box, so what it is handed is copied there and back.
"""

from __future__ import annotations

import heapq
import operator
import weakref
from collections.abc import Iterator, Sequence
from functools import reduce
from typing import NamedTuple

from unibpf import _native
from unibpf.toolchain import isa
from unibpf.toolchain.flow import (
    Constant,
    Fact,
    Flow,
    FoundIn,
    InFrame,
    MapReference,
    analyse,
    function_starts,
    successors,
)
from unibpf.toolchain.program import MapDefinition, Program
from unibpf.toolchain.spec import Argument, Helper

READ = (Argument.KEY, Argument.VALUE, Argument.READABLE, Argument.READABLE_OR_NULL)
WRITTEN = (Argument.WRITABLE, Argument.VALUE_TO_FILL)
# The bytes of each 8-byte word of a frame, with a bit for each, by its offset from r10.
_WORDS = {at - _native.FRAME_SIZE: 0xFF << at for at in range(0, _native.FRAME_SIZE, 8)}
_all_private: dict[int, bool] = {}  # by the id of a program, which cannot be hashed


class Loan(NamedTuple):
    """A part of the frame, from r10, that a helper may use. `start` is None if it is not known."""

    start: int | None
    end: int
    written: bool


def map_of(program: Program, fact: Fact) -> MapDefinition | None:
    """The map that a register refers to, or one with the same type, keys and values."""
    if isinstance(fact, FoundIn) and (inner := program.maps[fact.map].inner) is not None:
        return program.maps[inner]
    return program.maps[fact.map] if isinstance(fact, MapReference) else None


def size_of(program: Program, helper: Helper, position: int, facts: Sequence[Fact]) -> int | None:
    """Of what the argument at `position` points to."""
    argument = helper.arguments[position]
    if argument in (Argument.KEY, Argument.VALUE, Argument.VALUE_TO_FILL):
        definition = map_of(program, facts[1]) if helper.arguments[0] == Argument.MAP else None
        if not definition:
            return None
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
        if fact.offset is None or argument not in (*READ, *WRITTEN):
            yield Loan(None, 0, True)
        else:
            open_ended = is_string or "reads-string" in helper.traits
            size = None if open_ended else size_of(program, helper, position, facts)
            yield Loan(
                fact.offset, fact.offset + size if size is not None else 0, argument in WRITTEN
            )


def _inside(start: int | None, end: int) -> bool:
    return start is not None and -_native.FRAME_SIZE <= start <= end <= 0


def _keeps_frame_private(program: Program, insn: isa.Instruction, facts: Sequence[Fact]) -> bool:
    if insn.is_helper_call:
        helper = program.helpers[insn.imm]
        return all(_inside(start, end) for start, end, _ in loans(program, helper, facts))
    if insn.is_local_call:
        return not any(isinstance(fact, InFrame) for fact in facts[1:6])
    if insn.is_exit:
        return not isinstance(facts[0], InFrame)
    if insn.kind not in (isa.LDX, isa.ST, isa.STX):
        return True
    if insn.kind == isa.STX and isinstance(facts[insn.src], InFrame):
        return False
    base = facts[insn.src if insn.kind == isa.LDX else insn.dst]
    if not isinstance(base, InFrame):
        return True
    start = None if base.offset is None else base.offset + insn.offset
    return _inside(start, (start or 0) + insn.width)


def _keeps_to_itself(program: Program, flow: Flow) -> bool:
    code = program.instructions
    return all(_keeps_frame_private(program, code[pc], facts) for pc, facts in flow.facts.items())


def is_private(program: Program, flow: Flow) -> bool:
    """To the verifier all frames are one stack, and a pointer into one can be moved into another.
    It must find there what the verifier expects, so frames leave the box together or not at all."""
    if id(program) not in _all_private:
        code = program.instructions
        flows = (
            flow if start in flow.blocks else analyse(code, start)
            for start in function_starts(code)
        )
        _all_private[id(program)] = all(_keeps_to_itself(program, each) for each in flows)
        weakref.finalize(program, _all_private.pop, id(program), None)
    return _all_private[id(program)]


class _Use(NamedTuple):
    """What an instruction does to the frame. Each field is a set of bytes, with a bit for each."""

    written: int = 0
    loaded: int = 0
    read: int = 0  # by a helper
    shared: int = 0  # with a callee, which may read or write them


def _bytes(start: int | None, end: int) -> int:
    if start is None or not _inside(start, end):
        return 0
    return (1 << end - start) - 1 << start + _native.FRAME_SIZE


def _use(program: Program, insn: isa.Instruction, facts: Sequence[Fact]) -> _Use:
    if insn.is_local_call:
        offsets = (fact.offset or 0 for fact in facts[1:6] if isinstance(fact, InFrame))
        return _Use(shared=_bytes(min(offsets, default=0), 0))
    if insn.is_helper_call and "formats" not in program.helpers[insn.imm].traits:
        lent = [0, 0]
        for loan in loans(program, program.helpers[insn.imm], facts):
            lent[loan.written] |= _bytes(loan.start, loan.end)
        return _Use(read=lent[False], written=lent[True])
    base = facts[insn.src if insn.kind == isa.LDX else insn.dst]
    if insn.kind in (isa.LDX, isa.ST, isa.STX) and isinstance(base, InFrame):
        start = None if base.offset is None else base.offset + insn.offset
        place = _bytes(start, (start or 0) + insn.width)
        return _Use(loaded=place) if insn.kind == isa.LDX else _Use(written=place)
    return _Use()


def padded_words(program: Program, flow: Flow) -> list[int]:
    """The offsets of the 8-byte words that may be read when only a part of them is written.

    Padding always shares such a word with a field. A word that is missed here is denied later.
    """
    code = program.instructions
    uses = {pc: _use(program, code[pc], facts) for pc, facts in flow.facts.items()}
    shared = reduce(operator.or_, (use.shared for use in uses.values()))
    padded: set[int] = set()
    for pc, written in _written_before(code, uses).items():
        use = uses[pc]
        if holes := (use.loaded | use.read | use.shared) & ~written:
            fields = written | use.read & shared  # a callee may have filled what a helper reads
            padded.update(at for at, word in _WORDS.items() if word & holes and word & fields)
    return sorted(padded)


def _written_before(code: Sequence[isa.Instruction], uses: dict[int, _Use]) -> dict[int, int]:
    """The bytes that are written on every path to each instruction."""
    before = {min(uses): 0}
    pending = list(before)
    while pending:
        pc = heapq.heappop(pending)
        written = before[pc] | uses[pc].written
        for following in successors(code[pc], pc):
            common = before.get(following, written) & written
            if common != before.get(following):
                before[following] = common
                heapq.heappush(pending, following)
    return before
