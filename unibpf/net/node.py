"""One element of a flat graph."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from unibpf.net.text import Argument, Place
from unibpf.toolchain.build import Keywords


class Program(NamedTuple):
    """What a BPF element runs: source or an object, which the host verifies, or a bundle."""

    path: Path
    name: str | None = None
    engine: str = "native"
    options: Keywords | None = None


@dataclass(eq=False)
class Node:
    name: str
    kind: str
    """Its class, as it was written."""
    place: Place
    arguments: Sequence[Argument] = ()

    outputs: list[Port] = field(default_factory=list)
    input_count: int = 0

    # The rest is filled in from its arguments.
    runs_as: str | None = None
    """The guest's class. None for one that only informs the host."""
    settings: dict[str, int | bytes | Node] = field(default_factory=dict)
    """For `ub_setting` and `ub_number`. A node becomes its number."""
    program: Program | None = None
    buffers: int = 0
    """How many packets it may keep, which the pool must allow for."""
    large_buffers: int = 0
    notes: dict[str, object] = field(default_factory=dict)
    """JSON, for the host that runs it."""

    def __repr__(self) -> str:
        return f"<{self.name} :: {self.kind}>"


class Port(NamedTuple):
    node: Node
    number: int


class Link(NamedTuple):
    source: Port
    target: Port
    place: Place
