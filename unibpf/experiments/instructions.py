"""The time of one instruction on each engine (first thesis, figure 6.11 and table 6.1).

The thesis repeats an instruction by itself, which LLVM would delete and a CPU can hide. Here each
copy is a link in a chain that neither can shorten, and a control has the chain without the copies.
"""

import platform
import re
import struct
from collections import Counter
from collections.abc import Iterator
from functools import partial
from random import Random
from typing import NamedTuple

import unibpf
from unibpf.experiments import (
    Bars,
    Claim,
    Exhibit,
    Results,
    Run,
    Skip,
    Table,
    interval,
    ratios,
)
from unibpf.guests.connection import ENGINES

SECONDS = 25, 100
COPIES, LAPS = 80, 1000  # so many that LLVM unrolls neither a loop nor its control
_SIZE = 3072  # of the data, with room for all the stores
ADDED, LOOP = "Time for an instruction, ns", "Time for a lap of the empty loop, ns"
THESIS_LOOP = "the thesis's empty loop"

# r1 is the data, r2 the chain's value, and r4 an operand that no compiler knows.
_PROGRAM = """
    .section executable, "ax"
    .globl timed
timed:
    r0 = 0
    r5 = *(u64 *)(r1 + 8)
    r1 = *(u64 *)(r1 + 0)
    r3 = r1
    r3 += {size}
    if r3 > r5 goto end
    r2 = *(u64 *)(r1 + 0)
    r4 = *(u64 *)(r1 + 8)
    r3 = {laps}
lap:
    {body}
    r3 += -1
    if r3 != 0 goto lap
    r0 = r2
end:
    exit
"""
# No operation can be merged with, or moved across, a byte swap and a square.
_MIX = "r2 = be64 r2; r2 *= r2"
_ADDRESS = "r2 >>= 58; r2 <<= 3; r6 = r1; r6 += r2"


class Instruction(NamedTuple):
    text: str
    machine: str
    """What its machine code must match."""
    operand: int = 1

    def bodies(self) -> tuple[list[str], list[str]]:
        """With COPIES more of it than the control has."""
        if self.text.startswith("*"):  # a store has no result, so the copies stand side by side
            stores = [self.text.replace("r1", f"r1 + {16 * n + 16}") for n in range(2 * COPIES)]
            return [*stores, _MIX], [*stores[:COPIES], _MIX]
        if "r6" in self.text:  # a load's result gives the next one's address
            return [_ADDRESS, self.text, "r2 *= r4"] * COPIES, [_ADDRESS, "r2 *= r4"] * COPIES
        return [self.text, _MIX] * COPIES, [_MIX] * COPIES


_ODD = 0x9E3779B97F4A7C15
_WIDTHS = {8: "byte", 16: "word", 32: "dword", 64: "qword"}
INSTRUCTIONS = {
    "ADD": Instruction("r2 += r4", "add|lea"),
    "SUB": Instruction("r2 -= r4", "sub"),
    "MUL": Instruction("r2 *= r4", "i?mul"),
    "DIV": Instruction("r2 /= r4", "div"),
    "MOD": Instruction("r2 %= r4", "div", _ODD >> 8),
    "OR": Instruction("r2 |= r4", "or"),
    "AND": Instruction("r2 &= r4", "and", 2**64 - 1),
    "XOR": Instruction("r2 ^= r4", "xor"),
    "MOV": Instruction("r2 = (s32)r2", "movsxd|cdqe"),
    "LSH": Instruction("r2 <<= r4", "shl"),
    "RSH": Instruction("r2 >>= r4", "shr"),
    "NEG": Instruction("r2 = -r2", "neg"),
    **{
        f"LOAD_{bits}": Instruction(f"r2 = *(u{bits} *)(r6 + 0)", rf"\w+ \w+, {width} ptr", _ODD)
        for bits, width in _WIDTHS.items()
    },
    **{
        f"STORE_{bits}": Instruction(f"*(u{bits} *)(r1) = r2", f"mov {width} ptr")
        for bits, width in _WIDTHS.items()
    },
}
# How many times as fast the thesis's JIT is as its interpreter, and what counts as the same.
PAPER = {
    "ADD": ("about 6 times as fast", 3, 12),
    "SUB": ("about 6 times as fast", 3, 12),
    "MUL": ("about 2.2 times as fast", 1.1, 4.4),
    "DIV": ("about 4.5 times as slow", 1 / 9, 1 / 2.25),
    "MOD": ("about 4.5 times as slow", 1 / 9, 1 / 2.25),
    "OR": ("about 6 times as fast", 3, 12),
    "AND": ("about 6 times as fast", 3, 12),
    "XOR": ("about 6 times as fast", 3, 12),
    "MOV": ("about 5 times as fast", 2.5, 10),
}


def _signed(run: Run, body: list[str]) -> unibpf.Bundle:
    path = run.folder / "timed.s"
    path.write_text(
        _PROGRAM.format(laps=LAPS, size=_SIZE, body="\n".join(body).replace("; ", "\n"))
    )
    return unibpf.sign(path)


