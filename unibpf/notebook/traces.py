"""Views of a trace: its totals, its histograms and its log."""

from __future__ import annotations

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
from unibpf.tracing.report import MISSED, duration, histograms, key_of
from unibpf.tracing.trace import Group, Trace

_MOST_HISTOGRAMS = 6


def _histogram(name: str, counts: Mapping[int, int]) -> Html:
    def cells(limit: int) -> list[object]:
        calls = counts[limit]
        return [duration(limit // 2), duration(limit), calls, bar(calls, max(counts.values()))]

    return join(title(name), table([">from", ">to", ">calls", ""], [*counts], cells, len(counts)))


def _totals(shown: Sequence[Group], by: str | None, timed: bool) -> Html:
    def weight(each: Group) -> int:
        return each.total_ns if timed else each.calls

    largest = max(map(weight, shown), default=0)

    def cells(each: Group) -> list[object]:
        key = [mono(key_of(each))] if by else []
        times = each.total_ns / (each.calls or 1), each.longest_ns, each.total_ns
        figures = [each.calls, *map(duration, times * timed)]
        return [mono(each.function), *key, *figures, bar(weight(each), largest)]

    heads = ["function", *([by] if by else []), ">calls", *[">mean", ">longest", ">total"] * timed]
    return table([*heads, ""], shown, cells)


def trace(shown: Trace) -> Html:
    every = shown.groups()
    called = [each for each in every if each.calls]
    timed = list(histograms(called * shown.timed).items())
    remarks = [f"{count:,} calls {MISSED[why]}." for why, count in shown.missed.items() if count]
    if idle := len(every) - len(called):
        remarks.append(f"No calls of {counted(idle, 'function')}.")
    if len(timed) > _MOST_HISTOGRAMS:
        remarks.append("Each of groups() shows its own histogram.")
    return join(
        title("Trace", counted(sum(each.calls for each in called), "call")),
        _totals(called, shown.by, shown.timed),
        beside(*(_histogram(*each) for each in timed[:_MOST_HISTOGRAMS])),
        *map(note, [*remarks, *shown.warnings[:10]]),
    )


def groups(shown: Sequence[Group]) -> Html:
    by = "key" if any(each.key is not None for each in shown) else None
    return _totals(shown, by, any(each.total_ns for each in shown))


def group(shown: Group) -> Html:
    timed = histograms([shown] if shown.total_ns else [])
    return join(groups([shown]), *(_histogram(*each) for each in timed.items()))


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
