"""A scout is a copy of a program that stores nothing, and notes where its large maps will be read.

LLVM deletes whatever does not lead to a key. native/runtime/burst.c fetches what is noted. A scout
that strays from the real run only fetches the wrong memory.
"""

from __future__ import annotations

from collections.abc import Sequence

from unibpf import _native
from unibpf.toolchain import flow, isa
from unibpf.toolchain.native.entry import OUTCOME
from unibpf.toolchain.native.function import Function
from unibpf.toolchain.native.inline import Inliner
from unibpf.toolchain.program import MapDefinition, MapType, Program
from unibpf.toolchain.spec import Helper

_CACHED = 512 << 10  # bytes of a map that are not worth fetching ahead
_LONGEST = 8192  # instructions that are worth compiling twice
_KINDS = {
    **dict.fromkeys((MapType.ARRAY, MapType.PERCPU_ARRAY), "array"),
    **dict.fromkeys((MapType.HASH, MapType.PERCPU_HASH), "hash"),
    **dict.fromkeys((MapType.LRU_HASH, MapType.LRU_PERCPU_HASH), "hash"),
    MapType.LPM_TRIE: "trie",
}
_HARMLESS = "bpf_map_lookup_elem", "bpf_xdp_load_bytes", "bpf_xdp_get_buff_len", "bpf_csum_diff"


def _is_large(definition: MapDefinition) -> bool:
    size = definition.max_entries * (definition.key.size + definition.value.size)
    return definition.type in _KINDS and not definition.is_data and size > _CACHED


def is_worthwhile(programs: Sequence[Program]) -> bool:
    length = sum(len(program.instructions) for program in programs)
    return length <= _LONGEST and any(map(_is_large, programs[0].maps))


class _Inliner(Inliner):
    def name_of(self, helper: Helper, definition: MapDefinition | None) -> str | None:
        if definition and _is_large(definition):
            return f"bpf_scout.{_KINDS[MapType(definition.type)]}"
        if helper.name not in _HARMLESS:
            return None
        name = super().name_of(helper, definition)
        return name and name.replace("lru_", "")  # which would count the entry as used


class Scout(Function):
    prefix = "scout"
    inliner_type = _Inliner
    out_of_budget = too_deep = f"ret {OUTCOME} {{i64 0, i64 {_native.LIGHT_RUN + 1}}}"

    def _may_write(self, fact: flow.Fact, displacement: int, size: int) -> bool:
        """Only the frame, which no run reads before writing it."""
        if not isinstance(fact, flow.InFrame) or fact.offset is None:
            return False
        return -_native.FRAME_SIZE <= fact.offset + displacement <= -size

    def access(self, insn: isa.Instruction, facts: Sequence[flow.Fact]) -> None:
        if insn.kind == isa.LDX or self._may_write(facts[insn.dst], insn.offset, insn.width):
            super().access(insn, facts)

    def exchange(self, buffer: str, register: int, fact: flow.Fact, size: int, fill: bool) -> None:
        if fill or self._may_write(fact, 0, size):
            super().exchange(buffer, register, fact, size, fill)

    def call_gate(self, number: int, facts: Sequence[flow.Fact]) -> None:
        self.returned(0)
