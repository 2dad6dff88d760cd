"""Finds a function's loops. Only a jump within one can be taken twice in a call, and must pay.

Compilers also jump backwards just to share a block, such as the one that returns.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from unibpf.graphs import components
from unibpf.toolchain import isa
from unibpf.toolchain.flow import successors

_DEEPEST = 4
_Graph = dict[int, list[int]]


class Loop(NamedTuple):
    header: int | None
    """The block that each round starts at. None if there are several, or it is nested deeply."""
    blocks: set[int]


def find(code: Sequence[isa.Instruction], blocks: Mapping[int, int]) -> list[Loop]:
    """Each comes before those that it holds."""
    graph = {start: successors(code[end - 1], end - 1) for start, end in blocks.items()}
    sources: _Graph = {start: [] for start in graph} | {min(graph): [-1]}
    for start, targets in graph.items():
        for target in targets:
            sources[target].append(start)
    return list(_within(graph, sources, min(graph), 1))


def _within(graph: _Graph, sources: _Graph, root: int, depth: int) -> Iterator[Loop]:
    for members in map(set, components(graph, root)):
        if not members.intersection(graph[min(members)]):
            continue
        header, *others = (each for each in members if not members.issuperset(sources[each]))
        if others or depth > _DEEPEST:
            yield Loop(None, members)
        else:
            yield Loop(header, members)
            body = {n: [t for t in graph[n] if t in members and t != header] for n in members}
            yield from _within(body, sources, header, depth + 1)
