"""Translates a bundle's programs to LLVM IR that stays within its budget.

A function is translated once for each depth at which it can be called. Its frame pointer is then
a constant, and recursion ends without a check.

A loop pays for each round. It also checks the budget there, unless LLVM finds that it has few
rounds. To ask, the loop counts them, and calls a function `@long.NAME` if they are many. Code that
still has such a call after optimising is translated again, with those loops checked.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

from unibpf import _native
from unibpf.toolchain import flow, frame, isa
from unibpf.toolchain.bundle import helper_order
from unibpf.toolchain.native import loops
from unibpf.toolchain.native.inline import Inliner
from unibpf.toolchain.native.ir import Value
from unibpf.toolchain.native.memory import Memory
from unibpf.toolchain.program import Program
from unibpf.toolchain.spec import Helper, Return

_OUTCOME = "{i64, i64}"  # a value, and the budget that is left
_NO_SUCH_ENTRY = -2
# Calls are all expanded if that adds no more instructions than this, and so many helpers inlined.
_GROWTH, _INLINED_HELPERS = 4096, 256
_UNCHECKED = 1 << 16  # the most instructions that a short loop takes

# With no section named, LLVM puts a function that always ends in a fault into one of its own.
_ATTRIBUTES = '#0 section ".text"'
# A jump table would need relocating.
_PRELUDE = """
attributes #0 = { nounwind noredzone noimplicitfloat null_pointer_is_valid "no-jump-tables"="true"
                  "no-builtins" "disable-tail-calls"="true" }
declare i16 @llvm.bswap.i16(i16)
declare i32 @llvm.bswap.i32(i32)
declare i64 @llvm.bswap.i64(i64)
"""


class _Unit(NamedTuple):
    """What the functions of one program share."""

    programs: Sequence[Program]
    number: int
    costs: Sequence[int]
    gates: Sequence[int]
    inlinable: Collection[str]
    metered: bool
    may_be_short: Callable[[str], bool]


def lift(
    programs: Sequence[Program],
    inlinable: Collection[str],
    metered: bool,
    may_be_short: Callable[[str], bool],
) -> str:
    """`inlinable` are the names of the functions in the runtime's bitcode."""
    gates = helper_order(programs)
    declarations = {
        f"declare dso_local void @gate.{gate}() cold noreturn nounwind"
        for gate in (_native.GATE_OUT_OF_BUDGET, _native.GATE_TOO_DEEP)
    }
    parts = [_PRELUDE, _trampoline(programs, metered)]
    for index, program in enumerate(programs):
        calls = sum(insn.is_helper_call for insn in program.instructions)
        chosen = inlinable if calls <= _INLINED_HELPERS else {n for n in inlinable if "lookup" in n}
        costs = _native.check_code(program.code)[2]
        unit = _Unit(programs, index, costs, gates, chosen, metered, may_be_short)
        functions = _functions(unit)
        expand = _expanded_size(functions) <= len(program.instructions) + _GROWTH
        for function in functions.values():
            parts.append(function.write(expand))
            declarations |= function.inliner.declarations
    return "\n".join([*parts, *sorted(declarations)])


def _trampoline(programs: Sequence[Program], metered: bool) -> str:
    """The entry. A program that tail-calls another returns here, and leaves its index in %next."""
    lines = [
        f"define {_OUTCOME} @entry(ptr %box, i64 %context, i32 %table32, i64 %first)",
        f"{_ATTRIBUTES} {{ %next = alloca i64 %calls = alloca i64 %left = alloca i64",
        "store i64 0, ptr %calls store i64 %first, ptr %left",
        "%table = zext i32 %table32 to i64 br label %run0",
        f"out_of_budget: call void @gate.{_native.GATE_OUT_OF_BUDGET}() unreachable",
        "dispatch: %which = load i64, ptr %next %before = load i64, ptr %left",
        "switch i64 %which, label %pay0 [",
        *(f"i64 {index}, label %pay{index}" for index in range(1, len(programs))),
        "]",
    ]
    for n, program in enumerate(programs):
        lines += [
            f"pay{n}: %paid{n} = sub i64 %before, {len(program.instructions) * metered}",
            f"store i64 %paid{n}, ptr %left %spent{n} = icmp slt i64 %paid{n}, 0",
            f"br i1 %spent{n}, label %out_of_budget, label %run{n}",
            f"run{n}: store i64 -1, ptr %next %budget{n} = load i64, ptr %left",
            f"%outcome{n} = call {_OUTCOME} @p{n}.0.0(ptr %box, i64 %table, i64 %budget{n}, "
            f"i64 {_native.CONTEXT}, {'i64 0, ' * 4}ptr %next, ptr %calls) alwaysinline",
            f"%left{n} = extractvalue {_OUTCOME} %outcome{n}, 1 store i64 %left{n}, ptr %left",
            f"%next{n} = load i64, ptr %next %ends{n} = icmp eq i64 %next{n}, -1",
            f"br i1 %ends{n}, label %end{n}, label %dispatch",
            f"end{n}: ret {_OUTCOME} %outcome{n}",
        ]
    return "\n".join([*lines, "}"])


