"""From samples to the figures that a report shows."""

from collections.abc import Iterable, Mapping, Sequence
from math import floor, log10
from statistics import geometric_mean, median

METHOD = (
    "A figure is the median, with its 95% confidence interval in brackets or as a whisker. "
    "With fewer than six samples, the interval is their whole range, and is less sure than that."
)


class Estimate(str):
    """Text that still knows its unrounded median and interval."""

    numbers: tuple[float, float, float]


def interval(samples: Sequence[float]) -> tuple[float, float]:
    """The median's 95% confidence interval, from ranks, so that it assumes no distribution."""
    ranked, count = sorted(samples), len(samples)
    # The median lies below the sample of some rank if at most that many fell below the median.
    rank, ways, below = 0, count, 1 + count
    while below * 40 <= 2**count:
        rank += 1
        ways = ways * (count - rank) // (rank + 1)
        below += ways
    return ranked[rank], ranked[-1 - rank]


def number(value: float, like: float | None = None) -> str:
    """To three significant digits, or to as many decimals as `like` gets."""
    scale = abs(float(f"{value if like is None else like:.3g}"))
    if like is None and value == round(value):
        return f"{value:z,.0f}"
    return f"{value:z,.{max(0, 2 - floor(log10(scale))) if scale else 0}f}"


def spread(samples: Sequence[float]) -> str:
    """The median and its interval, as in `2.62 (2.61 to 2.63)`. No samples give no number."""
    if not samples:
        return "not measured"
    middle, (low, high) = median(samples), interval(samples)
    like = max(abs(middle), (high - low) / 2)
    ends = "" if low == high else f" ({number(low, like)} to {number(high, like)})"
    estimate = Estimate(number(middle, like if ends else None) + ends)
    estimate.numbers = middle, low, high
    return estimate


def ratios(samples: Mapping[str, Sequence[float]], over: str, under: str) -> list[float]:
    """Round by round, so that drift cancels. There are none if either contender was skipped."""
    if over not in samples or under not in samples:
        return []
    return [a / b for a, b in zip(samples[over], samples[under], strict=True)]


def differences(samples: Mapping[str, Sequence[float]], of: str, less: str) -> list[float]:
    """Like `ratios`."""
    if of not in samples or less not in samples:
        return []
    return [a - b for a, b in zip(samples[of], samples[less], strict=True)]


def percent_more(samples: Mapping[str, Sequence[float]], of: str, than: str) -> list[float]:
    """Like `ratios`."""
    return [100 * (ratio - 1) for ratio in ratios(samples, of, than)]


def geometric_means(series: Iterable[Sequence[float]]) -> list[float]:
    """Over several cases, round by round. Cases with no samples are left out."""
    return [geometric_mean(each) for each in zip(*filter(None, series), strict=True)]


def regroup(samples: Mapping[str, list[float]]) -> dict[str, dict[str, list[float]]]:
    """Contenders named `case / contender`, which took turns together, as a grid."""
    grid: dict[str, dict[str, list[float]]] = {}
    for name, figures in samples.items():
        case, _, contender = name.rpartition(" / ")
        grid.setdefault(case, {})[contender] = figures
    return grid
