"""Views of a pipeline: its graph, and what each element has counted."""

from __future__ import annotations

import base64
import subprocess
from collections.abc import Sequence

from unibpf.errors import Error
from unibpf.guests.element import Counters, Element
from unibpf.guests.extension import Extension
from unibpf.guests.pipeline import Pipeline
from unibpf.net import drawing
from unibpf.net.graph import Configuration
from unibpf.notebook import programs
from unibpf.notebook.markup import Html, counted, join, mono, note, table, tag, title
from unibpf.tools import GRAPHVIZ

_MOST_ELEMENTS, _MOST_LINKS, _MOST_IN_A_ROW = 80, 200, 7
_TIME_LIMIT = 10
# An image cannot follow the page's theme, so these colours are for both.
_LOOK = (
    *("-Gbgcolor=transparent", "-Nfontsize=11", "-Ncolor=#3c8cdc", "-Nfillcolor=#dcebfa"),
    *("-Ecolor=#808080", "-Efontcolor=#808080", "-Efontsize=11", "-Efontname=sans-serif"),
    "-Elabeldistance=1.8",
)


def _graph(elements: Sequence[drawing.Drawable], counters: Sequence[Counters] | None) -> Html:
    if len(elements) > _MOST_ELEMENTS or sum(len(each.links) for each in elements) > _MOST_LINKS:
        return note("It is too large to draw here.")
    source = drawing.dot(elements, counters).replace("style=rounded", 'style="rounded,filled"', 1)
    direction = f"-Grankdir={'LR' if len(elements) <= _MOST_IN_A_ROW else 'TB'}"
    try:
        drawn = subprocess.run(
            [GRAPHVIZ.require(), "-Tsvg", direction, *_LOOK],
            input=source.encode(),
            capture_output=True,
            timeout=_TIME_LIMIT,
            check=True,
        )
    except Error as missing:
        return note(missing)
    except subprocess.SubprocessError:
        return note("Graphviz could not draw it.")
    # As an image, nothing in it can run or reach the page.
    address = f"data:image/svg+xml;base64,{base64.b64encode(drawn.stdout).decode()}"
    return tag("img", src=address, alt="The graph of the pipeline", style="max-width:100%")


def _counts(rows: Sequence[tuple[Element, Counters]]) -> Html:
    def cells(row: tuple[Element, Counters]) -> list[object]:
        each, counters = row
        figures = counters.packets, sum(counters.drops.values())
        return [mono(each.element_name), each.kind, *figures, ", ".join(drawing.facts(counters))]

    return table(["element", "class", ">packets", ">dropped", ""], rows, cells)


def pipeline(shown: Pipeline) -> Html:
    elements = list(shown.values())
    counters = [each.counters for each in elements]
    return join(
        title("Pipeline", counted(len(elements), "element")),
        _graph(elements, counters),
        _counts(list(zip(elements, counters, strict=True))),
    )


def element(shown: Element) -> Html:
    program = programs.extension(shown, unfolded=False) if isinstance(shown, Extension) else ""
    return join(_counts([(shown, shown.counters)]), program)


def configuration(shown: Configuration) -> Html:
    elements = drawing.of(shown)

    def cells(each: drawing.Drawable) -> list[object]:
        following = ", ".join(elements[to].element_name for to, _ in each.links)
        return [mono(each.element_name), each.kind, mono(following)]

    return join(
        title("Configuration", counted(len(elements), "element")),
        _graph(elements, None),
        table(["element", "class", "sends to"], elements, cells),
    )
