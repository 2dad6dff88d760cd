"""What an experiment's `report` yields. A `name` becomes part of a file's name."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from math import inf

from unibpf.runner.summaries import interval, ratios, spread

_Grid = Mapping[str, Mapping[str, Sequence[float]]]


@dataclass(frozen=True)
class Table:
    name: str
    title: str
    heading: Sequence[str]
    rows: Sequence[Sequence[str]]

    @classmethod
    def of(cls, name: str, title: str, corner: str, grid: _Grid) -> Table:
        """A row for each case, and a column for each contender."""
        columns = contenders(grid)
        rows = [[case, *(spread(grid[case].get(each, ())) for each in columns)] for case in grid]
        return cls(name, title, [corner, *columns], rows)

    @classmethod
    def beside(
        cls, name: str, title: str, corner: str, grid: _Grid, unit: str, *, peer: str
    ) -> Table:
        """The times of the contender `UniBPF` and of a peer, and their ratio."""
        rows = [
            [case, *map(spread, (each["UniBPF"], each.get(peer, ()), ratios(each, peer, "UniBPF")))]
            for case, each in grid.items()
        ]
        return cls(
            name, title, [corner, f"UniBPF, {unit}", f"{peer}, {unit}", "Times as fast"], rows
        )


@dataclass(frozen=True)
class Bars:
    """A group of bars for each case. `paper` holds a paper's own figures, marked as such."""

    name: str
    title: str
    metric: str
    grid: _Grid
    log: bool = False
    paper: Mapping[str, Mapping[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Lines:
    """A line for each contender. The cases are numbers, which `across` names."""

    name: str
    title: str
    metric: str
    grid: _Grid
    across: str
    log: bool = False
    log_across: bool = False


@dataclass(frozen=True)
class Claim:
    """What a paper says, and what was measured. `holds` is None if the two cannot be compared."""

    source: str
    says: str
    measured: str
    holds: bool | None

    @classmethod
    def of(
        cls,
        source: str,
        says: str,
        samples: Sequence[float],
        unit: str,
        *,
        low: float = -inf,
        high: float = inf,
    ) -> Claim:
        """It holds if the whole interval lies between the bounds, and fails if none of it does."""
        if not samples:
            return cls(source, says, "Not measured.", None)
        bounds = [f"at least {low:g}"] * (low > -inf) + [f"at most {high:g}"] * (high < inf)
        least, most = interval(samples)
        inside, outside = low <= least and most <= high, most < low or high < least
        few = f", from a sample of only {len(samples)}" * (len(samples) < 6)
        measured = f"{spread(samples)} {unit}{few}; to agree, {' and '.join(bounds)}."
        decided = len(samples) > 2 and (inside or outside)
        return cls(source, says, measured, inside if decided else None)


Exhibit = Table | Bars | Lines | Claim | str
"""Text is a paragraph."""


def contenders(grid: _Grid) -> list[str]:
    return list(dict.fromkeys(name for samples in grid.values() for name in samples))
