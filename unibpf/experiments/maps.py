"""Filling and dumping a hash map from Python, in this process, beside libbpf's batch calls."""

import random
from array import array
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial

import unibpf
from unibpf.experiments import (
    PROGRAMS,
    Bars,
    Exhibit,
    Results,
    Run,
    Table,
    linux,
    peers,
    timed,
)
from unibpf.toolchain.program import MapType

SECONDS = 3, 50
TASKS = ("Fill from bytes", "Dump to bytes", "Fill from a dict", "Dump to a dict")


def _each_ns(work: Sequence[Callable[[], object]], count: int) -> dict[str, float]:
    return {f"{task}, ns": timed(w) / count * 1e9 for task, w in zip(TASKS, work, strict=True)}


def _ours(guest: unibpf.Guest, entries: dict[int, int]) -> dict[str, float]:
    file, flags = PROGRAMS / "benchmarks/large_map.c", [f"-DENTRIES={len(entries)}"]
    with guest.load(file, cflags=flags) as first, guest.load(file, cflags=flags) as second:
        typed, raw = first.maps["table"], second.maps["table"]
        packed = b"".join(
            k.to_bytes(4, "little") + v.to_bytes(8, "little") for k, v in entries.items()
        )
        work = (
            partial(raw.update_bytes, packed),
            raw.dump_bytes,
            partial(typed.update, entries),
            typed.dump,
        )
        figures = _each_ns(work, len(entries))
        if raw.dump() != entries:
            raise unibpf.Error("the map does not hold what it was given")
    return figures


def _linux(entries: dict[int, int]) -> dict[str, float]:
    create = partial(linux.KernelMap.create, MapType.HASH, 4, 8, len(entries))

    def columns() -> tuple[bytes, bytes]:
        return array("I", entries).tobytes(), array("Q", entries.values()).tobytes()

    def dump() -> dict[int, int]:
        keys, values = typed.dump_batch()
        return dict(zip(keys.cast("I"), values.cast("Q"), strict=True))

    with closing(create()) as raw, closing(create()) as typed:
        fill = partial(raw.update_batch, *columns())
        work = fill, raw.dump_batch, lambda: typed.update_batch(*columns()), dump
        figures = _each_ns(work, len(entries))
        if dump() != entries:
            raise unibpf.Error("Linux's map does not hold what it was given")
    return figures


def measure(run: Run, rounds: int = 7) -> None:
    with unibpf.local() as guest:
        for size in run.cases(run.pick([100_000, 1_000_000], quick=[100_000])):
            entries = {key: key * 3 for key in random.Random(run.seed).sample(range(2**32), size)}
            contenders = {"UniBPF": partial(_ours, guest, entries)}
            with run.optional("Linux"):
                peers.need_linux()
                contenders["Linux"] = partial(_linux, entries)
            run.compare(f"{TASKS[0]}, ns", contenders, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    grid = {
        f"{task}, {int(size):,} entries": samples
        for task in TASKS
        for size, samples in results[f"{task}, ns"].items()
    }
    title = "Moving a hash map between Python and a guest in this process"
    yield Bars("time", title, "Time for an entry, ns", grid)
    yield Table.beside("time", title, "Task", grid, "ns", peer="Linux")
