"""Packets in bulk, as a guest's pipeline takes and gives them: each after a `struct ub_record`."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

FOR_FILE, FOR_DEVICE, PRINTED = range(3)
CHUNK = 256 << 10
"""So many bytes at a time keep Python's share small. Larger blocks cost page faults."""
_RECORD = struct.Struct("<QIIHH")


class Packet(NamedTuple):
    data: bytes
    ns: int = 0
    """Since 1970."""
    uncaptured: int = 0
    """The bytes at its end that a capture left out."""

    def __bytes__(self) -> bytes:
        return self.data


def encode(data: bytes, ns: int, uncaptured: int, origin: int = 0) -> bytes:
    return _RECORD.pack(ns, len(data), uncaptured, 0, origin) + data


def decode(records: bytes) -> Iterator[Packet]:
    at = 0
    while at < len(records):
        ns, size, uncaptured, _, _ = _RECORD.unpack_from(records, at)
        at += _RECORD.size + size
        yield Packet(records[at - size : at], ns, uncaptured)
