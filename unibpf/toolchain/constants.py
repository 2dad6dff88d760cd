"""Puts constants where the verifier sees them: the settings, and the divisors of remainders."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from unibpf.toolchain import flow, isa
from unibpf.toolchain.program import Program

_COPY, _SUBTRACT = isa.MOV | 8, isa.SUB | 8  # each with a register as its source
_TRUNCATE = [isa.Instruction(isa.ALU64 | shift, imm=32) for shift in (isa.LSH, isa.RSH)]


def constant_loaded(
    program: Program, insn: isa.Instruction, facts: Sequence[flow.Fact]
) -> int | None:
    """What the instruction loads, if that is a known place of read-only data."""
    base = facts[insn.src] if insn.kind == isa.LDX else None
    if not isinstance(base, flow.InData) or not program.maps[base.map].read_only:
        return None
    data = memoryview(program.maps[base.map].entries)[4:]  # past the key
    offset = base.offset + insn.offset
    if not 0 <= offset <= len(data) - insn.width:
        return None
    extends = insn.mode == isa.MEMSX or insn.width == 8
    return int.from_bytes(data[offset : offset + insn.width], "little", signed=extends)


def fold_constants(program: Program) -> Program:
    """Turns loads from read-only data into constants, where one instruction can hold them."""
    if not any(each.is_data and each.read_only for each in program.maps):
        return program
    code = list(program.instructions)
    for start in flow.function_starts(code):
        for pc, facts in flow.analyse(program.instructions, start).facts.items():
            insn = code[pc]
            if (value := constant_loaded(program, insn, facts)) is None:
                continue
            if value == isa.signed(value, 32):
                code[pc] = isa.Instruction(isa.ALU64 | isa.MOV, insn.dst, imm=value)
            elif insn.width < 8:
                code[pc] = isa.Instruction(isa.ALU32 | isa.MOV, insn.dst, imm=isa.signed(value, 32))
    return replace(program, code=isa.encode(code))


class _Step(NamedTuple):
    """A register's value, as the result of `insn`, which has a constant operand, on `operand`."""

    insn: isa.Instruction
    operand: object


def restore_remainders(program: Program) -> Program:
    """Where clang needs `x / 10` too, it computes `x % 10` as `x - x / 10 * 10`, whose range the
    verifier loses. The subtraction becomes a remainder again, which has the same value."""
    code = list(program.instructions)
    if not any(insn.kind in (isa.ALU32, isa.ALU64) and insn.operation == isa.DIV for insn in code):
        return program
    for start in flow.function_starts(code):
        for leader, end in flow.analyse(code, start).blocks.items():
            for kind in (isa.ALU32, isa.ALU64):
                code[leader:end] = _with_remainders(code[leader:end], kind)
    return replace(program, code=isa.encode(code))


def _with_remainders(block: list[isa.Instruction], kind: int) -> Iterator[isa.Instruction]:
    """In the width of `kind`, two registers are equal if they hold the same object."""
    values = [object() for _ in range(11)]
    for index, insn in enumerate(block):
        dst, src = values[insn.dst], values[insn.src]
        remainder = None
        if insn.opcode == kind | _SUBTRACT:
            after = [
                each._replace(dst=0)
                for each in block[index + 1 : index + 3]
                if each.dst == insn.dst
            ]
            remainder = _remainder(dst, src, truncated=after == _TRUNCATE)
        yield remainder._replace(dst=insn.dst) if remainder else insn

        if insn.kind == isa.JMP or (insn.kind == isa.STX and insn.mode == isa.ATOMIC):
            values = [object() for _ in values]
        elif insn.opcode in (kind | _COPY, isa.ALU64 | _COPY) and not insn.offset:
            values[insn.dst] = src
        elif insn.kind == kind and not insn.uses_src:
            values[insn.dst] = _Step(insn._replace(dst=0), dst)
        elif insn.kind not in (isa.ST, isa.STX):
            values[insn.dst] = object()


def _remainder(left: object, right: object, truncated: bool) -> isa.Instruction | None:
    """The instruction that gives `left - right` from `left`, or its lower half if `truncated`."""
    steps: list[isa.Instruction] = []
    while right is not left and isinstance(right, _Step) and len(steps) < 4:
        steps.insert(0, right.insn)
        right = right.operand
    if right is not left or len(steps) < 2:
        return None
    *before, divide, multiply = steps
    if (divide.operation, multiply.operation) != (isa.DIV, isa.MUL):
        return None
    if not 0 < divide.imm == multiply.imm:
        return None
    if not before:
        return divide._replace(opcode=divide.kind | isa.MOD)
    # Before -mcpu=v3, 32 bits are divided on a truncated copy.
    if truncated and before == _TRUNCATE:
        return isa.Instruction(isa.ALU32 | isa.MOD, imm=divide.imm)
    return None
