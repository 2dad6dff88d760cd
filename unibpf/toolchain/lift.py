"""Translates a program to LLVM IR that stays in its box and within its budget.

A function is translated once for each depth at which it can be called. Its frame pointer is then
a constant, and recursion ends without a check.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unibpf import _native
from unibpf.toolchain import flow, frame, isa, loops
from unibpf.toolchain.ir import Value, Writer
from unibpf.toolchain.program import MapDefinition, Program
from unibpf.toolchain.spec import Return

_OUTCOME = "{i64, i64}"  # a value, and the budget that is left
_LONGEST_INLINE_KEY = 64
_LOOKUP_HELPER = "bpf_map_lookup_elem"

# With no section named, LLVM puts a function that always ends in a fault into one of its own.
_ATTRIBUTES = '#0 section ".text"'
# A jump table would need relocating.
_PRELUDE = """
attributes #0 = { nounwind noredzone noimplicitfloat null_pointer_is_valid "no-jump-tables"="true"
                  "no-builtins" "disable-tail-calls"="true" }
attributes #1 = { nounwind willreturn memory(inaccessiblemem: readwrite) }
declare i16 @llvm.bswap.i16(i16)
declare i32 @llvm.bswap.i32(i32)
declare i64 @llvm.bswap.i64(i64)
"""


class Setting(NamedTuple):
    gates: Sequence[int]
    """The ids of the bundle's helpers, in its order."""
    lookups: Mapping[int, str]
    """The inline function for each map type."""
    omit: Sequence[str]


def lift(program: Program, setting: Setting) -> str:
    costs = _native.check_code(program.code)[2]
    arguments = ", ".join(["i64 0"] * 4)
    parts = [
        _PRELUDE,
        *(
            f"declare i32 @{name}(ptr, i32, i32, i32, i32, ptr)"
            for name in setting.lookups.values()
        ),
        *(
            f"declare dso_local void @gate.{gate}() cold noreturn nounwind"
            for gate in (_native.GATE_OUT_OF_BUDGET, _native.GATE_TOO_DEEP)
        ),
        *(
            f"declare dso_local {_OUTCOME} @gate.{_native.GATE_FIRST_HELPER + index}"
            f"({', '.join(['i64'] * 6)}) nounwind"
            for index in range(len(setting.gates))
        ),
        f"define {_OUTCOME} @entry(ptr %box, i64 %context, i32 %table, i64 %budget)",
        f"{_ATTRIBUTES} {{",
        f"%outcome = call {_OUTCOME} @f0.0(ptr %box, i32 %table, i64 %budget, i64 %context, "
        f"{arguments}) alwaysinline",
        f"ret {_OUTCOME} %outcome }}",
    ]
    pending, seen = [(0, 0)], {(0, 0)}
    while pending:
        function = _Function(program, costs, setting, *pending.pop())
        parts.append(function.write())
        pending += sorted(function.callees - seen)
        seen |= function.callees
    return "\n".join(parts)


