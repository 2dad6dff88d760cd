"""Checks a graph's links as Click does: the numbers of ports, and push against pull."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from unibpf.graphs import components
from unibpf.net.classes import classes
from unibpf.net.node import Link, Node, Port

_INPUT, _OUTPUT = 0, 1
_SIDES = ("input", "output")
_WORDS = {"h": "push", "l": "pull"}


def _range(node: Node, side: int) -> tuple[int, float]:
    low, dash, high = classes()[node.kind].ports.split("/")[side].partition("-")
    return int(low or 0), int(high) if high else float("inf") if dash else int(low)


def _declared(port: Port, side: int) -> str:
    letters = classes()[port.node.kind].processing.split("/")[side]
    return letters[min(port.number, len(letters) - 1)]


def connect(nodes: Sequence[Node], links: Sequence[Link]) -> set[Port]:
    """Fills in each node's ports, and returns the outputs that are pulled."""
    links = list({link[:2]: link for link in links}.values())
    used: dict[tuple[Node, int], dict[int, list[Link]]] = defaultdict(dict)
    for link in links:
        for side, (node, number) in ((_OUTPUT, link.source), (_INPUT, link.target)):
            if number >= _range(node, side)[1]:
                raise link.place.error(f"{node.name} has no {_SIDES[side]} {number}")
            used[node, side].setdefault(number, []).append(link)
    pulled = _pulled(links)

    for node in nodes:
        for side, word in enumerate(_SIDES):
            ports = used[node, side]
            for number in range(max(_range(node, side)[0], max(ports, default=-1) + 1)):
                if number not in ports:
                    raise node.place.error(f"{word} {number} of {node.name} is not connected")
                first, *others = ports[number]
                if others and (side == _OUTPUT or first.source in pulled):
                    remedy = (
                        "use a Tee" if side == _OUTPUT else "it is pulled, so it takes one link"
                    )
                    raise others[0].place.error(
                        f"{word} {number} of {node.name} is connected twice: {remedy}"
                    )
        node.input_count = len(used[node, _INPUT])
        node.outputs = [found[0].target for _, found in sorted(used[node, _OUTPUT].items())]
    return pulled


def _pulled(links: Sequence[Link]) -> set[Port]:
    """The ports of one element that can do either all do the same, and push unless told."""
    neighbours: dict[Node, list[Link]] = defaultdict(list)
    for link in links:
        neighbours[link.source.node].append(link)
        neighbours[link.target.node].append(link)
    chosen: dict[Node, str] = {}

    def mode(port: Port, side: int) -> str:
        declared = _declared(port, side)
        return chosen.get(port.node, "a") if declared == "a" else declared

    pending = list(reversed(links))
    while pending:
        link = pending.pop()
        gives, takes = mode(link.source, _OUTPUT), mode(link.target, _INPUT)
        if gives != takes and "a" not in (gives, takes):
            source, target = (f"{end.number} of {end.node.name}" for end in link[:2])
            remedy = "; put a Queue between them" if gives == "h" else ""
            raise link.place.error(
                f"{_WORDS[gives]} output {source} meets {_WORDS[takes]} input {target}{remedy}"
            )
        if gives != takes:
            node = (link.source if gives == "a" else link.target).node
            chosen[node] = takes if gives == "a" else gives
            pending += neighbours[node]
    return {link.source for link in links if mode(link.source, _OUTPUT) == "l"}


def puller(node: Node, pulled: set[Port]) -> Node:
    """The element at the end of the pull path that starts at this one."""
    seen = set()
    while Port(node, 0) in pulled and node not in seen:
        seen.add(node)
        node = node.outputs[0].node
    return node


def in_flow_order(nodes: Sequence[Node]) -> list[Node]:
    """So that a link leads backwards only if it closes a cycle."""
    numbers = {node: number for number, node in enumerate(nodes)}
    graph = {
        numbers[node]: [numbers[port.node] for port in reversed(node.outputs)] for node in nodes
    }
    # The search enters each cycle where the packets do, so it starts from the sources.
    graph[-1] = sorted(graph, key=lambda number: (nodes[number].input_count > 0, -number))
    return [nodes[number] for group in components(graph, -1)[1:] for number in group]
