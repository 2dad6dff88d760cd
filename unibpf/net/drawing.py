"""A pipeline as a table, or as a graph for Graphviz."""

from __future__ import annotations

import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from unibpf import files, tools
from unibpf.columns import columns
from unibpf.errors import Error

if TYPE_CHECKING:
    from unibpf.guests.element import Counters
    from unibpf.net.graph import Configuration


class Drawable(Protocol):
    @property
    def element_name(self) -> str: ...
    @property
    def kind(self) -> str: ...
    @property
    def links(self) -> Sequence[tuple[int, int]]: ...


class _Drawn(NamedTuple):
    element_name: str
    kind: str
    links: Sequence[tuple[int, int]]


def of(configuration: Configuration) -> list[Drawable]:
    numbers = {node: number for number, node in enumerate(configuration.nodes)}
    return [
        _Drawn(node.name, node.kind, [(numbers[to], port) for to, port in node.outputs])
        for node in configuration.nodes
    ]


def facts(counters: Counters) -> Iterator[str]:
    yield from (f"{count} {reason}" for reason, count in counters.drops.items())
    yield from (f"{name} {count}" for name, count in counters.own.items())


def table(elements: Sequence[Drawable], counters: Sequence[Counters]) -> str:
    rows = [("element", "class", "packets", "dropped", "")]
    rows += (
        (
            each.element_name,
            each.kind,
            str(c.packets),
            str(sum(c.drops.values())),
            ", ".join(facts(c)),
        )
        for each, c in zip(elements, counters, strict=True)
    )
    return columns(rows, right=(2, 3))


def quoted(*lines: str) -> str:
    escaped = (
        line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines
    )
    return '"' + "\\n".join(escaped) + '"'


def dot(elements: Sequence[Drawable], counters: Sequence[Counters] | None = None) -> str:
    lines = ["digraph pipeline {", '  node [shape=box, style=rounded, fontname="sans-serif"];']
    entered = {link for each in elements for link in each.links}
    for number, each in enumerate(elements):
        anonymous = each.element_name.rpartition("/")[2].startswith(f"{each.kind}@")
        label = [each.element_name, *([] if anonymous else [each.kind])]
        label += facts(counters[number]) if counters else ()
        lines.append(f"  e{number} [label={quoted(*label)}];")
        for output, (to, port) in enumerate(each.links):
            labels = {
                "taillabel": str(output) * (len(each.links) > 1),
                "headlabel": str(port) * ((to, 1) in entered),
                "label": f" {counters[number].outputs[output]}" if counters else "",
            }
            listed = ", ".join(f"{name}={quoted(text)}" for name, text in labels.items() if text)
            lines.append(f"  e{number} -> e{to} [{listed}];")
    return "\n".join([*lines, "}"])


def save(source: str, output: files.PathLike) -> None:
    """Draws a graph, in the format that the file's name says."""
    path, data = Path(output), f"{source}\n".encode()
    if path.suffix not in (".dot", ".svg", ".png", ".pdf"):
        raise Error(f"{path} must end in .dot, .svg, .png or .pdf")
    if path.suffix != ".dot":
        drawn = subprocess.run(
            [tools.GRAPHVIZ.require(), f"-T{path.suffix[1:]}"], input=data, capture_output=True
        )
        if drawn.returncode:
            raise Error(f"Graphviz cannot draw it: {drawn.stderr.decode(errors='replace')}")
        data = drawn.stdout
    files.write(path, data)
