"""Time and memory to verify, compile, sign and load (first thesis, sections 6.4 and 6.5.1)."""

import ctypes
import json
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from unittest.mock import patch

import unibpf
from unibpf.experiments import (
    PROGRAMS,
    Bars,
    Claim,
    Exhibit,
    Grid,
    Lines,
    Results,
    Run,
    Table,
    peers,
    ratios,
    resident_mb,
    spread,
    timed,
)
from unibpf.guests.connection import ENGINES
from unibpf.offline import resolve_spec
from unibpf.toolchain import build
from unibpf.toolchain.bundle import Claims, assemble
from unibpf.toolchain.keys import signing_key

SECONDS = 30, 150
FILES = {"Nop": "nop.c", "Hash": "branches.c", "Adds": "adds.S"}
SHAPES = {"straight": "adds.S", "branching": "forks.S"}
PEER = "stock PREVAIL"
TIME, GROWTH, HEAP = "Time, ms", "Growth of resident memory, MB", "The verifier's memory, MB"
LOAD, VERDICT = "Time to load, ms", "From linked instructions to a verdict, ms"
STEPS = ("clang", "link", "verify", "compile", "sign")
PAPER_MS = {"Nop": 8.82, "Hash": 12.05, "Adds": 43.60}
PAPER_KB = {"Nop": 3328, "Hash": 4096, "Adds": 5056}
PAPER_JIT_MS = {"Nop": 9.74, "Hash": 9.79, "Adds": 9.85}


class _Build:
    """The steps of a load, each to be taken by itself, once those before it have been."""

    def __init__(self, path: Path, *cflags: str) -> None:
        self.file, self.options = build.Input.read(path), build.Options(cflags=cflags)
        self.spec, self.key = resolve_spec(None), signing_key(None)

    def clang(self) -> None:
        with patch.dict(os.environ, UNIBPF_NO_CACHE="1"):
            self.object = self.file.compile(self.options)

    def link(self) -> None:
        (self.program,) = self.file.link(self.object, None, self.spec, self.options)

    def verify(self) -> None:
        self.verdict = self.options.verifier.verify(self.program, self.options)
        if self.verdict.denial:
            raise self.verdict.denial

    def compile(self) -> None:
        self.code = build.compile_checked([self.program], self.spec.architecture, self.options)

    def sign(self) -> None:
        claims = Claims(self.spec.abi, verified=True, verifier=self.options.verifier.name)
        code = {self.spec.architecture: self.code}
        self.bundle = assemble([self.program], code, claims, str(self.file.path), self.key)

    def steps(self) -> dict[str, Callable[[], None]]:
        return {name: getattr(self, name) for name in STEPS}


def _ms(work: Callable[[], object]) -> float:
    return timed(work) * 1e3


def _load(guest: unibpf.Guest, bundle: unibpf.Bundle, engine: str) -> float:
    ms = _ms(partial(guest.load, bundle, engine=engine))
    guest.extensions[-1].unload()
    return ms


def _time_steps(run: Run, built: _Build, rounds: int) -> None:
    for step in built.steps().values():
        step()
    run.note("instructions", built.verdict.instructions)
    run.record(HEAP, "UniBPF", [built.verdict.memory / 1e6])
    with unibpf.local() as guest:
        contenders = {name: partial(_ms, step) for name, step in built.steps().items()}
        run.compare(
            TIME, contenders | {"load": partial(_load, guest, built.bundle, "native")}, rounds
        )


def _print_growth(path: Path, *cflags: str) -> None:
    """Runs in a new process: one that has taken a step before keeps the memory for it."""
    built, growth = _Build(path, *cflags), {}
    with unibpf.local() as guest:
        for name, step in (built.steps() | {"load": lambda: guest.load(built.bundle)}).items():
            Path("/proc/self/clear_refs").write_text("5")  # the peak starts again from here
            before = resident_mb("self")
            step()
            growth[name] = max(resident_mb("self", peak=True) - before, 0)
    del growth["clang"]  # a process of its own
    print(json.dumps(growth))


def _weigh_steps(run: Run, built: _Build) -> None:
    command = [sys.executable, "-Pm", __name__, str(built.file.path), *built.options.cflags]
    taken = [
        json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        for _ in range(run.pick(6, quick=1))
    ]
    for step in taken[0]:
        run.record(GROWTH, step, [each[step] for each in taken])


def _beside_stock(run: Run, built: _Build, rounds: int) -> None:
    contenders = {"UniBPF": partial(_ms, built.verify)}
    with run.optional(PEER):
        stock = peers.stock_prevail(run)
        stock.verify.restype = ctypes.c_bool
        count = ctypes.c_size_t(len(built.program.instructions))
        theirs = partial(stock.verify, built.program.code, count)
        run.note("stock accepts", theirs())
        contenders[PEER] = partial(_ms, theirs)
    run.compare(VERDICT, contenders, rounds)


