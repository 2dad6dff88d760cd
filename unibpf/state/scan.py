"""Finds what has changed in a map, without any help from the program that changes it."""

from __future__ import annotations

import struct

from unibpf.errors import Error
from unibpf.guests.console import malformed, numbers, unhex
from unibpf.guests.version import Version
from unibpf.state.parts import Part

Changes = dict[bytes, bytes | None]
"""A key's new value, or None if it is gone."""
Blocks = dict[int, tuple[int, bytes]]
"""A digest and entries for each."""

_LARGEST_ENTRY = 1024  # so that a block fits in a reply, even with four entries at each position
_BLOCK_BYTES, _WIDEST_BLOCK = 16 << 10, 32
_BLOCKS_A_REQUEST = 128  # packets wait while the guest looks at them


def check(part: Part) -> None:
    if not part.is_map or part.holds_names or not part.home.key.size:
        raise Error(f"{part.name} is a {part.kind}; only hashes, arrays and tries are replicated")
    if part.size > _LARGEST_ENTRY:
        limit = f"the limit for replication is {_LARGEST_ENTRY}"
        raise Error(f"an entry of {part.name} has {part.size} bytes, and {limit}")


def entries_in(part: Part, data: bytes) -> dict[bytes, bytes]:
    return dict(struct.iter_unpack(f"{part.home.key.size}s{part.home.value.size}s", data))


class Scan:
    """Keeps a copy of the map in blocks of positions. The guest sends those whose digest differs.

    A key never leaves its position, so its block is all that can say whether it is gone.
    """

    def __init__(self, part: Part) -> None:
        self.part = part
        self._span = min(_BLOCK_BYTES // part.size, _WIDEST_BLOCK)
        self._digests: dict[int, int] = {}
        self._blocks: dict[int, bytes] = {}
        # While entries come and go, a look can find more than the map ever held at once. Those for
        # which a standby has no room wait until others are seen to be gone.
        self._held: dict[bytes, bytes] = {}
        self._count = 0
        self.seconds = 0.0
        """That the guest says it spent on the last look."""

    def look(self, version: Version) -> Blocks:
        """The guest's share of the work: each block that has changed, with its digest."""
        found: Blocks = {}
        self.seconds = 0
        first, size, most = 0, 0, self.part.home.max_entries
        # A hash map has at most eight positions for an entry, and entries come and go meanwhile.
        while first * self._span <= 8 * most + self._span and size <= 4 * most * self.part.size:
            asked = range(first, first + _BLOCKS_A_REQUEST)
            digests = struct.pack(f"<{len(asked)}Q", *(self._digests.get(n, 0) for n in asked))
            reply = version.request(
                "map-changes", self.part.number, f"{self._span} {first}", digests
            )
            *rows, last = reply.splitlines() or [b""]
            for head, _, entries in (row.rpartition(b" ") for row in rows):
                (block, digest), data = (
                    numbers(head, 2, "map-changes"),
                    unhex(entries, "map-changes"),
                )
                if block not in asked or digest >> 64 or len(data) % self.part.size:
                    raise malformed("map-changes")
                found[block] = digest, data
                size += len(data)
            last, _, ns = last.partition(b" ")
            self.seconds += numbers(ns, 1, "map-changes")[0] / 1e9
            if last == b"end":
                return found
            (first,) = numbers(last, 1, "map-changes")
            if first <= asked.start:
                break
        raise malformed("map-changes")

    def take_in(self, blocks: Blocks) -> Changes:
        before = entries_in(self.part, b"".join(self._blocks.get(n, b"") for n in blocks))
        after = entries_in(self.part, b"".join(data for _, data in blocks.values()))
        for block, (digest, data) in blocks.items():
            self._digests[block], self._blocks[block] = digest, data
        gone = before.keys() - after.keys()
        changes: Changes = dict.fromkeys(gone - self._held.keys())
        self._count -= len(changes)
        self._held = {key: value for key, value in self._held.items() if key not in gone}
        for key, value in after.items():
            if key not in before or key in self._held:
                self._held[key] = value
            elif before[key] != value:
                changes[key] = value
        for key in list(self._held)[: self.part.home.max_entries - self._count]:
            changes[key] = self._held.pop(key)
            self._count += 1
        return changes

    @property
    def entries(self) -> Changes:
        """The sum of all changes so far."""
        found = entries_in(self.part, b"".join(self._blocks.values()))
        return {key: value for key, value in found.items() if key not in self._held}