def _functions(unit: _Unit) -> dict[tuple[int, int], _Function]:
    """By their start and depth."""
    code = unit.programs[unit.number].instructions
    analyse = cache(lambda start: flow.analyse(code, start))
    functions, pending = {}, [(0, 0)]
    while pending:
        start, depth = key = pending.pop()
        if key not in functions:
            functions[key] = _Function(unit, analyse(start), start, depth)
            pending += functions[key].callees
    return functions


def _expanded_size(functions: dict[tuple[int, int], _Function]) -> int:
    sizes: dict[tuple[int, int], int] = {}
    for key, function in sorted(functions.items(), key=lambda item: -item[1].depth):
        sizes[key] = len(function.flow.facts) + sum(sizes[each] for each in function.callees)
    return sizes[0, 0]


class _Function(Memory):
    def __init__(self, unit: _Unit, analysis: flow.Flow, start: int, depth: int) -> None:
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
        self.inliner = Inliner(self, unit.inlinable)
        calls = (pc for pc in analysis.facts if self.code[pc].is_local_call)
        deeper = depth + 1 < _native.MAX_FRAMES
        self.callees = [(self.code[pc].target(pc), depth + 1) for pc in calls if deeper]

    def _name(self, start: int, depth: int) -> str:
        return f"p{self.unit.number}.{start}.{depth}"

    def write(self, expand: bool) -> str:
        arguments = [f"i64 %a{n}" for n in range(1, 6)]
        arguments += [] if self.depth else ["ptr %next", "ptr %calls"]
        self.emit(
            f"define internal {_OUTCOME} @{self._name(self.start, self.depth)}"
            f"(ptr %box, i64 %table, i64 %budget, {', '.join(arguments)}) "
            f"{'alwaysinline' * expand} {_ATTRIBUTES} {{"
        )
        self.inliner.make_buffers()
        first: dict[int | str, Value] = {n: f"%a{n}" if 1 <= n <= 5 else 0 for n in range(10)}
        first[10], first["budget"] = self.frame_pointer, "%budget"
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
        self.emit(f"out_of_budget: call void @gate.{_native.GATE_OUT_OF_BUDGET}() unreachable")
        self.emit(f"too_deep: call void @gate.{_native.GATE_TOO_DEEP}() unreachable }}")
        return "\n".join(self.lines)

    def _label(self, source: int, target: int) -> str:
        enters = target in self.short and source not in self.short[target].blocks
        return f"label %{'enter' if enters else 'b'}{target}"

    def _check_budget(self) -> None:
        self.leave_if(self.value(f"icmp slt i64 {self.get('budget')}, 0"), "out_of_budget")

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
        half = self.value(f"insertvalue {_OUTCOME} poison, i64 {self.get(0)}, 0")
        whole = self.value(f"insertvalue {_OUTCOME} {half}, i64 {self.get('budget')}, 1")
        return f"ret {_OUTCOME} {whole}"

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
        arguments = [f"i64 {self.get(register)}" for register in ("budget", 1, 2, 3, 4, 5)]
        self._call(self._name(start, self.depth + 1), ["ptr %box", "i64 %table", *arguments])

    def _call_helper(self, number: int, facts: Sequence[flow.Fact]) -> None:
        helper = self.program.helpers[number]
        if helper.returns == Return.INTEGER_OR_NO_RETURN:
            self._tail_call()
        elif result := self.inliner.call(helper, facts):
            self._returned(result)
        else:
            self._call_gate(
                _native.GATE_FIRST_HELPER + self.unit.gates.index(number), helper, facts
            )

    def _call_gate(self, gate: int, helper: Helper, facts: Sequence[flow.Fact]) -> None:
        types = ", ".join(["i64"] * 6)
        self.inliner.declarations.add(
            f"declare dso_local {_OUTCOME} @gate.{gate}({types}) nounwind"
        )
        loans = list(frame.loans(self.program, helper, facts)) if self.private else []
        for loan in loans:
            self.lend(loan, to_box=True)
        count = 5 if "formats" in helper.traits else len(helper.arguments)
        arguments = [f"i64 {self.get(n) if n <= count else 0}" for n in range(1, 6)]
        self._call(f"gate.{gate}", [*arguments, f"i64 {self.get('budget')}"])
        for loan in loans:
            if loan.written:
                self.lend(loan, to_box=False)

    def _tail_call(self) -> None:
        if not self.depth:
            programs, label = self.unit.programs, f"stay{len(self.lines)}"
            index = self.combine(isa.SUB, 64, self.inliner.tail_call_target(), 1)
            calls = self.load("%calls", 64)
            self.get("budget")  # now, so that both ways on can use it
            self.leave_if(self.value(f"icmp uge i64 {index}, {len(programs)}"), label)
            self.leave_if(self.value(f"icmp uge i64 {calls}, {_native.MAX_TAIL_CALLS}"), label)
            self.store("%calls", 64, self.combine(isa.ADD, 64, calls, 1))
            self.store("%next", 64, index)
            self.set(0, 0)
            self.emit(self._return())
            self.emit(f"{label}:")
        self._returned(_NO_SUCH_ENTRY)
