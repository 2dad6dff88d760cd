"""Turns loads from read-only data into constants, so that the verifier knows the settings."""

from dataclasses import replace

from unibpf.toolchain import flow, isa
from unibpf.toolchain.program import Program


def fold_constants(program: Program) -> Program:
    if not any(each.is_data and each.read_only for each in program.maps):
        return program
    code = list(program.instructions)
    for start in flow.function_starts(code):
        for pc, facts in flow.analyse(program.instructions, start).facts.items():
            insn = code[pc]
            base = facts[insn.src] if insn.kind == isa.LDX else None
            if not isinstance(base, flow.InData) or not program.maps[base.map].read_only:
                continue
            data = memoryview(program.maps[base.map].entries)[4:]  # past the key
            offset = base.offset + insn.offset
            if not 0 <= offset <= len(data) - insn.width:
                continue
            extends = insn.mode == isa.MEMSX or insn.width == 8
            value = int.from_bytes(data[offset : offset + insn.width], "little", signed=extends)
            if value == isa.signed(value, 32):
                code[pc] = isa.Instruction(isa.ALU64 | isa.MOV, insn.dst, imm=value)
            elif not extends:
                code[pc] = isa.Instruction(isa.ALU32 | isa.MOV, insn.dst, imm=isa.signed(value, 32))
    return replace(program, code=isa.encode(code))
