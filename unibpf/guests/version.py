"""One version of an extension's program. A replace makes a new one, with maps of its own."""

from __future__ import annotations

from collections.abc import Callable, Container
from typing import NamedTuple

from unibpf import _native
from unibpf.errors import Error
from unibpf.guests.console import Console, unhex
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.parts import part_id

_READS = ("map-lookup", "map-dump", "data-read")


class Version(NamedTuple):
    console: Console
    serial: int
    bundle: Bundle
    read_only: bool = False
    parts: Container[int] | None = None
    """If only some of its maps and globals are to be seen."""

    def shows(self, name: str, *, is_global: bool) -> bool:
        return self.parts is None or part_id(name, is_global=is_global) in self.parts

    def request(self, verb: str, index: int, rest: str, data: bytes | memoryview = b"") -> bytes:
        if self.read_only and verb not in _READS:
            raise Error("a migration can only read the old program's maps and globals")
        return self.console.request(f"{verb} {self.serial} {index} {rest}".rstrip(), data)

    def read_data(self, section: int, offset: int, size: int) -> bytes:
        pieces = []
        with self.console.lock:
            for start in range(0, size, _native.PIECE):
                count = min(_native.PIECE, size - start)
                reply = self.request("data-read", section, f"{offset + start} {count}")
                pieces.append(unhex(reply, "data-read", count))
        return b"".join(pieces)

    def write_data(self, section: int, offset: int, data: bytes) -> None:
        with self.console.lock:
            for start in range(0, len(data), _native.PIECE):
                piece = data[start : start + _native.PIECE]
                self.request("data-write", section, str(offset + start), piece)


Current = Callable[[], Version]