def measure(run: Run, rounds: int = 21) -> None:
    sizes = run.pick([10, 30, 100, 300, 1000, 3000, 10_000], quick=[10, 100, 1000])
    grown = {f"{shape} {size}": (file, size) for shape, file in SHAPES.items() for size in sizes}
    for case in run.cases([*FILES, *grown]):
        if case in grown:
            file, size = grown[case]
            built = _Build(PROGRAMS / "verification" / file, f"-DSIZE={size}")
            _time_steps(run, built, min(rounds, 7))
        else:
            built = _Build(PROGRAMS / "verification" / FILES[case])
            _time_steps(run, built, rounds)
            _beside_stock(run, built, rounds * (1 if case == "Adds" else 5))
            with run.optional("loading into a VM"):
                run.need_qemu()
                with unibpf.boot() as vm:
                    loads = {each: partial(_load, vm, built.bundle, each) for each in ENGINES}
                    run.compare(LOAD, loads, rounds)
        _weigh_steps(run, built)


def _thesis(results: Results) -> Iterator[Exhibit]:
    labels = {
        each: f"{each}, {results.facts[each]['instructions']:,} instructions" for each in FILES
    }

    def shown(metric: str) -> Grid:
        return {labels[each]: results[metric].get(each, {}) for each in FILES}

    def quoted(figures: dict[str, float], contender: str) -> dict[str, dict[str, float]]:
        return {labels[each]: {contender: figure} for each, figure in figures.items()}

    title = "Each step from source to a guest in this process"
    yield Bars("time", title, TIME, shown(TIME), log=True, paper=quoted(PAPER_MS, "verify"))
    yield Table.of("time", f"{title}, ms", "Program", shown(TIME))
    title = "The memory that each step adds to a new process"
    yield Bars("memory", title, GROWTH, shown(GROWTH))
    yield Table.of("memory", f"{title}, MB", "Program", shown(GROWTH))
    yield "A step's memory is its peak, and includes the code that it loads: for compile, LLVM's."
    if results[LOAD]:
        title = "Loading a signed bundle into a VM"
        yield Bars("load", title, LOAD, shown(LOAD), paper=quoted(PAPER_JIT_MS, "jit"))
        yield Table.of("load", f"{title}, ms", "Program", shown(LOAD))
    yield Table.beside("stock", VERDICT, "Program", shown(VERDICT), "ms", peer=PEER)
    for name in FILES:
        if results.facts[name].get("stock accepts") is False:
            yield f"Stock PREVAIL refuses {name}; its time is that to the refusal."

    source = "First thesis, section 6.4"
    for name, ms in PAPER_MS.items():
        says = f"Verifying {name} takes {ms} ms."
        yield Claim.of(source, says, results[TIME][name]["verify"], "ms", high=ms)
    for name, kb in PAPER_KB.items():
        says = f"A process that has verified {name} holds {kb:,} kB."
        added = spread(results[GROWTH][name]["verify"])
        yield Claim(source, says, f"Verifying adds {added} MB to a Python process.", None)
    each_ms = {
        name: [ms / results.facts[name]["instructions"] for ms in results[TIME][name]["verify"]]
        for name in FILES
    }
    says = "An instruction takes longer to verify in a program with branches."
    longer, unit = ratios(each_ms, "Hash", "Adds"), "times, Hash over Adds"
    yield Claim.of(source, says, longer, unit, low=1)
    says = "With branches, an instruction takes 3.9 times as long to verify."
    yield Claim.of(source, says, longer, unit, low=3.9 / 2, high=3.9 * 2)
    for name, ms in PAPER_JIT_MS.items():
        says = f"The JIT needs {ms} ms for {name}."
        loads = results[LOAD].get(name, {}).get("jit", [])
        yield Claim.of("First thesis, section 6.5.1", says, loads, "ms for the whole load", high=ms)


def report(results: Results) -> Iterator[Exhibit]:
    yield from _thesis(results)
    for shape in SHAPES:
        cases = {
            str(facts["instructions"]): case
            for case, facts in results.facts.items()
            if case.startswith(shape)
        }
        for name, metric in (("time", TIME), ("memory", GROWTH)):
            grid = {size: results[metric][case] for size, case in cases.items()}
            name, title = f"{name}-{shape}", f"{name.title()} as a {shape} program grows"
            log = metric == TIME
            yield Lines(name, title, metric, grid, "Instructions", log=log, log_across=True)
            yield Table.of(name, f"{title}: {metric}", "Instructions", grid)
    rows = [[case, spread(mb["UniBPF"])] for case, mb in results[HEAP].items()]
    yield Table("heap", "The most that the verifier has allocated", ["Program", "MB"], rows)


if __name__ == "__main__":
    _print_growth(Path(sys.argv[1]), *sys.argv[2:])
