"""What both languages are read into: conditions on the bytes of a packet."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

LONGEST_PACKET = 65534


class Mistake(Exception):
    """In a rule, at this offset of its text."""

    def __init__(self, message: str, offset: int | None = 0) -> None:
        super().__init__(message)
        self.offset = offset or 0


class Field(NamedTuple):
    """Some bits of a big-endian number of 1 to 4 bytes."""

    offset: int
    size: int
    mask: int
    transport: bool = False
    """Whether the offset counts from the end of the IP header."""


class Test(NamedTuple):
    """Whether a field lies in a range, or outside it. Either way, it fails on a missing field."""

    field: Field
    low: int
    high: int
    outside: bool = False


@dataclass(frozen=True)
class AllOf:
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class AnyOf:
    parts: tuple[Condition, ...]


@dataclass(frozen=True)
class Choice:
    question: Condition
    then: Condition
    otherwise: Condition


Condition: TypeAlias = bool | Test | AllOf | AnyOf | Choice


class Rule(NamedTuple):
    condition: Condition
    output: int | None
    """None drops the packet."""


def tests_in(condition: Condition) -> Iterator[Test]:
    match condition:
        case Test():
            yield condition
        case AllOf(parts) | AnyOf(parts):
            for part in parts:
                yield from tests_in(part)
        case Choice(question, then, otherwise):
            for part in (question, then, otherwise):
                yield from tests_in(part)


def conjuncts(condition: Condition) -> list[Condition]:
    """The conditions that must all hold for this one to."""
    if isinstance(condition, AllOf):
        return [each for part in condition.parts for each in conjuncts(part)]
    return [condition]


def negation(condition: Condition) -> Condition:
    return Choice(condition, False, True)


def all_of(parts: Iterable[Condition]) -> Condition:
    """Leaves out repeats, such as the protocol that each test of a port asks for again."""
    unique = dict.fromkeys(each for part in parts for each in conjuncts(part))

    def is_implied(part: Condition) -> bool:
        return isinstance(part, AnyOf) and any(each in unique for each in part.parts)

    return AllOf(tuple(each for each in unique if not is_implied(each)))


def within(field: Field, low: int, high: int, outside: bool = False) -> Condition:
    """Leaves out the last bytes if they cannot matter, so that a packet need not have them."""
    offset, size, mask, transport = field
    if low > min(high, mask):
        return outside
    if low == 0 and high >= mask:
        return not outside
    high = min(high, mask)
    while low & 0xFF == 0 and high & 0xFF >= mask & 0xFF:
        size, mask, low, high = size - 1, mask >> 8, low >> 8, high >> 8
    return Test(Field(offset, size, mask, transport), low, high, outside)


def equal(field: Field, value: int, outside: bool = False) -> Condition:
    """The value's bits outside the mask do not count."""
    return within(field, value & field.mask, value & field.mask, outside)
