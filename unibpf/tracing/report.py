"""A trace's results as text."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from unibpf.columns import columns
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


def key_of(group: Group) -> str:
    return "(unreadable)" if group.key is None else str(group.key)


def histograms(groups: Iterable[Group]) -> dict[str, dict[int, int]]:
    """For each function that has been timed, that of all its groups, with its gaps filled in."""
    merged: dict[str, Counter[int]] = {}
    for group in (each for each in groups if each.histogram):
        merged.setdefault(group.function, Counter()).update(group.histogram)

    def filled(counts: Counter[int]) -> dict[int, int]:
        lengths = range(min(counts).bit_length() - 1, max(counts).bit_length())
        return {1 << bits: counts[1 << bits] for bits in lengths}

    return {function: filled(counts) for function, counts in merged.items()}


def _table(groups: Sequence[Group], by: str | None, timed: bool) -> str:
    names = ["function", *([by] if by else [])]
    rows = [[*names, "calls", *(["total", "mean", "longest"] * timed)]]
    for group in groups:
        times = (group.total_ns, group.total_ns / (group.calls or 1), group.longest_ns)
        figures = [str(group.calls), *map(duration, times * timed)]
        rows.append([group.function, *([key_of(group)] if by else []), *figures])
    return columns(rows, right=range(len(names), len(rows[0])))


def _bars(counts: Mapping[int, int]) -> Iterator[str]:
    for limit, calls in counts.items():
        bar = "#" * -(-_BAR * calls // max(counts.values()))
        yield f"{duration(limit // 2):>8} to {duration(limit):>8} {calls:>10}  {bar}".rstrip()


def summary(groups: Sequence[Group], by: str | None, timed: bool, missed: Mapping[str, int]) -> str:
    # Of many functions, only those that ran are worth a row.
    lines = [_table([g for g in groups if g.calls or len(groups) <= 10], by, timed)]
    for function, counts in histograms(groups if timed else ()).items():
        lines += ["", plain(f"{function}:"), *_bars(counts)]
    lines += (f"{count} calls {MISSED[cause]}." for cause, count in missed.items() if count)
    return "\n".join(lines)
