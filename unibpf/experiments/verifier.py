"""Time and memory to verify real programs, beside stock PREVAIL in the same process."""

import ctypes
import multiprocessing
import signal
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from unibpf.errors import Error
from unibpf.experiments import (
    Bars,
    Claim,
    Exhibit,
    Results,
    Run,
    Table,
    geometric_means,
    peers,
    ratios,
    spread,
)
from unibpf.experiments.workloads import HALVES, XDP_FILTER, Workload, workloads
from unibpf.offline import resolve_spec
from unibpf.toolchain import build
from unibpf.toolchain.program import Program

SECONDS = 10, 60
OURS, PEER = "UniBPF", "stock PREVAIL"
TIME, MEMORY = "From linked instructions to a verdict, ms on a CPU", "The most memory allocated, MB"
PATIENCE = 10  # seconds on a CPU
_REFUSED = 3  # an exit status that Python itself does not use

Verify = Callable[[Program], int]
"""Gives the most bytes that it held, or 0 if it refuses the program."""


def _link(workload: Workload) -> Sequence[Program]:
    """The program, and those that it may tail-call."""
    file, options = build.Input.read(workload.path), build.Options()
    return file.link(file.compile(options), workload.name, resolve_spec(None), options)


def _ours(options: build.Options, program: Program) -> int:
    verdict = options.verifier.verify(program, options)
    if verdict.denial:
        raise verdict.denial
    return verdict.memory


def _stock(library: ctypes.CDLL, program: Program) -> int:
    maps = (ctypes.c_int32 * 5 * len(program.maps))()
    for row, each in zip(maps, program.maps, strict=True):
        inner = -1 if each.inner is None else each.inner
        row[:] = each.type, each.key.size, each.value.size, each.max_entries, inner
    code, section = program.code, program.type.name.encode()
    return int(library.verify_with_maps(code, len(code) // 8, section, maps, len(maps)))


def _objection(verify: Verify, programs: Sequence[Program]) -> str | None:
    """Tries it in a child, because nothing but a signal stops stock PREVAIL."""

    def attempt() -> None:
        signal.setitimer(signal.ITIMER_VIRTUAL, PATIENCE)
        raise SystemExit(0 if all(map(verify, programs)) else _REFUSED)

    child = multiprocessing.get_context("fork").Process(target=attempt, daemon=True)
    child.start()
    child.join()
    outcomes: dict[int | None, str | None] = {
        0: None,
        _REFUSED: "refuses it",
        -signal.SIGVTALRM: f"gives no verdict in {PATIENCE} s",
    }
    return outcomes.get(child.exitcode, "crashes")


def _costs(verify: Verify, programs: Sequence[Program]) -> dict[str, float]:
    start = time.thread_time()
    peak = max(map(verify, programs))
    return {TIME: (time.thread_time() - start) * 1e3, MEMORY: peak / 1e6}


def measure(run: Run, half: str | None = None, rounds: int = 21) -> None:
    if half not in (None, *HALVES):
        raise Error(f"there is no half {half}; there are: {', '.join(HALVES)}")
    verifiers: dict[str, Verify] = {OURS: partial(_ours, build.Options())}
    with run.optional(PEER):
        library = peers.stock_prevail(run)
        library.verify_with_maps.restype = ctypes.c_ssize_t
        verifiers[PEER] = partial(_stock, library)
    chosen = {str(each): each for name in ([half] if half else HALVES) for each in workloads(name)}
    for case in run.cases(list(chosen)):
        with run.optional(case):
            if chosen[case].kind == "xdp-filter":
                run.need(XDP_FILTER)
            programs = _link(chosen[case])
            run.note("instructions", sum(len(each.code) // 8 for each in programs))
            contenders = {name: partial(_costs, each, programs) for name, each in verifiers.items()}
            if PEER in verifiers and (objection := _objection(verifiers[PEER], programs)):
                run.note("objection", objection)
                del contenders[PEER]
            run.compare(TIME, contenders, rounds)


def _half(results: Results, half: str) -> Iterator[Exhibit]:
    cases = {case.partition("/")[2]: case for case in results[TIME] if case.startswith(f"{half}/")}
    if not cases:
        return
    times, memory = (
        {n: results[each][case] for n, case in cases.items()} for each in (TIME, MEMORY)
    )
    speed = {name: ratios(each, PEER, OURS) for name, each in times.items()}
    share = {name: ratios(each, OURS, PEER) for name, each in memory.items()}
    rows = []
    for name, case in cases.items():
        facts = results.facts[case]
        figures = [times[name][OURS], times[name].get(PEER, ()), speed[name]]
        figures += [memory[name][OURS], memory[name].get(PEER, ()), share[name]]
        cells = list(map(spread, figures))
        if "objection" in facts:
            cells = [cells[0], facts["objection"], "", cells[3], "", ""]
        rows.append([name, f"{facts['instructions']:,}", *cells])
    mean_speed, mean_share = geometric_means(speed.values()), geometric_means(share.values())
    label = f"Geometric mean of {sum(map(bool, speed.values()))}"
    rows.append([label, "", "", "", spread(mean_speed), "", "", spread(mean_share)])

    title = f"Verifying the {half.replace('_', '-')} programs"
    yield Bars(f"time-{half}", title, TIME, times, log=True)
    columns = ["Program", "Instructions", f"{OURS}, ms", f"{PEER}, ms", "Times as fast"]
    yield Table(half, title, [*columns, f"{OURS}, MB", f"{PEER}, MB", "Share of memory"], rows)
    if half == "held_out":
        says = f"Programs that were not tuned on verify twice as fast as with {PEER}."
        yield Claim.of("UniBPF's target", says, mean_speed, "times as fast", low=2)
        says = "They need no more memory."
        yield Claim.of("UniBPF's target", says, mean_share, "times the memory", high=1)


def report(results: Results) -> Iterator[Exhibit]:
    for half in HALVES:
        yield from _half(results, half)
    yield (
        "Both verifiers get the same linked instructions, through one call from Python. "
        "Each runs on the calling thread alone, whose time on a CPU is taken. "
        "Memory is the peak of the bytes that each asks its allocator for. "
        "Stock PREVAIL has its default options and allocator, and its Linux platform. "
        "A program that it does not accept is left out of the means."
    )
