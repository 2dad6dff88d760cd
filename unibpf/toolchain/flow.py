"""What is plainly true of each register at each instruction of a function, on every path.

This is for folding constants and for optimising. The box never rests on it.
"""

from __future__ import annotations

import heapq
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from unibpf.toolchain import isa


@dataclass(frozen=True)
class Constant:
    value: int


@dataclass(frozen=True)
class InFrame:
    """A pointer into the function's own frame. `offset` is from r10, or None if it varies."""

    offset: int | None


@dataclass(frozen=True)
class InData:
    map: int
    offset: int


@dataclass(frozen=True)
class MapReference:
    map: int


@dataclass(frozen=True)
class FoundIn:
    """What a lookup in a map has returned."""

    map: int


Fact = Constant | InFrame | InData | MapReference | FoundIn | None
_LOOKUP = 1  # the id of bpf_map_lookup_elem
_SOMEWHERE_IN_FRAME = InFrame(None)
_TESTS = {
    isa.JEQ: operator.eq,
    isa.JNE: operator.ne,
    isa.JSET: operator.and_,
    **dict.fromkeys((isa.JGT, isa.JSGT), operator.gt),
    **dict.fromkeys((isa.JGE, isa.JSGE), operator.ge),
    **dict.fromkeys((isa.JLT, isa.JSLT), operator.lt),
    **dict.fromkeys((isa.JLE, isa.JSLE), operator.le),
}


class Flow(NamedTuple):
    blocks: dict[int, int]  # the start and the end of each block that can be reached
    facts: dict[int, tuple[Fact, ...]]  # of r0 to r10, before each instruction


def function_starts(code: Sequence[isa.Instruction]) -> list[int]:
    return sorted({0} | {insn.target(pc) for pc, insn in enumerate(code) if insn.is_local_call})


def successors(insn: isa.Instruction, pc: int) -> list[int]:
    if insn.is_jump:
        return [insn.target(pc)] if insn.operation == isa.JA else [insn.target(pc), pc + 1]
    return [] if insn.is_exit else [pc + 1 + (insn.opcode == isa.LDDW)]


def _blocks(code: Sequence[isa.Instruction], start: int) -> dict[int, int]:
    leaders, seen, pending = {start}, {start}, [start]
    while pending:
        pc = pending.pop()
        following = successors(code[pc], pc)
        if code[pc].is_jump:
            leaders.update(following)
        pending += (each for each in following if each not in seen)
        seen.update(following)
    blocks = {}
    for leader in sorted(leaders):
        end = leader + 1
        while not (code[end - 1].is_jump or code[end - 1].is_exit or end in leaders):
            end += 1
        blocks[leader] = end
    return blocks


def _computed(insn: isa.Instruction, a: int, b: int) -> Constant | None:
    """Only what clang does to a setting before it tests it: masking and widening."""
    bits = 64 if insn.kind == isa.ALU64 else 32
    value = {
        isa.AND: a & b,
        isa.LSH: a << b % bits,
        isa.RSH: a % 2**bits >> b % bits,
        isa.ARSH: isa.signed(a, bits) >> b % bits,
    }.get(insn.operation)
    return None if value is None else Constant(isa.signed(value % 2**bits, 64))


def _arithmetic(insn: isa.Instruction, dst: Fact, src: Fact) -> Fact:
    wide = insn.kind == isa.ALU64
    if insn.operation == isa.MOV:
        dst = None
        if wide and not insn.offset:
            return src
        if isinstance(src, Constant) and not insn.offset:
            return Constant(src.value & 0xFFFFFFFF)
    if isinstance(dst, Constant) and isinstance(src, Constant):
        return _computed(insn, dst.value, src.value)
    if wide and insn.operation == isa.ADD and isinstance(src, Constant):
        if isinstance(dst, InFrame) and dst.offset is not None:
            return InFrame(dst.offset + src.value)
        if isinstance(dst, InData):
            return InData(dst.map, dst.offset + src.value)
    return _SOMEWHERE_IN_FRAME if InFrame in (type(dst), type(src)) else None


def _step(code: Sequence[isa.Instruction], pc: int, facts: list[Fact]) -> None:
    insn = code[pc]
    if insn.kind in (isa.ALU32, isa.ALU64):
        from_register = insn.uses_src and insn.operation != isa.END
        src = facts[insn.src] if from_register else Constant(insn.imm)
        facts[insn.dst] = _arithmetic(insn, facts[insn.dst], src)
    elif insn.opcode == isa.LDDW and insn.src == isa.MAP_VALUE:
        facts[insn.dst] = InData(insn.imm, code[pc + 1].imm)
    elif insn.opcode == isa.LDDW:
        facts[insn.dst] = MapReference(insn.imm) if insn.src == isa.MAP else None
    elif insn.kind == isa.LDX:
        facts[insn.dst] = None
    elif insn.kind == isa.STX and insn.mode == isa.ATOMIC and insn.imm & isa.FETCH:
        facts[0 if insn.imm == isa.CMPXCHG else insn.src] = None
    elif insn.opcode == isa.JMP | isa.CALL:
        looked_in = facts[1] if insn.is_helper_call and insn.imm == _LOOKUP else None
        facts[:6] = [None] * 6
        facts[0] = FoundIn(looked_in.map) if isinstance(looked_in, MapReference) else None


def _meet(a: Fact, b: Fact) -> Fact:
    if a == b:
        return a
    return _SOMEWHERE_IN_FRAME if InFrame in (type(a), type(b)) else None


def analyse(code: Sequence[isa.Instruction], start: int) -> Flow:
    """The code must have passed `_native.check_code`."""
    blocks = _blocks(code, start)
    entering: dict[int, list[Fact]] = {start: [*[None] * 10, InFrame(0)]}
    facts = {}
    pending, queued = [start], {start}
    while pending:
        leader = heapq.heappop(pending)
        queued.remove(leader)
        state = list(entering[leader])
        for pc in range(leader, blocks[leader]):
            facts[pc] = tuple(state)
            _step(code, pc, state)
        for following in successors(code[pc], pc):
            known = entering.get(following)
            merged = list(map(_meet, known, state)) if known else state
            if merged != known:
                entering[following] = merged
                if following not in queued:
                    queued.add(following)
                    heapq.heappush(pending, following)
    return Flow(blocks, facts)


def _decided(insn: isa.Instruction, facts: Sequence[Fact]) -> bool | None:
    """Whether a conditional jump is taken, if it compares two constants."""
    left, right = facts[insn.dst], facts[insn.src] if insn.uses_src else Constant(insn.imm)
    if not (isinstance(left, Constant) and isinstance(right, Constant)):
        return None
    bits = 64 if insn.kind == isa.JMP else 32
    a, b = left.value % 2**bits, right.value % 2**bits
    if insn.operation in (isa.JSGT, isa.JSGE, isa.JSLT, isa.JSLE):
        a, b = isa.signed(a, bits), isa.signed(b, bits)
    return bool(_TESTS[insn.operation](a, b))


def reachable(code: Sequence[isa.Instruction]) -> set[int]:
    """The instructions that may run, given the jumps that constants decide."""
    facts: dict[int, tuple[Fact, ...]] = {}
    for start in function_starts(code):
        facts |= analyse(code, start).facts
    seen, pending = {0}, [0]
    while pending:
        pc = pending.pop()
        insn, following = code[pc], successors(code[pc], pc)
        if insn.is_local_call:
            following.append(insn.target(pc))
        elif len(following) == 2 and (taken := _decided(insn, facts[pc])) is not None:
            following = [following[0 if taken else 1]]
        pending += (each for each in following if each not in seen)
        seen.update(following)
    return seen