class _Function(Writer):
    def __init__(
        self,
        program: Program,
        costs: Sequence[int],
        setting: Setting,
        start: int,
        depth: int,
    ) -> None:
        super().__init__()
        self.program, self.costs = program, costs
        self.gates, self.lookups, self.omit = setting
        self.start, self.depth = start, depth
        self.code = program.instructions
        self.flow = flow.analyse(self.code, start)
        self.repeats = loops.repeating_jumps(self.code, self.flow.blocks)
        self.frame_pointer = _native.STACK_TOP - depth * _native.FRAME_SIZE
        self.private = frame.is_private(program, self.flow)
        self.callees: set[tuple[int, int]] = set()
        self._in_box: dict[Value, str] = {}

    def write(self) -> str:
        arguments = ", ".join(f"i64 %a{n}" for n in range(1, 6))
        self.emit(
            f"define internal {_OUTCOME} @f{self.start}.{self.depth}"
            f"(ptr %box, i32 %table, i64 %budget, {arguments}) {_ATTRIBUTES} {{"
        )
        self.emit(f"%frame = alloca [{_native.FRAME_SIZE} x i8], align 8")
        self.emit(f"%key = alloca [{_LONGEST_INLINE_KEY} x i8], align 8")
        first: dict[int | str, Value] = {n: f"%a{n}" if 1 <= n <= 5 else 0 for n in range(10)}
        first[10], first["budget"] = self.frame_pointer, "%budget"
        for register, value in first.items():
            self.emit(f"%r.{register} = alloca i64")
            self.set(register, value)
        self._clear_frame()
        self.end_block(f"br label %b{self.start}")

        for leader, end in self.flow.blocks.items():
            self.emit(f"b{leader}:")
            self._in_box.clear()
            for pc in range(leader, end):
                self._instruction(pc)
            if not (self.code[end - 1].is_jump or self.code[end - 1].is_exit):
                self.end_block(f"br label %b{end}")
        self.emit(f"out_of_budget: call void @gate.{_native.GATE_OUT_OF_BUDGET}() unreachable")
        self.emit(f"too_deep: call void @gate.{_native.GATE_TOO_DEEP}() unreachable }}")
        return "\n".join(self.lines)

    def _clear_frame(self) -> None:
        """Unwritten slots must not show what the guest left on its own stack."""
        known = (fact for facts in self.flow.facts.values() for fact in facts[:10])
        offsets = [fact.offset or 0 for fact in known if isinstance(fact, flow.InFrame)]
        displacements = [
            self.code[pc].offset for pc in self.flow.facts if not self.code[pc].is_jump
        ]
        lowest = max(min([0, *offsets]) + min([0, *displacements]), -_native.FRAME_SIZE)
        for offset in range(lowest // 8 * 8 if self.private else 0, 0, 8):
            self.emit(f"store i64 0, ptr {self._private(offset)}")

    def _instruction(self, pc: int) -> None:
        insn, facts = self.code[pc], self.flow.facts[pc]
        pays = self.costs[pc] and (insn.is_local_call or pc in self.repeats)
        if pays and "budget" not in self.omit:
            self.set("budget", self.combine(isa.SUB, 64, self.get("budget"), self.costs[pc]))
            self.leave_if(self.value(f"icmp slt i64 {self.get('budget')}, 0"), "out_of_budget")
        if insn.kind in (isa.ALU32, isa.ALU64):
            self.arithmetic(insn)
        elif insn.opcode == isa.LDDW:
            self.set(insn.dst, self._wide_load(pc))
        elif insn.kind in (isa.LDX, isa.ST, isa.STX):
            self._access(insn, facts)
        elif insn.is_local_call:
            self._call_function(insn.target(pc))
        elif insn.is_helper_call:
            self._call_helper(insn.imm, facts)
        elif insn.is_exit:
            self.end_block(self._return())
        elif insn.is_jump and insn.operation == isa.JA:
            self.end_block(f"br label %b{insn.target(pc)}")
        elif insn.is_jump:
            condition = self.condition(insn)
            self.end_block(f"br i1 {condition}, label %b{insn.target(pc)}, label %b{pc + 1}")

    def _return(self) -> str:
        half = self.value(f"insertvalue {_OUTCOME} poison, i64 {self.get(0)}, 0")
        whole = self.value(f"insertvalue {_OUTCOME} {half}, i64 {self.get('budget')}, 1")
        return f"ret {_OUTCOME} {whole}"

    def _step(self, pointer: str, offset: Value) -> str:
        return self.value(f"getelementptr i8, ptr {pointer}, i64 {offset}")

    def _private(self, offset: int) -> str:
        return self._step("%frame", _native.FRAME_SIZE + offset)

    def _boxed(self, offset32: Value) -> str:
        """The empty asm keeps each access in the form base + zero-extended offset + constant.
        Without it LLVM walks pointers through loops, and the machine code cannot be checked."""
        if "box" in self.omit:
            return self._step("%box", self.widen(offset32, 32))
        hidden = self.value(f'call i32 asm sideeffect "", "=r,0"(i32 {offset32}) #1')
        return self._step("%box", self.widen(hidden, 32))

    def _address(self, register: int, fact: flow.Fact, displacement: int) -> str:
        if isinstance(fact, flow.InFrame) and fact.offset is not None:
            if self.private:
                return self._private(fact.offset + displacement)
            return self._step("%box", (self.frame_pointer + fact.offset) % 2**32 + displacement)
        value = self.get(register)
        if "box" in self.omit:
            return self._step(self._step("%box", value), displacement)
        if value not in self._in_box:
            self._in_box[value] = self._boxed(self.narrow(value, 32))
        return self._step(self._in_box[value], displacement)

    def _load(self, pointer: str, bits: int) -> str:
        return self.value(f"load i{bits}, ptr {pointer}, align 1")

    def _store(self, pointer: str, bits: int, value: Value) -> None:
        self.emit(f"store i{bits} {value}, ptr {pointer}, align 1")

    def _table_entry(self, index: int) -> str:
        return self.value(f"add i32 %table, {index * _native.TABLE_ENTRY_SIZE}")

    def _wide_load(self, pc: int) -> Value:
        insn = self.code[pc]
        if insn.src == isa.MAP:
            return insn.imm + 1
        if insn.src == isa.MAP_VALUE:
            start = self._load(self._boxed(self._table_entry(insn.imm)), 32)
            return self.widen(self.combine(isa.ADD, 32, start, self.code[pc + 1].imm), 32)
        return isa.signed(isa.wide_immediate(self.code, pc), 64)

    def _access(self, insn: isa.Instruction, facts: Sequence[flow.Fact]) -> None:
        bits, base = 8 * insn.width, insn.src if insn.kind == isa.LDX else insn.dst
        pointer = self._address(base, facts[base], insn.offset)
        if insn.kind == isa.LDX:
            self.set(insn.dst, self.widen(self._load(pointer, bits), bits, insn.mode == isa.MEMSX))
            return
        value = self.narrow(insn.imm if insn.kind == isa.ST else self.get(insn.src), bits)
        if insn.mode == isa.ATOMIC:
            # A box is never entered twice at once, so a plain load and store are atomic.
            old = self._load(pointer, bits)
            if insn.imm == isa.CMPXCHG:
                expected = self.value(f"icmp eq i{bits} {old}, {self.narrow(self.get(0), bits)}")
                value = self.select(expected, bits, value, old)
            elif insn.imm != isa.XCHG:
                value = self.combine(insn.imm & ~isa.FETCH, bits, old, value)
            if insn.imm & isa.FETCH:
                self.set(0 if insn.imm == isa.CMPXCHG else insn.src, self.widen(old, bits))
        self._store(pointer, bits, value)

    def _returned(self, value: Value) -> None:
        self.set(0, value)
        for register in range(1, 6):
            self.set(register, 0)

    def _call(self, function: str, arguments: Sequence[str]) -> None:
        outcome = self.value(f"call {_OUTCOME} @{function}({', '.join(arguments)})")
        self._returned(self.value(f"extractvalue {_OUTCOME} {outcome}, 0"))
        self.set("budget", self.value(f"extractvalue {_OUTCOME} {outcome}, 1"))

    def _call_function(self, start: int) -> None:
        if self.depth + 1 == _native.MAX_FRAMES:
            self.leave_if("true", "too_deep")
            return
        self.callees.add((start, self.depth + 1))
        arguments = [f"i64 {self.get(register)}" for register in ("budget", 1, 2, 3, 4, 5)]
        self._call(f"f{start}.{self.depth + 1}", ["ptr %box", "i32 %table", *arguments])

    def _call_helper(self, number: int, facts: Sequence[flow.Fact]) -> None:
        helper = self.program.helpers[number]
        if helper.name == _LOOKUP_HELPER and isinstance(facts[1], flow.MapReference):
            definition = self.program.maps[facts[1].map]
            if definition.type in self.lookups and 0 < definition.key.size <= _LONGEST_INLINE_KEY:
                self._lookup(facts[1].map, definition, facts[2])
                return

        loans = list(frame.loans(self.program, helper, facts)) if self.private else []
        for loan in loans:
            self._copy(loan, to_box=True)
        count = 5 if "formats" in helper.traits else len(helper.arguments)
        arguments = [f"i64 {self.get(n) if n <= count else 0}" for n in range(1, 6)]
        gate = _native.GATE_FIRST_HELPER + self.gates.index(number)
        self._call(f"gate.{gate}", [*arguments, f"i64 {self.get('budget')}"])
        for loan in loans:
            if loan.written:
                self._copy(loan, to_box=False)
        if helper.returns == Return.INTEGER_OR_NO_RETURN:
            label = f"stay{len(self.lines)}"
            self.leave_if(self.value(f"icmp ne i64 {self.get(0)}, 0"), label)
            self.emit(self._return())
            self.emit(f"{label}:")

    def _copy(self, loan: frame.Loan, to_box: bool) -> None:
        for offset, bits in _pieces(loan.start or 0, loan.end):
            ends = self._private(offset), self._step("%box", self.frame_pointer + offset)
            self._store(ends[to_box], bits, self._load(ends[not to_box], bits))

    def _lookup(self, index: int, definition: MapDefinition, key: flow.Fact) -> None:
        size = definition.key.size
        self._store(self._step("%key", (size - 1) // 8 * 8), 64, 0)
        for offset, bits in _pieces(0, size):
            piece = self._load(self._address(2, key, offset), bits)
            self._store(self._step("%key", offset), bits, piece)
        shape = (size, definition.value.size, definition.max_entries)
        found = self.value(
            f"call i32 @{self.lookups[definition.type]}(ptr %box, i32 {self._table_entry(index)}, "
            f"{', '.join(f'i32 {isa.signed(number, 32)}' for number in shape)}, ptr %key)"
        )
        self._returned(self.widen(found, 32))


def _pieces(start: int, end: int) -> list[tuple[int, int]]:
    """Covers a range of bytes with the fewest loads: each one's offset, and its width in bits."""
    pieces = []
    while start < end:
        size = next(size for size in (8, 4, 2, 1) if start + size <= end)
        pieces.append((start, 8 * size))
        start += size
    return pieces
