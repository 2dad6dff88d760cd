"""Translates one function to LLVM IR that stays within its budget.

A function is translated once for each depth at which it can be called. Its frame pointer is then
a constant, and recursion ends without a check.

Work is counted up from 0, so that in most programs LLVM knows the count.

A loop pays for each round. It also checks the budget there, unless LLVM finds that it has few
rounds. To ask, the loop counts them, and calls a function `@long.NAME` if they are many. Code that
still has such a call after optimising is translated again, with those loops checked.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from unibpf import _native
from unibpf.toolchain import flow, frame, isa
from unibpf.toolchain.native import loops
from unibpf.toolchain.native.entry import ATTRIBUTES, OUTCOME
from unibpf.toolchain.native.inline import Inliner
from unibpf.toolchain.native.ir import Value
from unibpf.toolchain.native.memory import Memory
from unibpf.toolchain.program import Program
from unibpf.toolchain.spec import Return

_NO_SUCH_ENTRY = -2
_UNCHECKED = 1 << 16  # the most instructions that a short loop takes


class Unit(NamedTuple):
    """What the functions of one program share."""

    programs: Sequence[Program]
    number: int
    costs: Sequence[int]
    gates: Sequence[int]
    inlinable: Collection[str]
    metered: bool
    may_be_short: Callable[[str], bool]


class Function(Memory):
    prefix = "run"
    inliner_type = Inliner
    out_of_budget = f"call void @gate.{_native.GATE_OUT_OF_BUDGET}() unreachable"
    too_deep = f"call void @gate.{_native.GATE_TOO_DEEP}() unreachable"

    def __init__(self, unit: Unit, analysis: flow.Flow, start: int, depth: int) -> None:
        super().__init__(unit.programs[unit.number], analysis, depth)
        self.unit, self.start, self.depth = unit, start, depth
        found = loops.find(self.code, analysis.blocks) if unit.metered else []
        self.loops_of: dict[int, list[loops.Loop]] = {block: [] for block in analysis.blocks}
        for loop in found:
            for block in loop.blocks:
                self.loops_of[block].append(loop)
        self.headed = {loop.header: loop for loop in found if loop.header is not None}
        self.short = {
            header: loop
            for header, loop in self.headed.items()
            if unit.may_be_short(self._name(header, depth))
        }
        self.inliner = self.inliner_type(self, unit.inlinable)
        calls = (pc for pc in analysis.facts if self.code[pc].is_local_call)
        deeper = depth + 1 < _native.MAX_FRAMES
        self.callees = [(self.code[pc].target(pc), depth + 1) for pc in calls if deeper]

    def _name(self, start: int, depth: int) -> str:
        return f"{self.prefix}{self.unit.number}.{start}.{depth}"

    def write(self, expand: bool) -> str:
        arguments = [f"i64 %a{n}" for n in range(1, 6)]
        arguments += [] if self.depth else ["ptr %next", "ptr %calls"]
        self.emit(
            f"define internal {OUTCOME} @{self._name(self.start, self.depth)}"
            f"(ptr %box, i64 %table, i64 %budget, i64 %spent, {', '.join(arguments)}) "
            f"{'alwaysinline' * expand} {ATTRIBUTES} {{"
        )
        self.inliner.make_buffers()
        first: dict[int | str, Value] = {n: f"%a{n}" if 1 <= n <= 5 else 0 for n in range(10)}
        first[10], first["spent"] = self.frame_pointer, "%spent"
        first |= {f"rounds{header}": 0 for header in self.short}
        for register, value in first.items():
            self.emit(f"%r.{register} = alloca i64")
            self.set(register, value)
        self.make_frame()
        self.end_block(f"br {self._label(-1, self.start)}")

        for leader, end in self.flow.blocks.items():
            self._begin_block(leader)
            for pc in range(leader, end):
                self._pay_for(leader, pc, expand)
                self._instruction(leader, pc)
            if not (self.code[end - 1].is_jump or self.code[end - 1].is_exit):
                self.end_block(f"br {self._label(leader, end)}")
        for header in self.short:
            self.inliner.declarations.add(f"declare void @long.{self._name(header, self.depth)}()")
            self.emit(
                f"long{header}: call void @long.{self._name(header, self.depth)}() unreachable"
            )
        self.emit(f"out_of_budget: {self.out_of_budget} too_deep: {self.too_deep} }}")
        return "\n".join(self.lines)

    def _label(self, source: int, target: int) -> str:
        enters = target in self.short and source not in self.short[target].blocks
        return f"label %{'enter' if enters else 'b'}{target}"

    def _check_budget(self) -> None:
        self.leave_if(self.value(f"icmp sgt i64 {self.get('spent')}, %budget"), "out_of_budget")

    def _begin_block(self, leader: int) -> None:
        rounds = f"rounds{leader}"
        if leader in self.short:
            self.emit(f"enter{leader}:")
            self._check_budget()
            self.set(rounds, 0)
            self.end_block(f"br label %b{leader}")
        self.emit(f"b{leader}:")
        if not (loop := self.headed.get(leader)):
            return
        sizes = {block: self.flow.blocks[block] - block for block in loop.blocks}
        # The same for every round, so that LLVM can add it up after a short loop.
        self.pay(sum(size for block, size in sizes.items() if self._payer(block) is loop))
        if leader in self.short:
            most = _UNCHECKED // sum(sizes.values())
            self.leave_if(self.value(f"icmp eq i64 {self.get(rounds)}, {most}"), f"long{leader}")
            self.set(rounds, self.combine(isa.ADD, 64, self.get(rounds), 1))
        else:
            self._check_budget()

    def _payer(self, block: int) -> loops.Loop:
        return [loop for loop in self.loops_of[block] if loop.header is not None][-1]

    def _pay_for(self, leader: int, pc: int, expand: bool) -> None:
        """A call, and a jump backwards in a loop that has no header to pay at."""
        insn, cost, inside = self.code[pc], self.unit.costs[pc], self.loops_of[leader]
        if cost and insn.is_local_call and self.unit.metered:
            self.pay(cost)
            if inside or not expand:  # expanded calls are few, so only a loop makes them many
                self._check_budget()
        elif cost and inside and inside[-1].header is None and insn.target(pc) in inside[-1].blocks:
            self.pay(cost)
            self._check_budget()

    def _instruction(self, leader: int, pc: int) -> None:
        insn, facts = self.code[pc], self.flow.facts[pc]
        if insn.kind in (isa.ALU32, isa.ALU64):
            self.arithmetic(insn)
        elif insn.opcode == isa.LDDW:
            self.set(insn.dst, self.wide_load(pc))
        elif insn.kind in (isa.LDX, isa.ST, isa.STX):
            self.access(insn, facts)
        elif insn.is_local_call:
            self._call_function(insn.target(pc))
        elif insn.is_helper_call:
            self._call_helper(insn.imm, facts)
        elif insn.is_exit:
            self.end_block(self._return())
        elif insn.is_jump and insn.operation == isa.JA:
            self.end_block(f"br {self._label(leader, insn.target(pc))}")
        elif insn.is_jump:
            ways = (self._label(leader, target) for target in flow.successors(insn, pc))
            self.end_block(f"br i1 {self.condition(insn)}, {', '.join(ways)}")

    def _return(self) -> str:
        half = self.value(f"insertvalue {OUTCOME} poison, i64 {self.get(0)}, 0")
        whole = self.value(f"insertvalue {OUTCOME} {half}, i64 {self.get('spent')}, 1")
        return f"ret {OUTCOME} {whole}"

    def returned(self, value: Value) -> None:
        self.set(0, value)
        for register in range(1, 6):
            self.set(register, 0)

    def _call(self, function: str, arguments: Sequence[str]) -> str:
        """Returns the second half of its outcome."""
        outcome = self.value(f"call {OUTCOME} @{function}({', '.join(arguments)})")
        self.returned(self.value(f"extractvalue {OUTCOME} {outcome}, 0"))
        return self.value(f"extractvalue {OUTCOME} {outcome}, 1")

    def _call_function(self, start: int) -> None:
        if self.depth + 1 == _native.MAX_FRAMES:
            self.leave_if("true", "too_deep")
            return
        arguments = [f"i64 {self.get(register)}" for register in ("spent", 1, 2, 3, 4, 5)]
        arguments = ["ptr %box", "i64 %table", "i64 %budget", *arguments]
        self.set("spent", self._call(self._name(start, self.depth + 1), arguments))

    def _call_helper(self, number: int, facts: Sequence[flow.Fact]) -> None:
        helper = self.program.helpers[number]
        if helper.returns == Return.INTEGER_OR_NO_RETURN:
            self._tail_call()
        elif result := self.inliner.call(helper, facts):
            self.returned(result)
        else:
            self.call_gate(number, facts)

    def call_gate(self, number: int, facts: Sequence[flow.Fact]) -> None:
        gate = _native.GATE_FIRST_HELPER + self.unit.gates.index(number)
        helper = self.program.helpers[number]
        types = ", ".join(["i64"] * 6)
        self.inliner.declarations.add(f"declare dso_local {OUTCOME} @gate.{gate}({types}) nounwind")
        loans = list(frame.loans(self.program, helper, facts)) if self.private else []
        for loan in loans:
            self.lend(loan, to_box=True)
        count = 5 if "formats" in helper.traits else len(helper.arguments)
        arguments = [f"i64 {self.get(n) if n <= count else 0}" for n in range(1, 6)]
        left = self.combine(isa.SUB, 64, "%budget", self.get("spent"))
        left = self._call(f"gate.{gate}", [*arguments, f"i64 {left}"])
        self.set("spent", self.combine(isa.SUB, 64, "%budget", left))
        for loan in loans:
            if loan.written:
                self.lend(loan, to_box=False)

    def _tail_call(self) -> None:
        if not self.depth:
            programs, label = self.unit.programs, f"stay{len(self.lines)}"
            index = self.combine(isa.SUB, 64, self.inliner.tail_call_target(), 1)
            calls = self.load("%calls", 64)
            self.get("spent")  # now, so that both ways on can use it
            self.leave_if(self.value(f"icmp uge i64 {index}, {len(programs)}"), label)
            self.leave_if(self.value(f"icmp uge i64 {calls}, {_native.MAX_TAIL_CALLS}"), label)
            self.store("%calls", 64, self.combine(isa.ADD, 64, calls, 1))
            self.store("%next", 64, index)
            self.set(0, 0)
            self.emit(self._return())
            self.emit(f"{label}:")
        self.returned(_NO_SUCH_ENTRY)
