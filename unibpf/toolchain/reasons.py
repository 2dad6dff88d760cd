"""Puts PREVAIL's findings into plain words. Its own words stay in the log."""

from __future__ import annotations

import re

from unibpf.errors import Denied
from unibpf.toolchain import isa
from unibpf.toolchain.program import Program, map_type_name
from unibpf.toolchain.verifier import Checks

_SIMPLIFY = "simplify its nested loops, or call large functions from fewer places"
_CUT_SHORT = " (or a loop is too long to follow: shorten it, or check the bound where it is used)"
_CONTEXT_WRITE = "it writes to its context, which is read-only"
_NOT_NUMBERS = "Stack content is not numeric|non-numerical value"
_PADDING = " (if this is a struct's padding, start the struct with `= {}` or __builtin_memset)"
_REMAINDER = " (if the index is a remainder, check it after `barrier_var(index)`)"

# The first pattern that matches decides. {access} is what the instruction does to memory, and
# {register} the register that PREVAIL names, or the argument that it is.
_REASONS = {
    "at most packet_size": "it may {access} past the end of the data; compare with data_end first",
    "at least meta_offset": "it may {access} before the start of the data",
    "Possible null access": "it may {access} through a null pointer; check the pointer first",
    "read-only data": "it writes to read-only data",
    "context pointer field": _CONTEXT_WRITE,
    "shared_region_size": "it may {access} past the end of a map's value or a global",
    "alloc_mem_size": "it may {access} past the end of a ring-buffer record",
    "stack_size": "it may {access} outside its stack frame",
    # The longest packet, plus `pointer_slack` in native/verifier/src/platform.rs.
    "at most 98303": "it compares a pointer that may lie far past the data; bound its offset first",
    r"Upper bound must be at most (\d+)": "it may {access} past the {0} bytes of its context",
    "Lower bound must be at least 0": "it may {access} before the start of a value or its context",
    _NOT_NUMBERS: "it may use stack memory that was never written, or that holds a pointer",
    "Possible division by zero": "it may divide by zero",
    "Loop counter is too large": "this loop is not proved to end within 100000 rounds",
    "Only numbers can be stored": "it stores a pointer where others can read it",
    "Only numbers can be added": "it adds two pointers",
    "Only numbers can be used as divisors": "it divides by a pointer",
    "Cannot subtract": "it compares or subtracts pointers that may lie in different objects",
    "Only pointers can|FDs cannot": "{register} is used as a pointer, and is not one",
    "Invalid size": "{register} is a size that may be zero or negative",
    "Nonzero context offset": "{register} must be the context itself, not a pointer into it",
    "null pointer|Non-null number": "{register} must be a pointer, or null with a size of zero",
    "size is not singleton": "it may use one of several maps that differ in size",
    r"type == number": "{register} must be a number here, and may be a pointer or never set",
    r"type == ctx": "{register} must be the context",
    r"type == map_fd_programs": "{register} must be a program array",
    r"type == map_fd": "{register} must be a map",
    r"type == alloc_mem": "{register} must be a ring-buffer record",
    r"type in \{number,": "{register} may never have been set, or is a map",
    r"type in \{": "{register} must be a pointer, and may be a number or never set",
    "cannot be negated": "it subtracts -2147483648, which the verifier cannot follow",
    "too many call stack frames": "its calls go more than 8 frames deep",
    "illegal recursion": "it is recursive",
}


def packet_movers(program: Program) -> list[str]:
    return [helper.name for helper in program.helpers.values() if "moves-packet" in helper.traits]


def explain(
    program: Program,
    checks: Checks,
    kind: str,
    message: str,
    instruction: int | None,
    cut_short: bool,
) -> Denied:
    movers = " or ".join(packet_movers(program))
    reason = {
        "time": f"it could not be verified within {checks.time_limit:g} s; {_SIMPLIFY}",
        "memory": f"it could not be verified in {checks.memory_limit >> 20} MiB; {_SIMPLIFY}",
        "nesting": "its loops are nested too deeply to be verified",
        "zero-divisor": "it divides by zero",
        "endless-loop": "this loop has no way out",
        "null-arithmetic": "it does arithmetic on a pointer that may be null; check it first",
        "null-argument": "it hands a helper a pointer that may be null; check it first",
        "inside-record": "it hands a helper a pointer into a ring-buffer record, not its start",
        "read-only-map": "it changes a map that is read-only to programs",
        "signed-pointers": "it compares pointers as signed 32-bit numbers",
        "mixed-maps": "it may hand a helper one of several maps that differ in type",
        "compared-maps": "it compares one map with another",
        "context-write": _CONTEXT_WRITE,
        "stale-packet": (
            f"it uses a packet pointer from before a call of {movers}; "
            "read data and data_end again after the call"
        ),
        "failure": f"the verifier failed on it: {message[:200]}",
    }.get(kind)
    if instruction is None and (place := re.search(r"\(at (\d+)|^(\d+)[:/]", message)):
        instruction = int(place[1] or place[2])
    known = instruction is not None and 0 <= instruction < len(program.instructions)
    insn = program.instructions[instruction or 0] if known else isa.Instruction(0)
    reason = reason or _translate(program, insn, message)
    return program.denial(reason + _CUT_SHORT if cut_short else reason, instruction)


def _translate(program: Program, insn: isa.Instruction, message: str) -> str:
    helper = program.helpers[insn.imm].name if insn.is_helper_call else None
    if match := re.search(r"map type (\d+) is not allowed", message):
        return f"{helper} cannot be used on a map of type {map_type_name(int(match[1]))}"

    access = "write" if "for write" in message or _fills_value(program, insn) else "read"
    if "comparison" in message:
        access = "point"
    number = re.search(r"\br(\d+)\b", message.partition("(")[2])
    register = f"r{number[1]}" if number else "a register"
    if helper:
        access = f"have {helper} {access}"
        register = f"argument {number[1]} of {helper}" if number else register
    elif insn.is_exit:
        register = "the result"
    for pattern, reason in _REASONS.items():
        if match := re.search(pattern, message):
            advice = _advice(program, insn, message)
            return reason.format(*match.groups(), access=access, register=register) + advice
    return message


def _advice(program: Program, insn: isa.Instruction, message: str) -> str:
    if insn.is_helper_call and re.search(_NOT_NUMBERS, message):
        return _PADDING
    arithmetic = (each for each in program.instructions if each.kind in (isa.ALU32, isa.ALU64))
    divides = any(each.operation == isa.DIV and each.uses_src for each in arithmetic)
    return _REMAINDER if divides and re.search("region_size|stack_size|at least 0", message) else ""


def _fills_value(program: Program, insn: isa.Instruction) -> bool:
    return insn.is_helper_call and "fills-value" in program.helpers[insn.imm].traits
