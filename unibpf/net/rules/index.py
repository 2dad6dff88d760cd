"""Many rules become an index, which tells from a few bytes of a packet which rules may match.

Each of those bytes is a column. An outline gives, for each column, the values that a rule can
accept there; a rule with alternatives gets several. An outline may accept too much, since the
rule's own steps have the last word. So outlines can be merged at will, and their number is bounded.
"""

from __future__ import annotations

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from unibpf.net.node import Program
from unibpf.net.rules.conditions import Rule, Test
from unibpf.net.rules.steps import NO_MATCH, RESULT, Step, Steps, low_and_span

_MAX_COLUMNS = 12
_OUTLINES_A_RULE = 16
_SPARE_OUTLINES = 16384  # for all rules together, after the first of each
_ANY_BYTE = 2**256 - 1
_BIT_AS_DIGIT = [bytes(b"01"[byte >> bit & 1] for byte in range(256)) for bit in range(8)]


class _Column(NamedTuple):
    transport: bool
    offset: int


def index(rules: Sequence[Rule]) -> Program:
    steps, starts, bounds = Steps(), [], [0]
    for rule in rules:
        starts.append(steps.add_rule(rule, NO_MATCH))
        bounds.append(len(steps))
    columns = _choose_columns(steps)

    outliner, spare = _Outliner(steps, columns), _SPARE_OUTLINES
    outlines: list[int] = []
    owners: list[int] = []
    for start, (first, end) in zip(starts, pairwise(bounds), strict=True):
        found = outliner.of_rule(start, range(first, end), min(_OUTLINES_A_RULE, spare + 1))
        spare -= max(len(found) - 1, 0)
        outlines += found
        owners += [start] * len(found)

    words = len(outlines) // 64 + 1
    sizes = {"WORDS": words, "STEPS": len(steps) + 1, "COLUMNS": len(columns)}
    sizes |= {"RESULT": RESULT, "NO_MATCH": NO_MATCH}
    tables = {
        "columns": b"".join(struct.pack("<II", *column) for column in columns),
        "rows": b"".join(_rows(outlines, len(columns), words)),
        "starts": struct.pack(f"<{len(owners)}I", *owners).ljust(words * 64 * 4, b"\0"),
        "steps": b"".join(map(_pack, steps)) + bytes(32),
    }
    cflags = [f"-D{name}={value}" for name, value in sizes.items()]
    return Program(
        Path(__file__).with_name("index.c"), options={"cflags": cflags, "settings": tables}
    )


def _choose_columns(steps: Steps) -> list[_Column]:
    """The bytes about which the rules say the most different things."""
    said = {each for test in {step.test for step in steps} for each in _accepted(test)}
    variety = Counter(column for column, _ in sorted(said))
    columns = [column for column, count in variety.most_common(_MAX_COLUMNS) if count > 1]
    return columns or [_Column(False, 0)]


def _accepted(test: Test) -> Iterator[tuple[_Column, int]]:
    """The bytes that a test narrows down, each with a set of 256 bits for its possible values."""
    offset, size, mask, transport = test.field
    if test.outside and mask > 0xFF and test.high < mask:
        return
    low, high = (0, test.low) if test.outside else (test.low, test.high)
    for at in range(size):
        shift = 8 * (size - 1 - at)
        part, least, most = (number >> shift & 0xFF for number in (mask, low, high))
        if test.outside and mask <= 0xFF and part:
            yield _Column(transport, offset + at), _ANY_BYTE ^ _values(part, test.low, test.high)
        elif part:
            yield _Column(transport, offset + at), _values(part, least, most)
        if least != most:
            return


@lru_cache(maxsize=1 << 16)
def _values(mask: int, low: int, high: int) -> int:
    return sum(1 << byte for byte in range(256) if low <= byte & mask <= high)


class _Outliner:
    """An outline is one number, with 256 bits for each column."""

    def __init__(self, steps: Steps, columns: Sequence[_Column]) -> None:
        self._steps = steps
        self._shifts = {column: 256 * number for number, column in enumerate(columns)}
        self._anything: int = 2 ** (256 * len(columns)) - 1

    def of_rule(self, start: int, numbers: range, most: int) -> list[int]:
        """Works back from the result: the outlines of a step cover all ways from it to a match."""
        known: dict[int, list[int]] = {NO_MATCH: []}
        for number in numbers:
            test, yes, no = self._steps[number]
            passing = self._of_test(test)
            found = [passing & each for each in known.get(yes, [self._anything])]
            found = list(dict.fromkeys(found + known.get(no, [self._anything])))
            while len(found) > most:
                found = [a | b for a, b in zip(found[::2], [*found[1::2], 0], strict=False)]
            known[number] = found
        return known.get(start, [self._anything])

    def _of_test(self, test: Test) -> int:
        outline = self._anything
        for column, values in _accepted(test):
            if column in self._shifts:
                outline ^= (_ANY_BYTE ^ values) << self._shifts[column]
        return outline


def _rows(outlines: Sequence[int], columns: int, words: int) -> Iterator[bytes]:
    """For each column and value, a bit for each outline. A last row is for a missing byte."""
    size = 32 * columns
    matrix = b"".join(outline.to_bytes(size, "little") for outline in reversed(outlines))
    for column in range(columns):
        for byte in range(32 * column, 32 * column + 32):
            across = matrix[byte::size]
            for digits in _BIT_AS_DIGIT:
                yield int(b"0" + across.translate(digits), 2).to_bytes(8 * words, "little")
        yield ((1 << len(outlines)) - 1).to_bytes(8 * words, "little")


def _pack(step: Step) -> bytes:
    offset, size, mask, transport = step.test.field
    shift = 32 - 8 * size
    numbers = (transport, offset, size, mask << shift, *low_and_span(step.test, shift))
    return struct.pack("<8I", *numbers, step.yes, step.no)
