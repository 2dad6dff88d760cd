"""What the checker knows of a register, or of a word of the native frame."""

from __future__ import annotations

from typing import NamedTuple

from unibpf import _native

ALL = 2**64 - 1
NUMBER, BOX, FRAME, KEPT = range(4)


class Value(NamedTuple):
    """Something between `low` and `high`, added to 0, to the box's base, or to the stack pointer
    that the function started with. KEPT is what the caller had in the register numbered `low`."""

    kind: int
    low: int
    high: int
    secret: int
    """The bits that may tell something of the guest: its addresses, or what it left behind."""


def number(bits: int = 64, secret: int = 0) -> Value:
    return Value(NUMBER, 0, 2**bits - 1, secret & 2**bits - 1)


def constant(value: int) -> Value:
    return Value(NUMBER, value, value, 0)


def pointer(kind: int, offset: int = 0) -> Value:
    return Value(kind, offset, offset, ALL)


ANY, OFFSET, SECRET = number(), number(32), number(64, ALL)
_CLEAN = {bits: number(bits) for bits in (8, 16, 32)}
# A range only grows to one of these, so that a loop is soon understood.
_LOWS = 0, -_native.BOX_MARGIN // 2
_HIGHS = 2**32 - 1, 2**32 + _native.BOX_MARGIN // 2, _native.BOX_SPAN + _native.BOX_MARGIN // 2


def unknown(secret: int) -> Value:
    return number(64, secret) if secret else ANY


def mixed(*values: Value) -> Value:
    """A result of which any bit may depend on any bit of these."""
    for value in values:
        if value.secret:
            return SECRET
    return ANY


def carried(secret: int) -> Value:
    """A sum or a product, of which each bit depends only on those below it."""
    return unknown(-(secret & -secret))


def cut(value: Value, bits: int) -> Value:
    """The low bits, extended with zeros."""
    if bits == 64 or (not value.secret and 0 <= value.low <= value.high < 2**bits):
        return value
    return number(bits, value.secret) if value.secret & 2**bits - 1 else _CLEAN[bits]


def extended(value: Value, bits: int) -> Value:
    """The low bits, extended with the highest of them."""
    secret = value.secret & 2**bits - 1
    return unknown(secret | -(secret >> bits - 1) << bits)


def _is_plain(value: Value) -> bool:
    return not value.secret and value.high < 2**40


def add(a: Value, b: Value) -> Value:
    if b.kind != NUMBER:
        a, b = b, a
    if _is_plain(b) and (a.kind in (BOX, FRAME) or _is_plain(a)):
        return Value(a.kind, a.low + b.low, a.high + b.high, a.secret)
    return carried(a.secret | b.secret)


def subtract(a: Value, b: Value) -> Value:
    if _is_plain(b):
        return add(a, Value(NUMBER, -b.high, -b.low, 0))
    return carried(a.secret | b.secret)


def shifted(value: Value, count: int) -> Value:
    if not count:
        return value
    if _is_plain(value) and count <= 12:
        return Value(NUMBER, value.low << count, value.high << count, 0)
    return unknown(value.secret << count)


def masked(a: Value, b: Value) -> Value:
    """`a & b`"""
    if b.secret or b.low != b.high:
        return unknown(a.secret | b.secret)
    return Value(NUMBER, 0, b.low & ALL, a.secret & b.low)


def widened(value: Value) -> Value:
    if value.kind in (NUMBER, BOX):
        low = next((each for each in _LOWS if each <= value.low), None)
        high = next((each for each in _HIGHS if each >= value.high), None)
        if low is not None and high is not None:
            return Value(value.kind, low, high, value.secret)
    return unknown(value.secret)


def either(a: Value, b: Value) -> Value:
    if a == b:
        return a
    if a.kind != b.kind:
        return SECRET
    return widened(Value(a.kind, min(a.low, b.low), max(a.high, b.high), a.secret | b.secret))
