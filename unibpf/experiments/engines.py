"""Each engine, boxed, beside stock uBPF, Linux's JIT and native C, on realistic programs."""

import os
import struct
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from statistics import median

from unibpf.errors import Error
from unibpf.experiments import (
    Bars,
    Exhibit,
    Grid,
    Results,
    Run,
    Table,
    geometric_means,
    number,
    ratios,
    spread,
)
from unibpf.experiments.contenders import Contender
from unibpf.experiments.contenders.in_process import NativeC, StockUbpf
from unibpf.experiments.contenders.kernel import Linux
from unibpf.experiments.contenders.ours import Engine
from unibpf.experiments.workloads import HALVES, XDP_FILTER, Workload, workloads
from unibpf.keywords import nearest
from unibpf.toolchain.program import MapType

SECONDS = 35, 600
UBPF, UBPF_BARE = "stock uBPF JIT", "stock uBPF JIT, no retpolines"
UBPF_INTERP = "stock uBPF interpreter"
CONTENDERS: dict[str, tuple[str, Callable[[Workload, ExitStack], Contender]]] = {
    "native": ("native", partial(Engine, engine="native")),
    "jit": ("jit", partial(Engine, engine="jit")),
    "interp": ("interp", partial(Engine, engine="interp")),
    "ubpf": (UBPF, StockUbpf),
    "ubpf_bare": (UBPF_BARE, partial(StockUbpf, retpolines=False)),
    "ubpf_interp": (UBPF_INTERP, partial(StockUbpf, jit=False)),
    "linux": ("Linux", Linux),
    "c": ("C", NativeC),
}
COMPARED = [
    *(("native", peer) for peer in (UBPF, UBPF_BARE, "Linux", "C")),
    *(("jit", peer) for peer in (UBPF, UBPF_BARE)),
    ("interp", UBPF_INTERP),
]
VARIED, HOT = "Varied packets, ns a run", "One hot packet, ns a run"
METHOD = (
    "Each contender is called once for each packet, from a loop, and the copying of packets is not "
    "timed. The exception is `native`, which as in a pipeline is called once for a burst, and "
    "fetches entries of large maps ahead; C does neither. In this process the clock is read around "
    "bursts of 64 packets, and the loop and the writing of contexts are included. "
    "Linux has one frame to run on, so there the clock is read around each call, and the time of a "
    "call that finds no program is subtracted: an empty program takes about 0 ns in Linux, but its "
    "calls cannot overlap, and it pays for atomics and maps that are safe across CPUs. "
    "C is the same source at -O3 for this CPU, with maps and helpers "
    "inlined; there is none for xdp-filter. Only the half `tuned` is for tuning the engines."
)
# What an LRU map holds depends on whom it evicts, which Linux leaves open.
_COMPARABLE = (MapType.HASH, MapType.PERCPU_HASH, MapType.ARRAY, MapType.PERCPU_ARRAY)


def _chosen(given: str | None, known: Sequence[str], what: str) -> list[str]:
    names = given.split(",") if given else list(known)
    for name in (each for each in names if each not in known):
        raise Error(f"there is no {what} {name}{nearest(name, known)}")
    return names


def _records(workload: Workload, contender: Contender) -> list[bytes]:
    return [contender.drain(each) for each in workload.bundle.maps if each.type == MapType.RINGBUF]


def _outcome(workload: Workload, contender: Contender) -> dict[str, object]:
    values, packets = contender.run([*workload.packets, *[workload.hot_packet] * 4] * 2)
    outcome: dict[str, object] = {"values": values, "packets": packets}
    outcome["records"] = _records(workload, contender)
    for each in workload.bundle.maps:
        if each.type in _COMPARABLE and not (each.is_data or each.name.startswith(".")):
            entries = struct.iter_unpack(
                f"{each.key.size + each.value.size}s", contender.dump(each)
            )
            outcome[f"map {each.name}"] = set(entries)
    return outcome


def check(workload: Workload, contenders: Mapping[str, Contender]) -> None:
    """Fills the maps. All must then give the same values, packets, records and maps."""
    for definition, entries in workload.contents():
        for contender in contenders.values():
            contender.fill(definition, entries)
    first, *others = contenders
    expected = _outcome(workload, contenders[first])
    for name in others:
        for what, found in _outcome(workload, contenders[name]).items():
            if found != expected[what]:
                raise Error(f"{name} and {first} disagree on the {what} of {workload}")


