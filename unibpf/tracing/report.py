"""A trace's results as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from unibpf.plain import plain

if TYPE_CHECKING:
    from unibpf.tracing.log import Call
    from unibpf.tracing.trace import Group

_BAR = 40
MISSED = {
    "skipped": "came while the runtime was busy, and were skipped",
    "ungrouped": "were not counted, as there were too many groups",
    "unlogged": "were counted, but found the log full",
}


def duration(ns: float) -> str:
    units = ((1e9, "s"), (1e6, "ms"), (1e3, "us"))
    scale, unit = next((each for each in units if ns >= 0.9995 * each[0]), (1, "ns"))
    return f"{ns / scale:.{3 if ns < 1e12 else 9}g} {unit}"


def call(logged: Call) -> str:
    arguments = ", ".join(f"{name}={value}" for name, value in logged.arguments.items())
    result = "" if logged.result is None else f" = {logged.result}"
    key = "" if logged.key is None else f"  [{logged.key}]"
    time = "" if logged.ns is None else f"  {duration(logged.ns)}"
    return plain(f"{logged.function}({arguments}){result}{key}{time}")


def _table(groups: Sequence[Group], by: str | None, timed: bool) -> Iterator[str]:
    names = ["function", *([by] if by else [])]
    rows = [[*names, "calls", *(["total", "mean", "longest"] * timed)]]
    for group in groups:
        key = "(unreadable)" if group.key is None else str(group.key)
        times = (group.total_ns, group.total_ns / (group.calls or 1), group.longest_ns)
        figures = [str(group.calls), *map(duration, times * timed)]
        rows.append([plain(cell) for cell in (group.function, *([key] if by else []), *figures)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        sides = "<" * len(names) + ">" * len(row)
        yield "  ".join(f"{c:{side}{w}}" for c, side, w in zip(row, sides, widths, strict=False))


def _histogram(counts: Mapping[int, int]) -> Iterator[str]:
    for bits in range(min(counts).bit_length() - 1, max(counts).bit_length()):
        calls = counts.get(1 << bits, 0)
        bar = "#" * -(-_BAR * calls // max(counts.values()))
        span = f"{duration((1 << bits) // 2):>8} to {duration(1 << bits):>8}"
        yield f"{span} {calls:>10}  {bar}".rstrip()


def summary(groups: Sequence[Group], by: str | None, timed: bool, missed: Mapping[str, int]) -> str:
    # Of many functions, only those that ran are worth a row.
    lines = list(_table([g for g in groups if g.calls or len(groups) <= 10], by, timed))
    histograms: dict[str, Counter[int]] = {}
    for group in groups:
        if timed and group.calls:
            histograms.setdefault(group.function, Counter()).update(group.histogram)
    for function, counts in histograms.items():
        lines += ["", plain(f"{function}:"), *_histogram(counts)]
    lines += (f"{count} calls {MISSED[cause]}." for cause, count in missed.items() if count)
    return "\n".join(lines)
