"""Finds the jumps that can be taken more than once in a call. Only those need to pay.

Compilers also jump backwards just to share a block, such as the one that returns.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence

from unibpf.toolchain import isa
from unibpf.toolchain.flow import successors

Graph = Mapping[int, Sequence[int]]


def _finish_order(graph: Graph, root: int, seen: set[int]) -> Iterator[int]:
    """Of a depth-first search, among the blocks not yet seen."""
    path: list[tuple[int | None, Iterator[int]]] = [(None, iter([root]))]
    while path:
        block, children = path[-1]
        child = next((each for each in children if each not in seen), None)
        if child is not None:
            seen.add(child)
            path.append((child, iter(graph[child])))
            continue
        path.pop()
        if block is not None:
            yield block


def _components(graph: Graph) -> Iterable[set[int]]:
    """The sets of blocks that all lead to each other, by Kosaraju's two searches."""
    parents: dict[int, list[int]] = {block: [] for block in graph}
    for block, children in graph.items():
        for child in children:
            parents[child].append(block)
    order, seen = list(_finish_order(graph, min(graph), set())), set[int]()
    return [set(_finish_order(parents, block, seen)) for block in reversed(order)]


def repeating_jumps(code: Sequence[isa.Instruction], blocks: Mapping[int, int]) -> set[int]:
    graph = {start: successors(code[end - 1], end - 1) for start, end in blocks.items()}
    return {
        pc
        for component in _components(graph)
        for pc in (blocks[start] - 1 for start in component)
        if code[pc].is_jump and code[pc].target(pc) in component
    }
