"""Values as people type and read them."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from unibpf.errors import Error
from unibpf.toolchain.ctype import Struct

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_pairs(words: Iterable[str], taker: str, form: str = "NAME=VALUE") -> dict[str, str]:
    pairs = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if not (name and has_value):
            raise Error(f"{taker} takes {form}, not {word}")
        if name in pairs:
            raise Error(f"{taker} got {name} twice")
        pairs[name] = value
    return pairs


def parse_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(re.sub("0[xX]|:", " ", text))
    except ValueError:
        raise Error(f"{text[:60]} is not hex, which has two digits to a byte") from None


def parse_moment(text: str | None) -> datetime | None:
    """A time from now, or a date in ISO 8601, which is local time unless it says otherwise."""
    if text is None:
        return None
    try:
        if match := re.fullmatch(r"(\d+)([smhdw])", text):
            return datetime.now(UTC) + timedelta(**{_UNITS[match[2]]: int(match[1])})
        return datetime.fromisoformat(text).astimezone(UTC)
    except (ValueError, OverflowError):
        raise Error(f"{text} is not a time such as 90m, 12h, 30d or 2030-01-31") from None


def parse_duration(text: str) -> float:
    """In seconds, which is also the unit of a bare number."""
    match = re.fullmatch(r"(\d*\.?\d+) ?(ns|us|[µμ]s|ms|s|m|h|)", text.strip())
    if not match:
        raise Error(f"{text} is not a length of time such as 50us, 5ms or 10s")
    scale = {"ns": 1e-9, "ms": 1e-3, "s": 1, "": 1, "m": 60, "h": 3600}.get(match[2], 1e-6)
    return float(match[1]) * scale


def show(value: Any) -> str:
    """In a form that `parse` reads back."""
    return repr(_literal(value))


def _literal(value: Any) -> Any:
    if isinstance(value, Struct):
        return dict(zip(value.keys(), map(_literal, value), strict=True))
    return [_literal(item) for item in value] if isinstance(value, tuple) else value
