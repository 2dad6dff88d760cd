"""What a person waits for: a load, a run, a command's start, and each feature at two sizes."""

from __future__ import annotations

import shutil
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from statistics import median

import unibpf
from unibpf.experiments import (
    PROGRAMS,
    Bars,
    Claim,
    Exhibit,
    Results,
    Run,
    Table,
    ratios,
    regroup,
    spread,
    timed,
)
from unibpf.experiments.features import (
    COPY,
    FEATURES,
    UNIBPF,
    Stage,
    Steps,
    capture,
    command,
    uncached,
)
from unibpf.guests.connection import ENGINES

SECONDS = 40, 300
WORKLOADS = {"hash.c": None, "count_words.c": None, "benchmarks/stateful.c": "balance"}
PLACES = {"in this process": False, "in a VM": True}
LOADS, STARTS, COPIES, SIZES = "Request, µs", "Start, ms", "Copying a capture, ms", "Step, ms"
TRIP, RUN, FIRST = "bare round trip", "ext.run", "first load"
BUNDLE, CHECK, BARE = "load of a bundle", "signature check", "bare interpreter"
USUAL, LARGER = "usual", "ten times"
_TARGET = "UniBPF's own target"


def _scaled(steps: Steps, factor: float) -> Steps:
    return {name: partial(lambda step: step() * factor, step) for name, step in steps.items()}


def _refusal(guest: unibpf.Guest, bundle: bytes, at: int, cause: str) -> float:
    """The seconds until the guest refuses the bundle with this byte changed."""
    damaged = bundle[:at] + bytes([bundle[at] ^ 1]) + bundle[at + 1 :]

    def load() -> None:
        try:
            guest._console.upload("ext-load native", damaged)
        except unibpf.Error as error:
            if cause in str(error):
                return
        raise unibpf.Error(f"the guest did not refuse a bundle with the words: {cause}")

    return timed(load)


def _requests(guest: unibpf.Guest, file: str, repeats: int) -> Steps:
    path, name = PROGRAMS / file, WORKLOADS[file]
    extension = guest.load(path, name)
    bundle = bytes(extension.bundle)

    def load(given: object = path, engine: str = "native") -> float:
        seconds = timed(partial(guest.load, given, name, engine=engine))  # type: ignore[arg-type]
        guest.extensions[-1].unload()
        return seconds

    def check() -> float:
        """Both bundles are uploaded. One is refused just before the check, and one just after."""
        before = _refusal(guest, bundle, bundle.index(extension.bundle.key), "does not trust")
        return _refusal(guest, bundle, len(bundle) - 65, "signature") - before

    def usual(step: Callable[[], float]) -> float:
        return median(step() for _ in range(repeats))

    steps: Steps = {
        TRIP: partial(timed, partial(guest._console.request, "hello")),
        RUN: partial(timed, partial(extension.run, b"Hello")),
        CHECK: check,
        BUNDLE: partial(load, extension.bundle),
        **{f"cached load on {engine}": partial(load, engine=engine) for engine in ENGINES},
    }
    brief: Steps = {label: partial(usual, step) for label, step in steps.items()}
    return brief | {FIRST: partial(uncached, load)}


def _starts(run: Run) -> Steps:
    program = PROGRAMS / "hash.c"
    commands: dict[str, list[object]] = {
        BARE: [sys.executable, "-c", "pass"],
        "import unibpf": [sys.executable, "-c", "import unibpf"],
        "unibpf --help": [*UNIBPF, "--help"],
        "unibpf verify": [*UNIBPF, "verify", program],
        "unibpf run --local": [*UNIBPF, "run", "--local", program],
    }
    return {name: partial(command, words, run.folder) for name, words in commands.items()}


def _copies(run: Run, click: str | None) -> Steps:
    source = capture(run.folder / "trace.pcap", run.pick(1_000_000, quick=10_000))
    (run.folder / "copy.click").write_text(COPY)
    words = [run.folder / "copy.click", f"IN={source}", f"OUT={run.folder / 'copy.pcap'}"]
    commands = {"UniBPF": [*UNIBPF, "net", "run"], **({"Click": [click]} if click else {})}
    return {name: partial(command, [*each, *words], run.folder) for name, each in commands.items()}


