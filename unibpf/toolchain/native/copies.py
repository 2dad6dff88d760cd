"""Widens the copies in optimised IR that go a byte at a time.

BPF has no unaligned access, so clang copies a packed header in bytes. LLVM joins them again only
within a block, and not where a program keeps a header aside while it moves the packet.
"""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from unibpf.toolchain.native.addresses import NAME, Addresses, Term, Terms, each_function

_LOAD = re.compile(rf"  ({NAME}) = load i(8|16|32|64), ptr ({NAME}), align")
_STORE = re.compile(rf"  store i(8|16|32|64) (\S+), ptr ({NAME}), align")
# Any other instruction may read or write memory, or ends the block.
_PURE = re.compile(rf"  {NAME} = (?!load|call|tail call|atomicrmw|cmpxchg)")


class _Access(NamedTuple):
    line: int
    stretch: int
    """Accesses with the same number can happen in any order."""
    pointer: str
    terms: Terms
    start: int
    size: int


def widen_copies(module: str) -> str:
    return each_function(module, lambda text: _Function(text).widened())


class _Function(Addresses):
    def widened(self) -> str:
        for copy in self._copies():
            while copy:
                start = min(copy)
                size = next(size for size in (8, 4, 2, 1) if _covered(copy, start, size))
                first, *rest = (copy.pop(at) for at in range(start, start + size) if at in copy)
                if rest:
                    self._widen(*first, 8 * size)
                for _, store in rest:
                    self.lines[store.line] = " "
        return "\n".join(self.lines)

    def _widen(self, load: _Access, store: _Access, bits: int) -> None:
        name = f"%wide{store.line}"
        self.lines[load.line] += f"\n  {name} = load i{bits}, ptr {load.pointer}, align 1"
        self.lines[store.line] = f"  store i{bits} {name}, ptr {store.pointer}, align 1"

    def _access(self, line: int, stretch: int, pointer: str, bits: str) -> _Access:
        return _Access(line, stretch, pointer, *self.split(Term("ptr", pointer)), int(bits) // 8)

    def _copies(self) -> list[dict[int, tuple[_Access, _Access]]]:
        """Each has the loads and stores that go the same way, by the place that they write."""
        loads, stores = self._accesses()
        copies: dict[object, dict[int, tuple[_Access, _Access]]] = defaultdict(dict)
        for value, store in stores:
            if load := loads.get(value):
                way = load.stretch, load.terms, store.stretch, store.start - load.start
                copies[way][store.start] = load, store
        return list(copies.values())

    def _accesses(self) -> tuple[dict[str, _Access], list[tuple[str, _Access]]]:
        """A stretch has only loads, or only stores that surely do not overlap."""
        loads, stores = {}, []
        reading, writing = 0, 0
        written: set[int] = set()
        terms: Terms | None = None
        for line, text in enumerate(self.lines):
            if (match := _LOAD.match(text)) and not self.is_private(match[3]):
                loads[match[1]], terms = self._access(line, reading, match[3], match[2]), None
            elif (match := _STORE.match(text)) and not self.is_private(match[3]):
                store = self._access(line, writing, match[3], match[1])
                places = set(range(store.start, store.start + store.size))
                if store.terms != terms or places & written:
                    writing, written, terms = line, set(), store.terms
                stores.append((match[2], store._replace(stretch=writing)))
                written |= places
                reading = line
            elif not _PURE.match(text):
                reading, terms = line, None
        return loads, stores


def _covered(copy: dict[int, tuple[_Access, _Access]], start: int, size: int) -> bool:
    """Whether whole pieces fill just these bytes."""
    at = start
    while at < start + size and at in copy:
        at += copy[at][1].size
    return at == start + size
