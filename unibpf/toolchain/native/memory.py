"""The IR for a program's memory: its frame, its table of maps, and its loads and stores."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from unibpf import _native
from unibpf.toolchain import flow, frame, isa
from unibpf.toolchain.constants import constant_loaded
from unibpf.toolchain.native.ir import Value, Writer
from unibpf.toolchain.program import Program


def _pieces(size: int, *starts: int) -> Iterator[tuple[int, int]]:
    """Covers so many bytes with the fewest loads: each one's offset, and its width in bits.

    From none of the starts does a piece lie across two words, or LLVM could not keep each word of
    a frame in a register.
    """
    at = 0
    while at < size:
        room = min(size - at, *(8 - (start + at) % 8 for start in starts))
        width = 1 << room.bit_length() - 1
        yield at, 8 * width
        at += width


class Memory(Writer):
    def __init__(self, program: Program, analysis: flow.Flow, depth: int) -> None:
        super().__init__()
        self.program, self.code, self.flow = program, program.instructions, analysis
        self.frame_pointer = _native.STACK_TOP - depth * _native.FRAME_SIZE
        self.private = frame.is_private(program, analysis)

    def make_frame(self) -> None:
        """Unwritten slots must not show what the guest left on its own stack."""
        self.emit(f"%frame = alloca [{_native.FRAME_SIZE} x i8], align 8")
        known = (fact for facts in self.flow.facts.values() for fact in facts[:10])
        offsets = [fact.offset or 0 for fact in known if isinstance(fact, flow.InFrame)]
        displacements = [
            self.code[pc].offset for pc in self.flow.facts if not self.code[pc].is_jump
        ]
        lowest = max(min([0, *offsets]) + min([0, *displacements]), -_native.FRAME_SIZE)
        for offset in range(lowest // 8 * 8 if self.private else 0, 0, 8):
            self.store(self._private(offset), 64, 0)

    def step(self, pointer: str, offset: Value) -> str:
        return self.value(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def _private(self, offset: int) -> str:
        return self.step("%frame", _native.FRAME_SIZE + offset)

    def address(self, register: int, fact: flow.Fact, displacement: int = 0) -> str:
        if self.private and isinstance(fact, flow.InFrame) and fact.offset is not None:
            return self._private(fact.offset + displacement)
        return self.step(self.step("%box", self.get(register)), displacement)

    def load(self, pointer: str, bits: int) -> str:
        return self.value(f"load i{bits}, ptr {pointer}, align 1")

    def store(self, pointer: str, bits: int, value: Value) -> None:
        self.emit(f"store i{bits} {value}, ptr {pointer}, align 1")

    def _copy(self, to: str, source: str, size: int, *starts: int) -> None:
        for offset, bits in _pieces(size, *starts):
            self.store(self.step(to, offset), bits, self.load(self.step(source, offset), bits))

    def lend(self, loan: frame.Loan, to_box: bool) -> None:
        start = loan.start or 0
        ends = self._private(start), self.step("%box", self.frame_pointer + start)
        self._copy(ends[to_box], ends[not to_box], loan.end - start, start)

    def exchange(self, buffer: str, register: int, fact: flow.Fact, size: int, fill: bool) -> None:
        """Copies between a buffer and what a register points to."""
        start = fact.offset or 0 if isinstance(fact, flow.InFrame) else 0
        ends = self.address(register, fact), buffer
        self._copy(ends[fill], ends[not fill], size, 0, start)

    def from_table(self, reference: Value, field: int, bits: int) -> str:
        """A field of the entry of the map with this reference."""
        size = _native.TABLE_ENTRY_SIZE
        entry = self.combine(isa.MUL, 64, reference, size)
        pointer = self.step(
            self.step("%box", self.combine(isa.ADD, 64, "%table", entry)), field - size
        )
        # A reference that varies may be a corrupt one, which leads to memory that can change.
        constant = ", !invariant.load !{}" if isinstance(reference, int) else ""
        return self.value(f"load i{bits}, ptr {pointer}, align 1{constant}")

    def wide_load(self, pc: int) -> Value:
        insn = self.code[pc]
        if insn.src == isa.MAP:
            return insn.imm + 1
        if insn.src == isa.MAP_VALUE:
            start = self.from_table(insn.imm + 1, _native.TABLE_OFFSET, 32)
            return self.widen(self.combine(isa.ADD, 32, start, self.code[pc + 1].imm), 32)
        return isa.signed(isa.wide_immediate(self.code, pc), 64)

    def access(self, insn: isa.Instruction, facts: Sequence[flow.Fact]) -> None:
        if (constant := constant_loaded(self.program, insn, facts)) is not None:
            self.set(insn.dst, constant)
            return
        bits, base = 8 * insn.width, insn.src if insn.kind == isa.LDX else insn.dst
        pointer = self.address(base, facts[base], insn.offset)
        if insn.kind == isa.LDX:
            self.set(insn.dst, self.widen(self.load(pointer, bits), bits, insn.mode == isa.MEMSX))
            return
        value = self.narrow(insn.imm if insn.kind == isa.ST else self.get(insn.src), bits)
        if insn.mode == isa.ATOMIC:
            # A box is never entered twice at once, so a plain load and store are atomic.
            old = self.load(pointer, bits)
            if insn.imm == isa.CMPXCHG:
                expected = self.value(f"icmp eq i{bits} {old}, {self.narrow(self.get(0), bits)}")
                value = self.select(expected, bits, value, old)
            elif insn.imm != isa.XCHG:
                value = self.combine(insn.imm & ~isa.FETCH, bits, old, value)
            if insn.imm & isa.FETCH:
                self.set(0 if insn.imm == isa.CMPXCHG else insn.src, self.widen(old, bits))
        self.store(pointer, bits, value)