def _sizes(run: Run, name: str, in_vm: bool, rounds: int) -> None:
    feature = FEATURES[name]
    steps: Steps = {}
    usual = run.pick(feature.usual, quick=max(1, feature.usual // 20))
    with ExitStack() as held:
        for label, size in ((USUAL, usual), (LARGER, 10 * usual)):
            stage = held.enter_context(closing(Stage(size, in_vm, run.folder)))
            steps |= {f"{step} / {label}": each for step, each in feature.steps(stage).items()}
        run.compare(SIZES, _scaled(steps, 1e3), run.pick(rounds, quick=1))
    run.note("size", usual)


def measure(run: Run, click: str | None = None, rounds: int = 11) -> None:
    """`click` is the path of its binary."""
    run.need_qemu()
    if click and not shutil.which(click):
        raise unibpf.Error(f"there is no program {click}")
    if not click:
        run.skip("Click", "give --param click=PATH, with the binary of user-level Click")
    cases = {
        f"{name} {place}": (name, in_vm)
        for name in (*WORKLOADS, *FEATURES)
        for place, in_vm in PLACES.items()
        if in_vm or name in WORKLOADS or not FEATURES[name].needs_vm
    }
    for case in run.cases(["commands", "capture", *cases]):
        if case == "commands":
            run.compare(STARTS, _scaled(_starts(run), 1e3), rounds)
        elif case == "capture":
            run.compare(COPIES, _scaled(_copies(run, click), 1e3), rounds)
        elif cases[case][0] in FEATURES:
            _sizes(run, *cases[case], (rounds + 1) // 2)
        else:
            file, in_vm = cases[case]
            with unibpf.boot() if in_vm else unibpf.local() as guest:
                steps = _requests(guest, file, run.pick(21, quick=3))
                run.compare(LOADS, _scaled(steps, 1e6), rounds)


def _trips(times: dict[str, list[float]], load: str) -> list[float]:
    rounds = zip(times[load], times[CHECK], times[TRIP], strict=True)
    return [(whole - check) / trip for whole, check, trip in rounds]


def report(results: Results) -> Iterator[Exhibit]:
    yield Table.of("requests", "Requests, µs", "Program", results[LOADS])
    in_vm = {case: times for case, times in results[LOADS].items() if case.endswith("VM")}
    loads = [BUNDLE, *(f"cached load on {engine}" for engine in ENGINES)]
    trips = {
        case: {RUN: ratios(times, RUN, TRIP), **{load: _trips(times, load) for load in loads}}
        for case, times in in_vm.items()
    }
    title = "The same in bare round trips, beyond the guest's signature check"
    yield Bars("trips", title, "Round trips", trips)
    yield Table.of("trips", title, "Program", trips)
    for case, each in trips.items():
        for step, most in ((RUN, 1.5), ("cached load on native", 3)):
            says = f"One {step} of {case} takes at most {most} bare round trips."
            yield Claim.of(_TARGET, says, each[step], "round trips", high=most)

    starts = results[STARTS].get("commands", {})
    rows = [[name, spread(ms), spread(ratios(starts, name, BARE))] for name, ms in starts.items()]
    yield Table("starts", "Starting a command", ["Command", "ms", "Bare interpreters"], rows)
    for name in ("import unibpf", "unibpf --help"):
        says = f"{name} takes at most 5 times a bare interpreter's start."
        yield Claim.of(_TARGET, says, ratios(starts, name, BARE), "times", high=5)
    title = "From one capture file to another, with the command's start"
    yield Table.beside("capture", title, "Task", results[COPIES], "ms", peer="Click")

    rows = [
        [
            f"{results.facts[case]['size']:,} {case}",
            step,
            *map(spread, (ms[USUAL], ms[LARGER], ratios(ms, LARGER, USUAL))),
        ]
        for case, samples in results[SIZES].items()
        for step, ms in regroup(samples).items()
    ]
    heading = ["Usual size", "Step", "ms", "At ten times the size, ms", "Times as long"]
    yield Table("sizes", "Each feature at two sizes", heading, rows)
