"""Draws figures. A contender has the same colour in all of them."""

import io
from collections.abc import Sequence
from itertools import cycle
from statistics import median
from textwrap import fill
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from unibpf.plain import plain
from unibpf.runner.exhibits import Bars, Lines, contenders
from unibpf.runner.summaries import interval, number

# Okabe and Ito's colours, and then Tol's muted ones: both can be told apart with colour blindness.
_COLOURS = {
    "native": "#0072B2",
    "UniBPF": "#0072B2",
    "jit": "#E69F00",
    "interp": "#009E73",
    "stock": "#D55E00",
    "Linux": "#CC79A7",
    "Click": "#56B4E9",
    "C": "#444444",
    "no": "#AAAAAA",
}
_OTHERS = "#332288", "#DDCC77", "#882255", "#88CCEE", "#999933", "#AA4499", "#44AA99"
_HATCHES = "", "/////", ".....", "xxxxx", "|||||", "\\\\\\\\\\"
_MARKERS = "os^vPX<>"
_STYLE: Any = {
    "font.size": 8.5,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "grid.color": "#E4E4E4",
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,  # publishers refuse Type 3
}
_WIDTH, _TALLEST = 6.5, 7.2
_WHISKER: Any = {"ecolor": "black", "elinewidth": 0.8, "capsize": 1.8, "capthick": 0.8}
_PAPER = "the paper's figure"


class _Look(NamedTuple):
    colour: str
    hatch: str
    marker: str


def _family(name: str) -> str:
    return name.partition(" ")[0].rstrip(",")


def _looks(names: Sequence[str], others: list[str]) -> dict[str, _Look]:
    """The first word gives the colour, so `native, no box` is a hatched `native`."""
    others += [name for name in names if name not in others and _family(name) not in _COLOURS]
    markers, looks = cycle(_MARKERS), dict[str, _Look]()
    for name in sorted(names, key=lambda name: name not in _COLOURS):
        family = _family(name)
        colour = _COLOURS.get(family) or _OTHERS[others.index(name) % len(_OTHERS)]
        taken = sum(look.colour == colour for look in looks.values())
        variant = max(taken, name.startswith(f"{family}, ") and family in _COLOURS)
        looks[name] = _Look(colour, _HATCHES[variant % len(_HATCHES)], next(markers))
    return looks


def _errors(series: Sequence[Sequence[float]]) -> tuple[list[float], list[list[float]]]:
    middles = [median(each) for each in series]
    ends = list(zip(middles, map(interval, series), strict=True))
    return middles, [[m - low for m, (low, _) in ends], [high - m for m, (_, high) in ends]]


def _scale(axes: Axes, which: str, *, log: bool) -> None:
    axis = getattr(axes, f"{which}axis")
    if log:
        getattr(axes, f"set_{which}scale")("log")
        low, high = axis.get_view_interval()
        axis.set_major_locator(LogLocator(subs=(1,) if high > 200 * low else (1, 2, 5)))
        axis.set_minor_formatter(NullFormatter())
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:z,.10g}"))


