"""Views of a trace: its totals, its histograms and its log."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence

from unibpf.notebook.markup import (
    MOST_ROWS,
    Html,
    bar,
    beside,
    counted,
    join,
    mono,
    note,
    table,
    title,
)
from unibpf.tracing.log import Call
from unibpf.tracing.report import MISSED, duration
from unibpf.tracing.trace import Group, Trace

_MOST_HISTOGRAMS = 6


def _histogram(name: str, counts: Mapping[int, int]) -> Html:
    limits = [1 << n for n in range(min(counts).bit_length() - 1, max(counts).bit_length())]

    def cells(limit: int) -> list[object]:
        calls = counts.get(limit, 0)
        return [duration(limit // 2), duration(limit), calls, bar(calls, max(counts.values()))]

    return join(title(name), table([">from", ">to", ">calls", ""], limits, cells, len(limits)))


def _totals(shown: Sequence[Group], by: str | None, timed: bool) -> Html:
    def weight(each: Group) -> int:
        return each.total_ns if timed else each.calls

    largest = max(map(weight, shown), default=0)

    def cells(each: Group) -> list[object]:
        key = [mono("(unreadable)" if each.key is None else str(each.key))] if by else []
        times = each.total_ns / (each.calls or 1), each.longest_ns, each.total_ns
        figures = [each.calls, *map(duration, times * timed)]
        return [mono(each.function), *key, *figures, bar(weight(each), largest)]

    heads = ["function", *([by] if by else []), ">calls", *[">mean", ">longest", ">total"] * timed]
    return table([*heads, ""], shown, cells)


def trace(shown: Trace) -> Html:
    every = shown.groups()
    called = [each for each in every if each.calls]
    histograms: dict[str, Counter[int]] = {}
    for each in called * shown.timed:
        histograms.setdefault(each.function, Counter()).update(each.histogram)
    drawn = [(name, counts) for name, counts in histograms.items() if counts][:_MOST_HISTOGRAMS]
    remarks = [f"{count:,} calls {MISSED[why]}." for why, count in shown.missed.items() if count]
    if idle := len(every) - len(called):
        remarks.append(f"No calls of {counted(idle, 'function')}.")
    if len(histograms) > len(drawn):
        remarks.append("Each of groups() shows its own histogram.")
    return join(
        title("Trace", counted(sum(each.calls for each in called), "call")),
        _totals(called, shown.by, shown.timed),
        beside(*(_histogram(*each) for each in drawn)),
        *map(note, [*remarks, *shown.warnings[:10]]),
    )


def groups(shown: Sequence[Group]) -> Html:
    by = "key" if any(each.key is not None for each in shown) else None
    return _totals(shown, by, any(each.total_ns for each in shown))


def group(shown: Group) -> Html:
    timed = shown.total_ns and shown.histogram
    return join(groups([shown]), _histogram(shown.function, shown.histogram) if timed else "")


def calls(shown: Sequence[Call]) -> Html:
    def cells(each: Call) -> list[object]:
        arguments = ", ".join(f"{name}={value}" for name, value in each.arguments.items())
        time = None if each.ns is None else duration(each.ns)
        values = (None if value is None else mono(str(value)) for value in (each.key, each.result))
        return [mono(f"{each.function}({arguments})"), *values, time]

    heads = ["call", "key", ">result", ">time"]
    rows = [cells(each) for each in shown[:MOST_ROWS]]
    used = [n for n in range(len(heads)) if any(row[n] is not None for row in rows)]
    return table([heads[n] for n in used], shown, lambda each: [cells(each)[n] for n in used])
