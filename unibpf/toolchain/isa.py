"""BPF instructions (RFC 9669): their encoding and their usual text."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence
from typing import NamedTuple

LD, LDX, ST, STX, ALU32, JMP, JMP32, ALU64 = range(8)
ADD, SUB, MUL, DIV, OR, AND, LSH, RSH, NEG, MOD, XOR, MOV, ARSH, END = range(0, 0xE0, 0x10)
JA, JEQ, JGT, JGE, JSET, JNE, JSGT, JSGE, CALL, EXIT, JLT, JLE, JSLT, JSLE = range(0, 0xE0, 0x10)
MEM, MEMSX, ATOMIC = 0x60, 0x80, 0xC0
FETCH, XCHG, CMPXCHG = 0x01, 0xE1, 0xF1
LDDW = 0x18
# The source field of a 64-bit load, and of a call.
MAP, MAP_VALUE = 5, 6
LOCAL = 1
FRAME_POINTER = 10

_FORMAT = struct.Struct("<BBhi")
SIZE = _FORMAT.size


class Instruction(NamedTuple):
    opcode: int
    dst: int = 0
    src: int = 0
    offset: int = 0
    imm: int = 0

    @property
    def kind(self) -> int:
        return self.opcode & 7

    @property
    def operation(self) -> int:
        return self.opcode & 0xF0

    @property
    def mode(self) -> int:
        return self.opcode & 0xE0

    @property
    def uses_src(self) -> bool:
        return bool(self.opcode & 8)

    @property
    def width(self) -> int:
        """Of a memory access, in bytes."""
        return (4, 2, 1, 8)[self.opcode >> 3 & 3]

    @property
    def is_jump(self) -> bool:
        return self.opcode & 7 in (JMP, JMP32) and self.opcode & 0xF0 not in (CALL, EXIT)

    @property
    def is_exit(self) -> bool:
        return self.opcode == JMP | EXIT

    @property
    def is_local_call(self) -> bool:
        return self.opcode == JMP | CALL and self.src == LOCAL

    @property
    def is_helper_call(self) -> bool:
        return self.opcode == JMP | CALL and self.src == 0

    def target(self, pc: int) -> int:
        """Of a jump or a local call that stands at `pc`."""
        return pc + 1 + (self.imm if self.opcode in (JMP32 | JA, JMP | CALL) else self.offset)


def decode(code: bytes) -> list[Instruction]:
    return [Instruction(o, r & 15, r >> 4, off, i) for o, r, off, i in _FORMAT.iter_unpack(code)]


def encode(code: Iterable[Instruction]) -> bytes:
    return b"".join(_FORMAT.pack(o, dst | src << 4, off, i) for o, dst, src, off, i in code)


def signed(value: int, bits: int) -> int:
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def wide_immediate(code: Sequence[Instruction], pc: int) -> int:
    return code[pc].imm & 0xFFFFFFFF | (code[pc + 1].imm & 0xFFFFFFFF) << 32


_ARITHMETIC = dict(enumerate(["+", "-", "*", "/", "|", "&", "<<", ">>", ".", "%", "^"])) | {
    MOV >> 4: "",
    ARSH >> 4: "s>>",
}
_CONDITIONS = dict(
    enumerate([".", "==", ">", ">=", "&", "!=", "s>", "s>=", ".", ".", "<", "<=", "s<", "s<="])
)


def _arithmetic(insn: Instruction) -> str:
    dst, src = (f"{'r' if insn.kind == ALU64 else 'w'}{n}" for n in (insn.dst, insn.src))
    if insn.operation == NEG:
        return f"{dst} = -{dst}"
    if insn.operation == END:
        name = "bswap" if insn.kind == ALU64 else "be" if insn.uses_src else "le"
        return f"r{insn.dst} = {name}{insn.imm} r{insn.dst}"
    if insn.operation == MOV and insn.offset:
        return f"{dst} = (s{insn.offset}){src}"
    operator = "s" * bool(insn.offset) + _ARITHMETIC.get(insn.operation >> 4, "?")
    return f"{dst} {operator}= {src if insn.uses_src else insn.imm}"


def _control(insn: Instruction, pc: int, helpers: dict[int, str]) -> str:
    if insn.operation == EXIT:
        return "exit"
    if insn.operation == CALL and insn.uses_src:
        return f"callx r{insn.dst or insn.imm}"
    if insn.is_helper_call:
        return f"call {helpers.get(insn.imm, f'helper {insn.imm}')}"
    if insn.operation in (CALL, JA):
        return f"{'goto' if insn.operation == JA else 'call'} {insn.target(pc)}"
    letter = "r" if insn.kind == JMP else "w"
    right = f"{letter}{insn.src}" if insn.uses_src else insn.imm
    condition = _CONDITIONS.get(insn.operation >> 4, "?")
    return f"if {letter}{insn.dst} {condition} {right} goto {insn.target(pc)}"


def _access(insn: Instruction) -> str:
    base = insn.src if insn.kind == LDX else insn.dst
    kind = f"{'s' if insn.mode == MEMSX else 'u'}{8 * insn.width}"
    place = f"*({kind} *)(r{base} {'-' if insn.offset < 0 else '+'} {abs(insn.offset)})"
    if insn.kind == LDX:
        return f"r{insn.dst} = {place}"
    if insn.mode != ATOMIC:
        return f"{place} = {insn.imm if insn.kind == ST else f'r{insn.src}'}"
    if insn.imm in (XCHG, CMPXCHG):
        form = "r{1} = xchg({0}, r{1})" if insn.imm == XCHG else "r0 = cmpxchg({0}, r0, r{1})"
        return form.format(place[1:], insn.src)
    change = f"lock {place} {_ARITHMETIC.get(insn.imm >> 4, '?')}= r{insn.src}"
    return f"r{insn.src} = fetch({change})" if insn.imm & FETCH else change


def text(code: Sequence[Instruction], pc: int, maps: Sequence[str], helpers: dict[int, str]) -> str:
    """One instruction in the style of LLVM's assembler, with jumps to absolute indexes."""
    insn = code[pc]
    if insn.kind in (ALU32, ALU64):
        return _arithmetic(insn)
    if insn.kind in (JMP, JMP32):
        return _control(insn, pc, helpers)
    if insn.kind != LD:
        return _access(insn)
    if insn.opcode != LDDW or pc + 1 == len(code):
        return f"opcode {insn.opcode:#04x}"
    if insn.src in (MAP, MAP_VALUE) and 0 <= insn.imm < len(maps):
        inside = f" + {code[pc + 1].imm}" if insn.src == MAP_VALUE else ""
        return f"r{insn.dst} = &{maps[insn.imm]}{inside}"
    return f"r{insn.dst} = {wide_immediate(code, pc):#x} ll"
