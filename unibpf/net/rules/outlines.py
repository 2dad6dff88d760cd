"""Outlines: what a rule needs of a few bytes of a packet, which are called columns.

An outline is one number, with 256 bits for each column: the values that it accepts there. A rule
with alternatives gets several. An outline may accept too much, since the rule's own steps have the
last word. So outlines can be merged at will, and their number is bounded.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from unibpf.net.rules.conditions import AllOf, Rule, Test, conjuncts, tests_in
from unibpf.net.rules.steps import NO_MATCH, Steps

_MAX_COLUMNS = 16
_OUTLINES_A_RULE = 16
_MAX_OUTLINES = 32768
_ANY_BYTE = 2**256 - 1


class Column(NamedTuple):
    transport: bool
    offset: int


class Entry(NamedTuple):
    outline: int
    start: int
    """The step, or the result, to go to if a packet fits it."""


def choose_columns(rules: Sequence[Rule]) -> list[Column]:
    """The bytes about which the rules say the most different things."""
    tests = {test for rule in rules for test in tests_in(rule.condition)}
    said = {each for test in tests for each in _accepted(test)}
    variety = Counter(column for column, _ in sorted(said))
    return [column for column, _ in variety.most_common(_MAX_COLUMNS)] or [Column(False, 0)]


@lru_cache(maxsize=1 << 16)
def _accepted(test: Test) -> tuple[tuple[Column, int], ...]:
    """The bytes that a test narrows down, each with a set of 256 bits for its possible values."""
    return tuple(_narrowed(test))


def _narrowed(test: Test) -> Iterator[tuple[Column, int]]:
    offset, size, mask, transport = test.field
    if test.outside and mask > 0xFF and test.high < mask:
        return
    low, high = (0, test.low) if test.outside else (test.low, test.high)
    for at in range(size):
        shift = 8 * (size - 1 - at)
        part, least, most = (number >> shift & 0xFF for number in (mask, low, high))
        if test.outside and mask <= 0xFF and part:
            yield Column(transport, offset + at), _ANY_BYTE ^ _values(part, test.low, test.high)
        elif part:
            yield Column(transport, offset + at), _values(part, least, most)
        if least != most:
            return


@lru_cache(maxsize=1 << 16)
def _values(mask: int, low: int, high: int) -> int:
    return sum(1 << byte for byte in range(256) if low <= byte & mask <= high)


class Outliner:
    def __init__(self, columns: Sequence[Column], rules: int) -> None:
        self.steps = Steps()
        self._room, self._rules_left = _MAX_OUTLINES, rules
        self._shifts = {column: 256 * number for number, column in enumerate(columns)}
        self._anything: int = 2 ** (256 * len(columns)) - 1

    def add_rule(self, rule: Rule) -> list[Entry]:
        """Adds steps only for what the outlines leave open."""
        settled, rest = self._anything, []
        for part in conjuncts(rule.condition):
            if isinstance(part, Test) and self._is_exact(part):
                settled &= self._of_test(part)
            else:
                rest.append(part)
        first = len(self.steps)
        start = self.steps.add_rule(Rule(AllOf(tuple(rest)), rule.output), NO_MATCH)
        share = min(_OUTLINES_A_RULE, self._room // self._rules_left)
        outlines = self._of_steps(first, start, share)
        self._room -= len(outlines)
        self._rules_left -= 1
        return [Entry(settled & each, start) for each in outlines]

    def _is_exact(self, test: Test) -> bool:
        """Whether a packet that fits its outline is sure to pass it."""
        bytewise = test.field.size == 1 or (test.low == test.high and not test.outside)
        return bytewise and all(
            column in self._shifts and values != _ANY_BYTE for column, values in _accepted(test)
        )

    def _of_steps(self, first: int, start: int, most: int) -> list[int]:
        """Works back from the result: the outlines of a step cover all ways from it to a match."""
        known: dict[int, list[int]] = {NO_MATCH: []}
        for number, (test, yes, no) in enumerate(self.steps[first:], first):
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
