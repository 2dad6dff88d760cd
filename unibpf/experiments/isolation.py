"""What the box, the budget and hardware isolation cost (BeeBox, figures 4 and 5; HIVE)."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from random import Random
from statistics import median
from unittest.mock import patch

import unibpf
from unibpf.experiments import (
    Bars,
    Claim,
    Exhibit,
    Grid,
    Results,
    Run,
    Samples,
    Table,
    complexity,
    engines,
    geometric_means,
    percent_more,
    ratios,
    spread,
    timed,
)
from unibpf.experiments import katran as balancer
from unibpf.experiments.contenders.ours import Engine
from unibpf.experiments.workloads import HALVES, XDP_FILTER, Workload, workloads
from unibpf.offline import resolve_spec
from unibpf.toolchain import build

SECONDS = 45, 300
NO_BOX, NO_BUDGET, HARDWARE = "native, no box", "native, no budget", "native, hardware isolation"
VARIANTS: dict[str, build.Keywords] = {
    NO_BOX: {"omit": ["box"]},
    NO_BUDGET: {"omit": ["budget"]},
    "native": {},
    HARDWARE: {"isolation": "hardware"},
}
# Each defence, and the variants with and without it.
DEFENCES = {
    "the box": ("native", NO_BOX),
    "the budget": ("native", NO_BUDGET),
    "hardware isolation": (HARDWARE, "native"),
}
OPERATIONS = (
    *("tiny", "context", "packet", "stack"),
    *("array_lookup", "array_update", "hash_lookup", "hash_update"),
)
OPERATION, PROGRAM, KATRAN = "An operation, ns a run", "A program, ns a run", "Katran, ns a packet"
COMPILING, CHECKING = "Compiling, ms", "Of that, checking, ms"
_FILE = Path(__file__).parent / "bpf/operations.c"


class _Loaded(Engine):
    def __init__(self, extension: unibpf.Extension) -> None:
        self.extension = extension


def _variants(
    run: Run, held: ExitStack, path: Path, name: str | None = None
) -> dict[str, unibpf.Extension]:
    """Each has a guest of its own, for its own events."""
    loaded = {}
    for variant, options in VARIANTS.items():
        try:
            loaded[variant] = held.enter_context(unibpf.local(lab=True)).load(path, name, **options)
        except unibpf.Error as error:
            if "no hardware isolation" not in str(error):
                raise
            run.skip("hardware isolation", str(error))
    return loaded


def _ns(extension: unibpf.Extension, packets: list[bytes], passes: int = 16) -> float:
    ns = median(_Loaded(extension).time(packets, passes)) / len(packets)
    extension.records()
    return ns


def _operation(run: Run, held: ExitStack, name: str, rounds: int) -> None:
    loaded = _variants(run, held, _FILE, name)
    packet = Random(run.seed).randbytes(150 if name == "packet" else 64)
    for extension in loaded.values():
        for table in extension.maps.values():
            table.update({key: key for key in range(1024)})
    if len({each.run(packet).value for each in loaded.values()}) != 1:
        raise unibpf.Error(f"the variants disagree on {name}")
    run.compare(
        OPERATION, {k: partial(_ns, each, [packet] * 2048) for k, each in loaded.items()}, rounds
    )


def _compiling(run: Run, workload: Workload) -> None:
    """The checker is timed inside a real build, so that it sees what it would see there."""
    from unibpf.toolchain import checker  # only now, or listing the experiments would load it

    file, options, spec = build.Input.read(workload.path), build.Options(), resolve_spec(None)
    programs, check = file.link(file.compile(options), workload.name, spec, options), checker.check

    def compiling() -> dict[str, float]:
        checks: list[float] = []
        with patch.object(checker, "check", lambda *a: checks.append(timed(partial(check, *a)))):
            whole = timed(partial(build.compile_checked, programs, spec.architecture, options))
        if not checks:
            raise unibpf.Error("the machine code was not checked")
        return {COMPILING: whole * 1e3, CHECKING: sum(checks) * 1e3}

    run.compare(COMPILING, {"native": compiling}, 7)


def _program(run: Run, held: ExitStack, workload: Workload, rounds: int) -> None:
    if workload.kind == "xdp-filter":
        run.need(XDP_FILTER)
    loaded = _variants(run, held, workload.path, workload.name)
    engines.check(workload, {variant: _Loaded(each) for variant, each in loaded.items()})
    time = partial(_ns, packets=workload.packets, passes=1 if workload.large else 16)
    run.compare(PROGRAM, {variant: partial(time, each) for variant, each in loaded.items()}, rounds)
    _compiling(run, workload)


def _katran(run: Run, held: ExitStack, path: Path, rounds: int) -> None:
    loaded = _variants(run, held, path)
    for extension in loaded.values():
        balancer.configure(extension)
    for name, route in balancer.ROUTES.items():
        packet = route.packet()
        outcomes = {(r.value, r.data) for r in (each.run(packet) for each in loaded.values())}
        if [action for action, _ in outcomes] != [route.action]:
            raise unibpf.Error(f"Katran does not treat the packet '{name}' as it should")
        contenders = {
            variant: partial(_ns, each, [packet] * 2048) for variant, each in loaded.items()
        }
        run.compare(KATRAN, contenders, rounds, case=name)


def measure(run: Run, katran: str | None = None, rounds: int = 21) -> None:
    """`katran` is the path of its balancer's object."""
    if not katran:
        run.skip("Katran", "give --param katran=PATH, with the object of its balancer")
    programs = [w for half in HALVES for w in workloads(half, run.pick(1, quick=16), run.seed)]
    cases = ["Katran"] * bool(katran), OPERATIONS, programs[:: run.pick(1, quick=5)]
    for case in run.cases(each for group in (*cases, complexity.ALGORITHMS) for each in group):
        with run.optional(str(case)), ExitStack() as held:
            if isinstance(case, Workload):
                _program(run, held, case, rounds)
            elif case in OPERATIONS:
                _operation(run, held, str(case), rounds)
            elif case in complexity.ALGORITHMS:
                complexity.sample(run, str(case), min(rounds, 7))
            else:
                _katran(run, held, Path(katran or ""), rounds)


