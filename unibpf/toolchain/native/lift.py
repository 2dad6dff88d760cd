"""Translates a bundle's programs to one module of LLVM IR."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import cache

from unibpf import _native
from unibpf.toolchain import flow
from unibpf.toolchain.bundle import helper_order
from unibpf.toolchain.native import entry, scout
from unibpf.toolchain.native.function import Function, Unit
from unibpf.toolchain.program import Program

# Calls are all expanded if that adds no more instructions than this, and so many helpers inlined.
_GROWTH, _INLINED_HELPERS = 4096, 256

# A jump table would need relocating.
_PRELUDE = """
attributes #0 = { nounwind noredzone noimplicitfloat null_pointer_is_valid "no-jump-tables"="true"
                  "no-builtins" "disable-tail-calls"="true" }
declare i16 @llvm.bswap.i16(i16)
declare i32 @llvm.bswap.i32(i32)
declare i64 @llvm.bswap.i64(i64)
"""


def lift(
    programs: Sequence[Program],
    inlinable: Collection[str],
    metered: bool,
    may_be_short: Callable[[str], bool],
) -> str:
    """`inlinable` are the names of the functions in the runtime's bitcode."""
    declarations = {
        f"declare dso_local void @gate.{gate}() cold noreturn nounwind"
        for gate in (_native.GATE_OUT_OF_BUDGET, _native.GATE_TOO_DEEP)
    }
    parts = [_PRELUDE]

    def translate(kind: type[Function], metered: bool, may_be_short: Callable[[str], bool]) -> str:
        parts.append(entry.trampoline(kind.prefix, programs, metered, kind.out_of_budget))
        for index, program in enumerate(programs):
            many = sum(insn.is_helper_call for insn in program.instructions) > _INLINED_HELPERS
            chosen = {name for name in inlinable if "lookup" in name} if many else inlinable
            costs = _native.check_code(program.code)[2]
            unit = Unit(
                programs, index, costs, helper_order(programs), chosen, metered, may_be_short
            )
            functions = _functions(kind, unit)
            expand = _expanded_size(functions) <= len(program.instructions) + _GROWTH
            for function in functions.values():
                parts.append(function.write(expand))
                declarations.update(function.inliner.declarations)
        return kind.prefix

    run = translate(Function, metered, may_be_short)
    if not entry.takes_bursts(programs[0]):
        parts.append(entry.single(run))
    elif scout.is_worthwhile(programs):
        parts.append(entry.burst(run, translate(scout.Scout, True, lambda name: False)))
    else:
        parts.append(entry.burst(run, None))
    return "\n".join([*parts, *sorted(declarations)])


def _functions(kind: type[Function], unit: Unit) -> dict[tuple[int, int], Function]:
    """By their start and depth."""
    code = unit.programs[unit.number].instructions
    analyse = cache(lambda start: flow.analyse(code, start))
    functions, pending = {}, [(0, 0)]
    while pending:
        start, depth = key = pending.pop()
        if key not in functions:
            functions[key] = kind(unit, analyse(start), start, depth)
            pending += functions[key].callees
    return functions


def _expanded_size(functions: dict[tuple[int, int], Function]) -> int:
    sizes: dict[tuple[int, int], int] = {}
    for key, function in sorted(functions.items(), key=lambda item: -item[1].depth):
        sizes[key] = len(function.flow.facts) + sum(sizes[each] for each in function.callees)
    return sizes[0, 0]
