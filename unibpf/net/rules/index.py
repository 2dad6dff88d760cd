"""Many rules become an index, which tells from a few bytes of a packet which rules may match.

The value of one column, the key, picks a shelf: the outlines that accept it, in the rules' order.
A shelf is stored in blocks. A block has a row of bits for each value of each column, with one bit
for each outline. The bits that are set in all of a packet's rows name the rules to try.
"""

from __future__ import annotations

import operator
import struct
from collections.abc import Iterator, Sequence
from functools import reduce
from pathlib import Path
from typing import NamedTuple

from unibpf.net.node import Program
from unibpf.net.rules.conditions import Rule
from unibpf.net.rules.outlines import Entry, Outliner, choose_columns
from unibpf.net.rules.steps import NO_MATCH, RESULT, Step, low_and_span

_WIDEST_BLOCK = 512  # a row is then a cache line
_GROWTH = 3
"""How many shelves an outline may lie on, on average."""
_MAX_SLOTS = 49152
_BIT_AS_DIGIT = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in range(8)]


class _Shelf(NamedTuple):
    keys: int
    """How many values of the key it serves. They follow those of the shelf before."""
    members: int
    """A bit for each outline."""


def index(rules: Sequence[Rule]) -> Program:
    columns = choose_columns(rules)
    outliner = Outliner(columns, len(rules))
    entries = [entry for rule in rules for entry in outliner.add_rule(rule)]

    rows = _rows(entries, len(columns))
    key = min(range(len(columns)), key=lambda column: _crowding(rows[column]))
    width, shelves = _shelve(rows[key], len(entries))
    blocks = [] if entries else [_block([], len(columns), width)]
    spans = b""
    for keys, members in shelves:
        kept = [entries[at] for at, bit in enumerate(f"{members:b}"[::-1]) if bit == "1"]
        first = len(blocks)
        blocks += (
            _block(kept[at : at + width], len(columns), width) for at in range(0, len(kept), width)
        )
        spans += struct.pack("<HH", first, len(blocks)) * keys

    tables = {
        "columns": b"".join(struct.pack("<II", *column) for column in columns),
        "shelves": spans,
        "blocks": b"".join(blocks),
        "steps": b"".join(map(_pack, outliner.steps)) + bytes(32),
    }
    numbers = {"COLUMNS": len(columns), "KEY": key, "BLOCKS": len(blocks), "WORDS": width // 64}
    numbers |= {"STEPS": len(outliner.steps) + 1, "RESULT": RESULT, "NO_MATCH": NO_MATCH}
    cflags = [f"-D{name}={value}" for name, value in numbers.items()]
    return Program(
        Path(__file__).with_name("index.c"), options={"cflags": cflags, "settings": tables}
    )


def _rows(entries: Sequence[Entry], columns: int) -> list[list[int]]:
    """A last row in each column is for a missing byte, which fails any test that narrows it."""
    size = 32 * columns
    matrix = bytes(size) + b"".join(each.outline.to_bytes(size, "little") for each in entries[::-1])
    slices = (matrix[byte::size] for byte in range(size))
    rows = [int(each.translate(digits), 2) for each in slices for digits in _BIT_AS_DIGIT]
    by_column = (rows[at : at + 256] for at in range(0, len(rows), 256))
    return [[*column, reduce(operator.and_, column)] for column in by_column]


def _crowding(column: Sequence[int]) -> float:
    """How many outlines share a row, if packets come as the rules expect them."""
    counts = [row.bit_count() for row in column]
    narrow = [count - counts[-1] for count in counts]
    return counts[-1] + sum(count**2 for count in narrow) / (sum(narrow) or 1)


def _shelve(key: Sequence[int], outlines: int) -> tuple[int, list[_Shelf]]:
    """The smallest shelves that do not take too much room, and the width of their blocks."""
    capacity = 64
    while True:
        width, shelves = min(capacity, _WIDEST_BLOCK), list(_fill(key, capacity))
        slots = sum(-(-shelf.members.bit_count() // width) * width for shelf in shelves)
        fits = capacity >= _crowding(key) and slots <= min(_GROWTH * outlines, _MAX_SLOTS)
        if fits or capacity >= outlines:
            return width, shelves
        capacity *= 2


def _fill(key: Sequence[int], capacity: int) -> Iterator[_Shelf]:
    shelf = _Shelf(0, 0)
    for row in key:
        both = shelf.members | row
        if both.bit_count() > capacity and both not in (shelf.members, row):
            yield shelf
            shelf = _Shelf(0, 0)
        shelf = _Shelf(shelf.keys + 1, shelf.members | row)
    yield shelf


def _block(entries: Sequence[Entry], columns: int, width: int) -> bytes:
    rows = _rows(entries, columns)
    bits = b"".join(row.to_bytes(width // 8, "little") for column in rows for row in column)
    return bits + b"".join(struct.pack("<I", start) for _, start in entries).ljust(4 * width, b"\0")


def _pack(step: Step) -> bytes:
    offset, size, mask, transport = step.test.field
    shift = 32 - 8 * size
    numbers = (transport, offset, size, mask << shift, *low_and_span(step.test, shift))
    return struct.pack("<8I", *numbers, step.yes, step.no)