def _mean_cost(grid: Mapping[str, Samples], defence: str = "the box") -> list[float]:
    means = geometric_means(ratios(each, *DEFENCES[defence]) for each in grid.values())
    return [100 * (mean - 1) for mean in means]


def _costs(grid: Grid) -> Grid:
    costs = {
        case: {name: percent_more(each, *pair) for name, pair in DEFENCES.items()}
        for case, each in grid.items()
    }
    return costs | {"geometric mean": {name: _mean_cost(grid, name) for name in DEFENCES}}


def _cost_table(name: str, title: str, grid: Grid) -> Table:
    rows = [
        [case, spread(grid[case]["native"]) if case in grid else "", *map(spread, each.values())]
        for case, each in _costs(grid).items()
    ]
    heading = ["Case", "native, ns", *(f"{each}, % more" for each in DEFENCES)]
    return Table(name, title, heading, rows if grid else [])


def report(results: Results) -> Iterator[Exhibit]:
    operations, programs, routes = results[OPERATION], results[PROGRAM], results[KATRAN]
    for name, title, metric in (
        ("operations", "Small programs for one operation each, in this process", OPERATION),
        ("katran", "Katran's balancer, in this process", KATRAN),
    ):
        yield Bars(name, title, metric, results[metric], log=metric == OPERATION)
        yield _cost_table(name, title, results[metric])
    title = "The programs of engines, in this process"
    box = {case: {"native": each["the box"]} for case, each in _costs(programs).items()}
    yield Bars("box", f"{title}: what the box costs", "More time than with no box, %", box)
    yield _cost_table("programs", title, programs)

    rows, shares = [], []
    for case in results[COMPILING]:
        ms = {metric: results[metric][case]["native"] for metric in (COMPILING, CHECKING)}
        shares.append([100 * each for each in ratios(ms, CHECKING, COMPILING)])
        rows.append([case, *map(spread, (*ms.values(), shares[-1]))])
    rows.append(["geometric mean", "", "", spread(geometric_means(shares))])
    heading = ["Program", COMPILING, CHECKING, "The checker's share, %"]
    yield Table("checker", "Compiling, and checking the machine code", heading, rows)
    yield (
        "Without the box, a program's accesses are plain; helpers and map code stay the same. Each "
        "variant has its own addresses and hash seeds, which can move a time by a few percent."
    )

    source = "BeeBox, figure 4"
    for names, says, high in (
        (("hash_lookup", "hash_update"), "Its box adds 7% to 23% to a hash map's operations.", 23),
        (("tiny", "context"), "Its box adds up to 110% to the shortest programs.", 110),
        (("stack",), "Its box adds less to the stack's use than Linux's defences, 270%.", 270),
    ):
        costs = [percent_more(operations.get(name, {}), "native", NO_BOX) for name in names]
        yield Claim.of(source, says, max(costs, key=sum), "% more at worst", high=high)
    source, says = "BeeBox, figure 5", "Its box adds 20% to Katran on average."
    yield Claim.of(source, says, _mean_cost(routes), "% more", high=20)
    yield Claim.of(source, says, _mean_cost(programs), "% more, on our programs instead", high=20)
    worst = max(
        (percent_more(each, "native", NO_BOX) for each in routes.values()), key=sum, default=[]
    )
    yield Claim.of(
        source, "It adds at most 39% to any of Katran's packets.", worst, "% more", high=39
    )
    yield from complexity.exhibits(results)
