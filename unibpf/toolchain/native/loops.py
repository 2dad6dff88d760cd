"""Finds the jumps that can be taken more than once in a call. Only those need to pay.

Compilers also jump backwards just to share a block, such as the one that returns.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from unibpf.graphs import components
from unibpf.toolchain import isa
from unibpf.toolchain.flow import successors


def repeating_jumps(code: Sequence[isa.Instruction], blocks: Mapping[int, int]) -> set[int]:
    graph = {start: successors(code[end - 1], end - 1) for start, end in blocks.items()}
    return {
        pc
        for component in map(set, components(graph, min(graph)))
        for pc in (blocks[start] - 1 for start in component)
        if code[pc].is_jump and code[pc].target(pc) in component
    }
