"""Filling and dumping a hash map from Python, in this process, beside libbpf's batch calls."""

import random
from array import array
from collections import defaultdict
from functools import partial
from statistics import median

import unibpf
from experiments import linux
from experiments.harness import PROGRAMS, Samples, ratios, spread, table, timed
from unibpf.toolchain.program import MapType

SIZES = (100_000, 1_000_000)
ROUNDS = 7
TASKS = ("fill from bytes", "dump to bytes", "fill from a dict", "dump to a dict")


def _unibpf_round(guest: unibpf.Guest, entries: dict[int, int]) -> list[float]:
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
        seconds = [timed(each) for each in work]
        if raw.dump() != entries:
            raise SystemExit("the map does not hold what it was given")
    return seconds


def _linux_round(entries: dict[int, int]) -> list[float]:
    raw, typed = (linux.KernelMap.create(MapType.HASH, 4, 8, len(entries)) for _ in range(2))

    def columns() -> tuple[bytes, bytes]:
        return array("I", entries).tobytes(), array("Q", entries.values()).tobytes()

    def dump() -> dict[int, int]:
        keys, values = typed.dump_batch()
        return dict(zip(keys.cast("I"), values.cast("Q"), strict=True))

    fill = partial(raw.update_batch, *columns())
    work = fill, raw.dump_batch, lambda: typed.update_batch(*columns()), dump
    seconds = [timed(each) for each in work]
    if dump() != entries:
        raise SystemExit("Linux's map does not hold what it was given")
    raw.close()
    typed.close()
    return seconds


def measure() -> dict[str, Samples]:
    results: dict[str, Samples] = defaultdict(lambda: defaultdict(list))
    with unibpf.local() as guest:
        contenders = {"UniBPF": partial(_unibpf_round, guest)}
        if linux.available():
            contenders["Linux"] = partial(_linux_round)
        for size in SIZES:
            entries = {key: key * 3 for key in random.Random(1).sample(range(2**32), size)}
            for _ in range(ROUNDS):
                for name, one_round in contenders.items():
                    for task, seconds in zip(TASKS, one_round(entries), strict=True):
                        results[f"{task}, {size:,}"][name].append(seconds / size * 1e9)
    return results


def report(results: dict[str, Samples]) -> str:
    rows = []
    for task, samples in results.items():
        peer = ["not allowed here", ""]
        if "Linux" in samples:
            peer = [f"{median(samples['Linux']):.0f}", spread(ratios(samples, "Linux", "UniBPF"))]
        rows.append([task, f"{median(samples['UniBPF']):.0f}", *peer])
    return table(["Task, entries", "UniBPF, ns each", "Linux, ns each", "Times as fast"], rows)
