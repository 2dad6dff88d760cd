"""`guest.load` of C source: the first time, and again from the cache."""

import os
import tempfile
from functools import partial
from statistics import median

import unibpf
from experiments.harness import PROGRAMS, Samples, interleave, ratios, spread, table, timed

WORKLOADS = {"hash.c": None, "count_words.c": None, "benchmarks/stateful.c": "balance"}
ROUNDS = 11


def _load(guest: unibpf.Guest, file: str, cache: str | None) -> float:
    with tempfile.TemporaryDirectory() as empty:
        os.environ["XDG_CACHE_HOME"] = cache or empty
        seconds = timed(partial(guest.load, PROGRAMS / file, WORKLOADS[file]))
    guest.extensions[-1].unload()
    return seconds


def measure() -> dict[str, Samples]:
    results = {}
    with unibpf.local() as here, unibpf.boot() as vm, tempfile.TemporaryDirectory() as cache:
        for guest in (here, vm):
            for file in WORKLOADS:
                load = partial(_load, guest, file)
                contenders = {"first": partial(load, None), "again": partial(load, cache)}
                results[f"{file} {guest.place}"] = interleave(contenders, ROUNDS)
    del os.environ["XDG_CACHE_HOME"]
    return results


def report(results: dict[str, Samples]) -> str:
    rows = [
        [
            name,
            *(f"{median(samples[each]) * 1e3:.2f}" for each in ("first", "again")),
            spread(ratios(samples, "first", "again")),
        ]
        for name, samples in results.items()
    ]
    return table(["Program", "First, ms", "Again, ms", "Times as fast"], rows)
