"""Reads Classifier's patterns, such as `12/0806 !20/00?1%0fff`."""

from __future__ import annotations

import re
from collections.abc import Iterator

from unibpf.net.rules.conditions import (
    LONGEST_PACKET,
    AllOf,
    Condition,
    Field,
    Mistake,
    equal,
    negation,
)

_WORD = re.compile(r"(!\s*)?([^\s!]+|!)")
_CLAUSE = re.compile(r"([0-9]{1,9})/([0-9a-fA-F?]+)(?:%([0-9a-fA-F?]+))?")
_DIGITS = 8  # of a field


def read_pattern(text: str) -> Condition:
    return text == "-" or AllOf(tuple(map(_clause, _WORD.finditer(text))))


def _clause(word: re.Match[str]) -> Condition:
    shown, clause = word[2][:80], _CLAUSE.fullmatch(word[2])
    if not clause:
        raise Mistake(f"a clause is OFFSET/HEX or OFFSET/HEX%MASK, not {shown}", word.start())
    offset, value, mask = int(clause[1]), clause[2], clause[3] or "f" * len(clause[2])
    if len(value) % 2:
        raise Mistake(f"{shown} has an odd number of hex digits", word.start())
    if len(mask) != len(value):
        raise Mistake(f"the mask of {shown} must be as long as its value", word.start())
    if offset + len(value) // 2 > LONGEST_PACKET:
        raise Mistake(f"{shown} lies past the longest packet, of {LONGEST_PACKET}", word.start())
    condition = AllOf(tuple(_tests(offset, value, mask)))
    return negation(condition) if word[1] else condition


def _tests(offset: int, value: str, mask: str) -> Iterator[Condition]:
    mask = "".join("0" if "?" in pair else pair[1] for pair in zip(value, mask, strict=True))
    for at in range(0, len(value), _DIGITS):
        digits = value[at : at + _DIGITS].replace("?", "0")
        field = Field(offset + at // 2, len(digits) // 2, int(mask[at : at + _DIGITS], 16))
        yield equal(field, int(digits, 16))