def _time(workload: Workload, contender: Contender, passes: int) -> dict[str, float]:
    figures = {}
    for metric, packets, times in (
        # A second pass over a large map would find it in the caches.
        (VARIED, workload.packets, 1 if workload.large else passes),
        (HOT, [workload.hot_packet] * 2048, passes),
    ):
        figures[metric] = median(contender.time(packets, times)) / len(packets)
        _records(workload, contender)
    return figures


def measure(
    run: Run,
    half: str | None = None,
    programs: str | None = None,
    contenders: str | None = None,
    rounds: int = 11,
) -> None:
    """`half`, `programs` and `contenders` are names with commas between them."""
    listed = [
        each
        for name in _chosen(half, HALVES, "half")
        for each in workloads(name, run.pick(1, quick=16), run.seed)
    ]
    names = _chosen(programs, [each.name for each in listed], "program")
    makers = dict(CONTENDERS[each] for each in _chosen(contenders, list(CONTENDERS), "contender"))
    for workload in run.cases(each for each in listed if each.name in names):
        with run.optional(str(workload)), ExitStack() as held:
            if workload.kind == "xdp-filter":
                run.need(XDP_FILTER)
            made = {}
            for name, make in makers.items():
                with run.optional(name):
                    made[name] = make(workload, held)
            cpus = os.sched_getaffinity(0)
            held.callback(os.sched_setaffinity, 0, cpus)
            os.sched_setaffinity(0, {max(cpus)})
            if made:
                check(workload, made)
            timers = {
                name: partial(
                    _time, workload, each, 3 if "interp" in name else run.pick(31, quick=7)
                )
                for name, each in made.items()
            }
            run.compare(VARIED, timers, rounds)
            run.note("kind", workload.kind)


def _speed_ups(grid: Grid, ours: str, peer: str) -> dict[str, list[float]]:
    """Noise can leave nothing of a round once a floor is subtracted. Such a case has no ratio."""
    return {
        case: ratios(samples, peer, ours)
        for case, samples in grid.items()
        if min(samples.get(ours, [0])) > 0 and min(samples.get(peer, [0])) > 0
    }


def _summary(grids: Mapping[tuple[str, str], Grid]) -> Table:
    rows = []
    for (half, metric), grid in grids.items():
        for ours, peer in COMPARED:
            if cases := _speed_ups(grid, ours, peer):
                medians = [median(each) for each in cases.values()]
                mean = spread(geometric_means(cases.values()))
                extremes = number(min(medians)), number(max(medians))
                packets = "varied" if metric == VARIED else "hot"
                rows.append([half, packets, ours, peer, str(len(cases)), mean, *extremes])
    heading = ["Half", "Packets", "Engine", "Peer", "Programs", "Geometric mean", "Least", "Most"]
    return Table("summary", "Times as fast as each peer", heading, rows)


def report(results: Results) -> Iterator[Exhibit]:
    grids = {
        (half, metric): grid
        for half in HALVES
        for metric in (VARIED, HOT)
        if (
            grid := {
                case.removeprefix(f"{half}/"): samples
                for case, samples in results[metric].items()
                if case.startswith(f"{half}/")
            }
        )
    }
    yield _summary(grids)
    yield METHOD
    for (half, metric), grid in grids.items():
        for case, samples in grid.items():
            for name in (name for name, figures in samples.items() if min(figures) <= 0):
                yield f"{metric}: {half}/{case} took no time in {name}, so it has no ratio."
    for (half, metric), grid in grids.items():
        name, title = f"{half}_{'varied' if metric == VARIED else 'hot'}", f"{metric}: {half}"
        if metric == VARIED:
            yield Bars(name, f"The {half.replace('_', '-')} programs", metric, grid, log=True)
        yield Table.of(name, title, "Program", grid)
        speed_ups: Grid = {case: {} for case in grid}
        for ours, peer in COMPARED[:5]:
            for case, figures in _speed_ups(grid, ours, peer).items():
                speed_ups[case][f"{ours} over {peer}"] = figures
        if any(speed_ups.values()):
            yield Table.of(f"{name}_ratios", f"Times as fast: {name}", "Program", speed_ups)
