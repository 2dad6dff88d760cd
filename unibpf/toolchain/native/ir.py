"""Writes the LLVM IR of one function, with BPF's registers and BPF's arithmetic."""

from __future__ import annotations

from unibpf.toolchain import isa

Value = str | int

_PLAIN = {
    isa.ADD: "add",
    isa.SUB: "sub",
    isa.MUL: "mul",
    isa.OR: "or",
    isa.AND: "and",
    isa.XOR: "xor",
}
_SHIFTS = {isa.LSH: "shl", isa.RSH: "lshr", isa.ARSH: "ashr"}
_COMPARISONS = {
    isa.JEQ: "eq",
    isa.JNE: "ne",
    isa.JGT: "ugt",
    isa.JGE: "uge",
    isa.JLT: "ult",
    isa.JLE: "ule",
    isa.JSGT: "sgt",
    isa.JSGE: "sge",
    isa.JSLT: "slt",
    isa.JSLE: "sle",
}


class Writer:
    """A register lives in a stack slot between blocks, which LLVM removes, and by name in one."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._current: dict[str, Value] = {}
        self._changed: set[str] = set()

    def emit(self, line: str) -> None:
        self.lines.append(line)

    def value(self, expression: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {expression}")
        return name

    def get(self, register: int | str) -> Value:
        slot = f"%r.{register}"
        if slot not in self._current:
            self._current[slot] = self.value(f"load i64, ptr {slot}")
        return self._current[slot]

    def set(self, register: int | str, value: Value) -> None:
        self._current[f"%r.{register}"] = value
        self._changed.add(f"%r.{register}")

    def end_block(self, terminator: str) -> None:
        for slot in sorted(self._changed):
            self.emit(f"store i64 {self._current[slot]}, ptr {slot}")
        self.emit(terminator)
        self._current.clear()
        self._changed.clear()

    def leave_if(self, condition: str, label: str) -> None:
        """The block that is left for must not read registers."""
        rest = f"rest{len(self.lines)}"
        self.emit(f"br i1 {condition}, label %{label}, label %{rest}")
        self.emit(f"{rest}:")

    def pay(self, cost: Value) -> None:
        self.set("spent", self.combine(isa.ADD, 64, self.get("spent"), cost))

    def narrow(self, value: Value, bits: int) -> Value:
        return value if bits == 64 else self.value(f"trunc i64 {value} to i{bits}")

    def widen(self, value: Value, bits: int, signed: bool = False) -> Value:
        cast = "sext" if signed else "zext"
        return value if bits == 64 else self.value(f"{cast} i{bits} {value} to i64")

    def _operands(self, insn: isa.Instruction, bits: int) -> tuple[Value, Value]:
        right = self.narrow(self.get(insn.src), bits) if insn.uses_src else insn.imm
        return self.narrow(self.get(insn.dst), bits), right

    def combine(self, operation: int, bits: int, left: Value, right: Value) -> str:
        return self.value(f"{_PLAIN[operation]} i{bits} {left}, {right}")

    def arithmetic(self, insn: isa.Instruction) -> None:
        bits, operation = 64 if insn.kind == isa.ALU64 else 32, insn.operation
        result: Value
        if operation == isa.END:
            bits, result = insn.imm, self.narrow(self.get(insn.dst), insn.imm)
            if insn.uses_src or insn.kind == isa.ALU64:
                result = self.value(f"call i{bits} @llvm.bswap.i{bits}(i{bits} {result})")
        elif operation == isa.MOV and insn.offset:
            extended = self.widen(self.narrow(self.get(insn.src), insn.offset), insn.offset, True)
            result = self.narrow(extended, bits)
        else:
            left, right = self._operands(insn, bits)
            if operation == isa.MOV:
                result = right
            elif operation == isa.NEG:
                result = self.combine(isa.SUB, bits, 0, left)
            elif operation in _SHIFTS:
                count = self.combine(isa.AND, bits, right, bits - 1)
                result = self.value(f"{_SHIFTS[operation]} i{bits} {left}, {count}")
            elif operation in (isa.DIV, isa.MOD):
                result = self._divide(insn, bits, left, right)
            else:
                result = self.combine(operation, bits, left, right)
        self.set(insn.dst, self.widen(result, bits))

    def select(self, condition: str, bits: int, yes: Value, no: Value) -> str:
        return self.value(f"select i1 {condition}, i{bits} {yes}, i{bits} {no}")

    def _divide(self, insn: isa.Instruction, bits: int, left: Value, right: Value) -> str:
        """BPF defines division by 0, and of the lowest number by -1. LLVM and the CPU do not."""
        signed, remainder = bool(insn.offset), insn.operation == isa.MOD
        by_zero = self.value(f"icmp eq i{bits} {right}, 0")
        by_minus_one = self.value(f"icmp eq i{bits} {right}, -1") if signed else "false"
        safe = self.select(self.value(f"or i1 {by_zero}, {by_minus_one}"), bits, 1, right)
        name = ("s" if signed else "u") + ("rem" if remainder else "div")
        result = self.value(f"{name} i{bits} {left}, {safe}")
        if not remainder:
            result = self.select(by_minus_one, bits, self.combine(isa.SUB, bits, 0, left), result)
        return self.select(by_zero, bits, left if remainder else 0, result)

    def condition(self, insn: isa.Instruction) -> str:
        bits = 64 if insn.kind == isa.JMP else 32
        left, right = self._operands(insn, bits)
        if insn.operation == isa.JSET:
            return self.value(f"icmp ne i{bits} {self.combine(isa.AND, bits, left, right)}, 0")
        return self.value(f"icmp {_COMPARISONS[insn.operation]} i{bits} {left}, {right}")
