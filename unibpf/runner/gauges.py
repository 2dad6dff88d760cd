"""Small instruments that several experiments use."""

import ctypes
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from time import clock_gettime, perf_counter, sleep

from unibpf import Error, Extension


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
    """Of all of a process's threads, even those that end meanwhile."""
    clock = ctypes.c_int()
    if not pid or ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise Error(f"there is no process {pid}")
    before = clock_gettime(clock.value)
    elapsed = timed(lambda: sleep(seconds))
    return 100 * (clock_gettime(clock.value) - before) / elapsed
