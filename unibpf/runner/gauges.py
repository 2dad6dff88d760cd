"""Small instruments that several experiments use."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter, sleep

from unibpf import Extension


def timed(work: Callable[[], object]) -> float:
    """The seconds that it takes."""
    start = perf_counter()
    work()
    return perf_counter() - start


def resident_mb(pid: int | str | None, *, peak: bool = False) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(re.findall(rf"{'VmHWM' if peak else 'VmRSS'}:\s*(\d+)", status)[0]) * 1024e-6


@contextmanager
def attached(probe: Extension, function: str) -> Iterator[None]:
    probe.attach(function)
    yield
    probe.detach()


def cpu_percent(pid: int | None, seconds: float) -> float:
    """Of all of a process's threads."""

    def used() -> float:
        threads = Path(f"/proc/{pid}/task").glob("*/schedstat")
        return sum(int(each.read_text().split()[0]) for each in threads) / 1e9

    before = used()
    elapsed = timed(lambda: sleep(seconds))
    return 100 * (used() - before) / elapsed
