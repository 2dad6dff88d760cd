"""The cycles of a directed graph: a function's blocks, or a pipeline's elements."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

Graph = Mapping[int, Sequence[int]]


def _finish_order(graph: Graph, root: int, seen: set[int]) -> Iterator[int]:
    """Of a depth-first search, among the nodes not yet seen."""
    path: list[tuple[int | None, Iterator[int]]] = [(None, iter([root]))]
    while path:
        node, children = path[-1]
        child = next((each for each in children if each not in seen), None)
        if child is not None:
            seen.add(child)
            path.append((child, iter(graph[child])))
            continue
        path.pop()
        if node is not None:
            yield node


def components(graph: Graph, root: int) -> list[list[int]]:
    """The groups of nodes that all lead to each other, by Kosaraju's two searches.

    The root must lead to every node. In this order, only an edge that closes a cycle goes back.
    """
    parents: dict[int, list[int]] = {node: [] for node in graph}
    for node, children in graph.items():
        for child in children:
            parents[child].append(node)
    order, seen = list(_finish_order(graph, root, set()))[::-1], set[int]()
    rank = {node: position for position, node in enumerate(order)}
    groups = (_finish_order(parents, node, seen) for node in order)
    return [found for group in groups if (found := sorted(group, key=lambda n: rank.get(n, 0)))]
