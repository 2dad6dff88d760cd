"""What the experiments share: interleaved sampling, ratios and tables."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from statistics import median, quantiles
from time import perf_counter

from unibpf import Extension
from unibpf.guests.machine import accelerator

ROOT = Path(__file__).parent.parent
PROGRAMS = ROOT / "programs"

Samples = dict[str, list[float]]
"""For each contender, one figure from each round."""


def machine() -> str:
    model = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{model[0]}, {len(model)} cores; VMs under {accelerator()}"


def resident_mb(pid: int | str | None) -> float:
    return int(re.findall(r"VmRSS:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) * 1024e-6


def interleave(contenders: Mapping[str, Callable[[], float]], rounds: int) -> Samples:
    """Each round runs every contender, so that drift hits them alike. One more round warms up."""
    samples: Samples = {name: [] for name in contenders}
    for number in range(rounds + 1):
        for name in sorted(contenders, reverse=number % 2 == 1):
            samples[name].append(contenders[name]())
    return {name: figures[1:] for name, figures in samples.items()}


def timed(work: Callable[[], object]) -> float:
    start = perf_counter()
    work()
    return perf_counter() - start


@contextmanager
def attached(probe: Extension, function: str) -> Iterator[None]:
    probe.attach(function)
    yield
    probe.detach()


def ratios(samples: Samples, over: str, under: str) -> list[float]:
    return [a / b for a, b in zip(samples[over], samples[under], strict=True)]


def spread(figures: Sequence[float], digits: int = 2) -> str:
    """The median, and the first and third quartile."""
    low, _, high = quantiles(figures)
    return f"{median(figures):.{digits}f} ({low:.{digits}f} to {high:.{digits}f})"


def table(heading: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = (heading, ["---"] * len(heading), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)
