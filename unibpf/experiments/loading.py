"""`guest.load` of C source: the first time, and again from the cache."""

import os
import tempfile
from collections.abc import Iterator
from functools import partial
from unittest.mock import patch

import unibpf
from unibpf.experiments import PROGRAMS, Bars, Exhibit, Results, Run, Table, ratios, spread, timed

WORKLOADS = {"hash.c": None, "count_words.c": None, "benchmarks/stateful.c": "balance"}
SECONDS = 6, 15
TIME = "Time to load, ms"


def _load(guest: unibpf.Guest, file: str, cache: str | None) -> float:
    with (
        tempfile.TemporaryDirectory() as empty,
        patch.dict(os.environ, XDG_CACHE_HOME=cache or empty),
    ):
        seconds = timed(partial(guest.load, PROGRAMS / file, WORKLOADS[file]))
    guest.extensions[-1].unload()
    return seconds * 1e3


def measure(run: Run, rounds: int = 11) -> None:
    run.need_qemu()
    with unibpf.local() as here, unibpf.boot() as vm, tempfile.TemporaryDirectory() as cache:
        loads = {
            f"{file} {guest.place}": partial(_load, guest, file)
            for guest in (here, vm)
            for file in WORKLOADS
        }
        for case in run.cases(loads):
            contenders = {"first": partial(loads[case], None), "again": partial(loads[case], cache)}
            run.compare(TIME, contenders, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    times = results[TIME]
    yield Bars("time", "Loading C source", TIME, times, log=True)
    rows = [
        [case, spread(ms["first"]), spread(ms["again"]), spread(ratios(ms, "first", "again"))]
        for case, ms in times.items()
    ]
    yield Table(
        "time", "Loading C source", ["Program", "First, ms", "Again, ms", "Times as fast"], rows
    )
