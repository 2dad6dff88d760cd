"""The IR around a bundle's programs: the trampoline for tail calls, and the loop over a burst.

native/runtime/engines/engine.h says how the entry is called.
"""

from __future__ import annotations

from collections.abc import Sequence

from unibpf import _native
from unibpf.toolchain.program import Program

OUTCOME = "{i64, i64}"  # a value, and the budget that is spent; for the runtime, that is left
# With no section named, LLVM puts a function that always ends in a fault into one of its own.
ATTRIBUTES = '#0 section ".text"'
_HEAD = f"define {OUTCOME} @entry(ptr %box, i64 %given, i32 %table, i64 %budget) {ATTRIBUTES} {{"


def takes_bursts(program: Program) -> bool:
    return program.type.name in ("xdp", "bpffilter")


def trampoline(prefix: str, programs: Sequence[Program], metered: bool, out_of_budget: str) -> str:
    """A program that tail-calls another returns here, and leaves its index in %next."""
    lines = [
        f"define internal {OUTCOME} @{prefix}(ptr %box, i32 %context32, i32 %table32, i64 %given)",
        f"alwaysinline {ATTRIBUTES} {{ %next = alloca i64 %calls = alloca i64 %spent = alloca i64",
        "store i64 0, ptr %calls store i64 0, ptr %spent %context = zext i32 %context32 to i64",
        f"%table = zext i32 %table32 to i64 %budget = and i64 %given, {2**63 - 1} br label %run0",
        f"out_of_budget: {out_of_budget}",
        "dispatch: %which = load i64, ptr %next %before = load i64, ptr %spent",
        "switch i64 %which, label %pay0 [",
        *(f"i64 {index}, label %pay{index}" for index in range(1, len(programs))),
        "]",
    ]
    for n, program in enumerate(programs):
        lines += [
            f"pay{n}: %paid{n} = add i64 %before, {len(program.instructions) * metered}",
            f"store i64 %paid{n}, ptr %spent %over{n} = icmp sgt i64 %paid{n}, %budget",
            f"br i1 %over{n}, label %out_of_budget, label %run{n}",
            f"run{n}: store i64 -1, ptr %next %spent{n} = load i64, ptr %spent",
            f"%outcome{n} = call {OUTCOME} @{prefix}{n}.0.0(ptr %box, i64 %table, i64 %budget, "
            f"i64 %spent{n}, i64 %context, {'i64 0, ' * 4}ptr %next, ptr %calls) alwaysinline",
            f"%all{n} = extractvalue {OUTCOME} %outcome{n}, 1 store i64 %all{n}, ptr %spent",
            f"%next{n} = load i64, ptr %next %ends{n} = icmp eq i64 %next{n}, -1",
            f"br i1 %ends{n}, label %end{n}, label %dispatch",
            f"end{n}: ret {OUTCOME} %outcome{n}",
        ]
    return "\n".join([*lines, "}"])


def _return(outcome: str) -> str:
    return f"""%used = extractvalue {OUTCOME} {outcome}, 1 %left = sub i64 %budget, %used
        %result = insertvalue {OUTCOME} {outcome}, i64 %left, 1 ret {OUTCOME} %result }}"""


def single(run: str) -> str:
    return f"""{_HEAD} %context = trunc i64 %given to i32
        %outcome = call {OUTCOME} @{run}(ptr %box, i32 %context, i32 %table, i64 %budget)
        {_return("%outcome")}"""


def _round(name: str, budget: str | int) -> str:
    """The fence keeps what a run does after the store that says whose fault it would be."""
    return f"""{name}: %{name}.context = phi i32 [%first, %start], [%{name}.next, %{name}]
        store i32 %{name}.context, ptr %current, align 1
        fence syncscope("singlethread") seq_cst
        %{name}.outcome = call {OUTCOME} @{name}(ptr %box, i32 %{name}.context, i32 %table,
                                                 i64 {budget})
        %{name}.next = add i32 %{name}.context, {_native.SLOT_SIZE}
        %{name}.more = icmp ne i32 %{name}.context, %last"""


def burst(run: str, scout: str | None) -> str:
    scouting = f"no_scout: ret {OUTCOME} zeroinitializer"
    if scout:
        scouting = f"""{_round(scout, _native.LIGHT_RUN)}
            br i1 %{scout}.more, label %{scout}, label %scouted, !llvm.loop !0
            scouted: ret {OUTCOME} {{i64 1, i64 0}}"""
    return f"""{_HEAD} start:
        %low = trunc i64 %given to i32 %first = and i32 %low, {~_native.SCOUT}
        %high = lshr i64 %given, 32 %span = trunc i64 %high to i32 %last = add i32 %first, %span
        %current = getelementptr i8, ptr %box, i64 {_native.CURRENT}
        %runs = icmp eq i32 %first, %low br i1 %runs, label %{run}, label %{scout or "no_scout"}
        {scouting}
        {_round(run, "%budget")}
        %value = extractvalue {OUTCOME} %{run}.outcome, 0
        %context = zext i32 %{run}.context to i64 %offset = add i64 %context, {_native.SLOT_VALUE}
        %slot = getelementptr i8, ptr %box, i64 %offset store i64 %value, ptr %slot, align 1
        %spent = extractvalue {OUTCOME} %{run}.outcome, 1
        %light = icmp ule i64 %spent, {_native.LIGHT_RUN} %again = and i1 %{run}.more, %light
        br i1 %again, label %{run}, label %end, !llvm.loop !0
        end: {_return(f"%{run}.outcome")}
        !0 = distinct !{{!0, !{{!"llvm.loop.unroll.disable"}}}}"""
