"""From linked instructions to a verdict, beside stock PREVAIL in the same process."""

import ctypes
from functools import partial
from statistics import median

from experiments import peers
from experiments.harness import PROGRAMS, Samples, interleave, ratios, spread, table, timed
from unibpf.offline import resolve_spec
from unibpf.toolchain import build
from unibpf.toolchain.program import Program

FILES = {"nop.c": 301, "branches.c": 101, "adds.s": 5}  # and the rounds for each
PEER = "stock PREVAIL"


def measure() -> dict[str, Samples]:
    stock, options, results = peers.stock_prevail(), build.Options(), {}
    stock.verify.restype = ctypes.c_bool

    def ours(program: Program) -> None:
        if denial := options.verifier.verify(program, options).denial:
            raise denial

    for name, rounds in FILES.items():
        file = build.Input.read(PROGRAMS / "verification" / name)
        (program,) = file.link(file.compile(options), None, resolve_spec(None), options)
        count = len(program.instructions)
        theirs = partial(stock.verify, program.code, ctypes.c_size_t(count))
        label = f"{name}, {count} instructions" + ("" if theirs() else f", which {PEER} refuses")
        contenders = {
            "UniBPF": partial(timed, partial(ours, program)),
            PEER: partial(timed, theirs),
        }
        results[label] = interleave(contenders, rounds)
    return results


def report(results: dict[str, Samples]) -> str:
    rows = [
        [
            name,
            *(f"{median(samples[each]) * 1e3:.3f}" for each in (PEER, "UniBPF")),
            spread(ratios(samples, PEER, "UniBPF")),
        ]
        for name, samples in results.items()
    ]
    return table(["Program", f"{PEER}, ms", "UniBPF, ms", "Times as fast"], rows)
