"""The pieces of every view. All text is escaped and bounded here, and nowhere else.

Styles are inline, since Jupyter removes style sheets from a notebook that it has not run. Text
keeps the page's colour and backgrounds are translucent, so a view suits light and dark themes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from html import escape
from typing import Any, TypeVar

from unibpf.plain import plain

MOST_ROWS = 40
_MOST_LINES = 400
_LONGEST_TEXT, _LONGEST_VALUE = 1000, 200
_BAR = 200  # pixels

RED, GREEN, BLUE, GREY = "230,70,60", "30,160,110", "60,140,220", "128,128,128"
_LEFT, _RIGHT = "text-align:left", "text-align:right"

Item = TypeVar("Item")


class Html(str):
    """Markup that was made here. Any other value is text."""


def join(*parts: object) -> Html:
    return Html("".join(each if isinstance(each, Html) else _text(each) for each in parts))


def _text(value: object, most: int = _LONGEST_TEXT) -> Html:
    text = f"{value:,}" if type(value) is int and abs(value) >= 100_000 else str(value)
    return Html(escape(plain(text[:most])) + "…" * (len(text) > most))


def tag(name: str, *parts: object, **attributes: str) -> Html:
    listed = "".join(f' {key}="{escape(value)}"' for key, value in attributes.items())
    return Html(f"<{name}{listed}>{join(*parts)}" + f"</{name}>" * (name != "img"))


def page(*parts: object) -> Html:
    # Without these classes, MathJax would run whatever stands between two dollar signs.
    return tag("div", *parts, **{"class": "tex2jax_ignore mathjax_ignore"})


def mono(value: object) -> Html:
    style = "font-family:monospace;white-space:pre-wrap"
    return tag("span", _text(value, _LONGEST_VALUE), style=style)


def badge(text: str, colour: str = GREY) -> Html:
    style = f"background-color:rgba({colour},0.25);border-radius:4px;padding:1px 6px"
    return tag("span", text, style=style)


def title(name: object, *remarks: object) -> Html:
    spaced = (part for each in remarks if each for part in (" ", each))
    return tag("div", tag("b", name), *spaced, style="margin:6px 0")


def note(*parts: object) -> Html:
    return tag("div", *parts, style="margin:4px 0;opacity:0.75")


def folded(summary: str, *parts: object, is_open: bool = False) -> Html:
    head = tag("summary", summary, style="cursor:pointer;margin:4px 0")
    return tag("details", head, *parts, **({"open": ""} if is_open else {}))


def bar(value: float, largest: float) -> Html:
    width = max(1, round(_BAR * value / largest)) if 0 < value <= largest else 0
    return tag("div", style=f"width:{width}px;height:12px;background-color:rgb({BLUE})")


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or f'{noun}s'}"


def table(
    heads: Sequence[str],
    items: Sequence[Item],
    cells: Callable[[Item], Iterable[Any]],
    most: int = MOST_ROWS,
) -> Html:
    """A head that starts with `>` is of a column of figures. Only the rows shown are made."""
    if not items:
        return Html()
    sides = [_RIGHT if head.startswith(">") else _LEFT for head in heads]

    def row(kind: str, values: Iterable[Any]) -> Html:
        pairs = zip(values, sides, strict=True)
        return tag("tr", *(tag(kind, "" if v is None else v, style=side) for v, side in pairs))

    top = tag("thead", row("th", (head.removeprefix(">") for head in heads)))
    body = tag("tbody", *(row("td", cells(item)) for item in items[:most]))
    return join(tag("table", top, body, style="margin:4px 0"), _rest(len(items) - most, "row"))


def _rest(number: int, noun: str) -> Html:
    return note(f"{counted(number, f'more {noun}')} not shown.") if number > 0 else Html()


def block(lines: Sequence[object]) -> Html:
    shown = (part for line in lines[:_MOST_LINES] for part in (line, Html("\n")))
    style = (
        f"background-color:rgba({GREY},0.1);margin:4px 0;padding:6px 8px;"
        "font-family:monospace;max-height:32em;overflow:auto;white-space:pre"
    )
    return join(tag("pre", *shown, style=style), _rest(len(lines) - _MOST_LINES, "line"))


def marked(line: str, colour: str) -> Html:
    return tag("b", line, style=f"background-color:rgba({colour},0.25)")


def beside(*columns: Html) -> Html:
    """They go below each other if the page is narrow."""
    style = "display:inline-block;vertical-align:top;max-width:100%;margin-right:12px"
    return tag("div", *(tag("div", each, style=style) for each in columns))