def _machine_code(extension: unibpf.Extension) -> list[str]:
    return re.findall(r"^ *[0-9a-f]+: (.*)", extension.machine_listing(), re.MULTILINE)


def added_code(name: str, test: unibpf.Extension, control: unibpf.Extension) -> str:
    """The machine instructions of one copy. It is an error if any copy has been optimised away."""
    more, less = _machine_code(test), _machine_code(control)
    wanted = re.compile(f"({INSTRUCTIONS[name].machine})\\b").match
    kept = sum(map(bool, map(wanted, more))) - sum(map(bool, map(wanted, less)))
    if kept < COPIES:
        raise unibpf.Error(f"{test.engine} has kept only {kept} of {COPIES} copies of {name}")
    counts = Counter(line.split()[0] for line in more)
    counts.subtract(line.split()[0] for line in less)
    each = {mnemonic: round(count / COPIES) for mnemonic, count in counts.items()}
    return ", ".join(f"{n} {word}".removeprefix("1 ") for word, n in each.items() if n > 0)


def _lap_ns(extension: unibpf.Extension, data: bytes) -> float:
    """The best of a few short runs, since an interruption would swamp the difference."""
    repeat = 1 if extension.engine == "interp" else 3
    return min(extension.run(data, repeat=repeat).ns for _ in range(5)) / LAPS


def _added_ns(data: bytes, test: unibpf.Extension, control: unibpf.Extension) -> float:
    return (_lap_ns(test, data) - _lap_ns(control, data)) / COPIES


def measure(run: Run, rounds: int = 51) -> None:
    if platform.machine() != "x86_64":
        raise Skip("it can check only the machine code of x86-64")
    for name in run.cases([*INSTRUCTIONS, THESIS_LOOP]):
        instruction = INSTRUCTIONS.get(name)
        data = struct.pack("<QQ", _ODD, instruction.operand if instruction else 0)
        data += Random(run.seed).randbytes(_SIZE - len(data))
        with unibpf.local(budget=1 << 30) as guest:
            if not instruction:  # which `native` would delete
                empty = _signed(run, [])
                loops = {each: guest.load(empty, engine=each) for each in ("jit", "interp")}
                run.compare(LOOP, {k: partial(_lap_ns, v, data) for k, v in loops.items()}, rounds)
                continue
            bundles = [_signed(run, body) for body in instruction.bodies()]
            pairs = {each: [guest.load(b, engine=each) for b in bundles] for each in ENGINES}
            if (
                len({(r.value, r.data) for r in (test.run(data) for test, _ in pairs.values())})
                != 1
            ):
                raise unibpf.Error(f"the engines disagree on {name}")
            for engine in ("native", "jit"):
                run.note(engine, added_code(name, *pairs[engine]))
            contenders = {k: partial(_added_ns, data, *pair) for k, pair in pairs.items()}
            run.compare(ADDED, contenders, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    times, title = results[ADDED], "One instruction, in this process"
    for name, group in (("arithmetic", False), ("memory", True)):
        grid = {case: each for case, each in times.items() if ("_" in case) == group}
        yield Bars(name, f"{title}: {name}", ADDED, grid)
    yield Table.of("time", f"{title}, ns", "Program", times)
    yield (
        "A nanosecond here is a millisecond for the thesis's million. Arithmetic and loads show "
        "the delay until their result, and a load's includes forming its address in the box. "
        "Stores show their throughput. MOV extends a sign: a plain copy compiles to nothing."
    )
    rows = [
        [name, each.text, f"{each.operand:#x}" * ("r4" in each.text), *results.facts[name].values()]
        for name, each in INSTRUCTIONS.items()
    ]
    heading = ["Program", "Instruction", "r4", "native", "jit"]
    yield Table("code", "Each instruction, and the machine code that it adds", heading, rows)

    source = "First thesis, figure 6.11"
    says = "With nothing in the loop, the JIT is over 9 times as fast as the interpreter."
    yield Claim.of(
        source, says, ratios(results[LOOP][THESIS_LOOP], "interp", "jit"), "times", low=9
    )
    for name, (how, low, high) in PAPER.items():
        # This way up, since the JIT's time can be too small to divide by.
        shares = ratios(times[name], "jit", "interp")
        says = f"{name} is {how} with the JIT as interpreted."
        bounds = {"low": round(1 / high, 2), "high": round(1 / low, 2)}
        yield Claim.of(source, says, shares, "of the interpreter's time", **bounds)
    left_out = [name for name in INSTRUCTIONS if name not in PAPER]
    seen = [name for name in left_out if interval(times[name]["jit"])[0] > 0]
    says = "With the JIT, shifts, NEG, loads and stores are too quick to measure."
    measured = f"The interval is above zero for {len(seen)} of those {len(left_out)}."
    yield Claim("First thesis, section 6.5.2", says, measured, False if seen else None)