def _bars(figure: Figure, bars: Bars, looks: dict[str, _Look]) -> Axes:
    """On a logarithmic axis a bar's length would mean nothing, so there it is a point."""
    axes = figure.add_subplot()
    places, ticks, row = dict[str, dict[str, float]](), [], 0.0
    for case, samples in bars.grid.items():
        for number_in_case, name in enumerate(samples):
            places.setdefault(name, {})[case] = row + number_in_case
        ticks.append(row + (len(samples) - 1) / 2)
        row += len(samples) + 0.7
        if bars.log:
            axes.axhline(row - 0.85, color="#E4E4E4", linewidth=0.8)
    height = 0.15 * max(row, 5)
    crowded = height > _TALLEST  # it must fit a page, so its numbers are left to the table
    figure.set_size_inches(_WIDTH, 1.45 + min(height, _TALLEST) + 0.18 * (len(looks) // 4))

    for name, own in places.items():
        look, rows = looks[name], list(own.values())
        middles, errors = _errors([bars.grid[case][name] for case in own])
        style: Any = {"xerr": errors, "color": look.colour, "label": plain(name)}
        if bars.log:
            axes.errorbar(
                middles, rows, fmt=look.marker, markersize=3 if crowded else 5, **style, **_WHISKER
            )
        else:
            style |= {"hatch": look.hatch, "edgecolor": "white", "linewidth": 0}
            axes.barh(rows, middles, 0.9, error_kw=_WHISKER, **style)
        for case, middle, above in () if crowded else zip(own, middles, errors[1], strict=True):
            end = middle + above if bars.log else max(middle + above, 0)
            end = max(end, bars.paper.get(case, {}).get(name, end))
            axes.annotate(
                number(middle),
                (end, own[case]),
                (6, 0),
                textcoords="offset points",
                va="center",
                size=7,
            )
    quoted = [
        (value, places[name][case])
        for case, values in bars.paper.items()
        for name, value in values.items()
        if case in places.get(name, ())
    ]
    if quoted:
        axes.plot(*zip(*quoted, strict=True), "kD", fillstyle="none", markersize=5, label=_PAPER)

    axes.set_yticks(ticks, [fill(plain(case), 34) for case in bars.grid])
    axes.set_ylim(row - 0.85, -0.85)
    axes.margins(x=0.1)
    axes.tick_params(axis="y", length=0)
    axes.set_xlabel(plain(bars.metric))
    axes.grid(axis="x")
    _scale(axes, "x", log=bars.log)
    return axes


def _lines(figure: Figure, lines: Lines, looks: dict[str, _Look]) -> Axes:
    figure.set_size_inches(_WIDTH, 3.8)
    axes = figure.add_subplot()
    for name in contenders(lines.grid):
        cases = sorted((case for case in lines.grid if name in lines.grid[case]), key=float)
        middles, errors = _errors([lines.grid[case][name] for case in cases])
        style = f"{looks[name].marker}{'--' if looks[name].hatch else '-'}"
        look: Any = {"color": looks[name].colour, "markersize": 4, "label": plain(name), **_WHISKER}
        axes.errorbar(list(map(float, cases)), middles, errors, fmt=style, **look)
    axes.set(xlabel=plain(lines.across), ylabel=plain(lines.metric))
    if not lines.log:
        low, high = axes.get_ylim()
        axes.set_ylim(min(0, low), high + 0.05 * abs(high))
    axes.grid()
    _scale(axes, "x", log=lines.log_across)
    _scale(axes, "y", log=lines.log)
    return axes


def _method(exhibit: Bars | Lines) -> str:
    counts = [len(each) for samples in exhibit.grid.values() for each in samples.values()]
    if max(counts) == 1:
        return "Single samples."
    whiskers = "the range of few samples" if min(counts) < 6 else "95% confidence intervals"
    return f"Medians, with {whiskers}."


def draw(exhibit: Bars | Lines, machine: str, others: list[str]) -> dict[str, bytes]:
    """The figure's files, by their suffix.

    `others` gathers the contenders with no fixed colour, so that they keep theirs in the next one.
    """
    looks, caption = _looks(contenders(exhibit.grid), others), f"{_method(exhibit)} {machine}"
    with matplotlib.rc_context(_STYLE):
        figure = Figure(layout="constrained")
        axes = (
            _bars(figure, exhibit, looks)
            if isinstance(exhibit, Bars)
            else _lines(figure, exhibit, looks)
        )
        figure.suptitle(fill(plain(exhibit.title), 72), x=0.01, ha="left", size=10, weight="bold")
        handles, labels = axes.get_legend_handles_labels()
        caption += " The paper's figures were not measured here." * (_PAPER in labels)
        figure.supxlabel(fill(plain(caption), 125), x=0.01, ha="left", size=6.5, color="#555555")
        fit = sum(len(label) + 6 for label in labels) <= 84
        order = sorted(range(len(labels)), key=lambda n: labels[n] == _PAPER)
        axes.legend(
            [handles[n] for n in order],
            [labels[n] for n in order],
            loc="lower right",
            bbox_to_anchor=(1, 1),
            ncols=len(labels) if fit else max(1, 80 // (max(map(len, labels)) + 6)),
            frameon=False,
            borderaxespad=0.1,
            columnspacing=1.2,
        )
        drawn = {"png": io.BytesIO(), "pdf": io.BytesIO()}
        figure.savefig(drawn["png"], format="png", dpi=170)
        figure.savefig(drawn["pdf"], format="pdf", metadata={"CreationDate": None})
    return {suffix: file.getvalue() for suffix, file in drawn.items()}
