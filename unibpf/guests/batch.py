"""Many packets on their way to an extension, and what its runs leave of them."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from unibpf import _native
from unibpf.errors import Error
from unibpf.guests.console import Console, malformed, numbers
from unibpf.progress import Progress

MAX_PACKETS = 1 << 20
MAX_BYTES = 32 << 20
_RESULT = struct.Struct("<QI")


@dataclass(frozen=True)
class Batch:
    values: list[int]
    """What the program returned for each packet, unsigned."""
    packets: list[bytes]
    """Each packet afterwards."""
    ns: float
    """The mean time of one run, measured in the guest."""

    def __repr__(self) -> str:
        return f"<Batch of {len(self.values)} packets, {self.ns:.1f} ns a run>"


def pack(packets: Sequence[bytes]) -> bytes:
    return b"".join(len(packet).to_bytes(4, "little") + packet for packet in packets)


def unpack(results: bytes) -> tuple[list[int], list[bytes]]:
    values, packets, at = [], [], 0
    while at + _RESULT.size <= len(results):
        value, size = _RESULT.unpack_from(results, at)
        if size > _native.MAX_DATA:
            break
        at += _RESULT.size + size
        values.append(value)
        packets.append(results[at - size : at])
    if at != len(results):
        raise malformed("batch-results")
    return values, packets


@contextmanager
def loaded(console: Console, packets: Sequence[bytes]) -> Iterator[None]:
    with console.lock:
        try:
            console.upload("batch-load", pack(packets))
            yield
        finally:
            with suppress(Error):  # the next upload frees it too
                console.request("batch-drop")


def advance(
    console: Console, extension: int, left: int, port: int = 0
) -> Iterator[tuple[int, int, int]]:
    """Yields the runs that are left, the nanoseconds taken and the bytes of results that wait.

    The guest answers every tenth of a second, so a long series can be interrupted.
    """
    while left:
        reply = console.request(f"batch-run {extension} {left:d} {port:d}")
        done, ns, size = numbers(reply, 3, "batch-run")
        if not 0 < done <= left:
            raise malformed("batch-run")
        left -= done
        yield left, ns, size


def run(console: Console, extension: int, packets: list[bytes], repeat: int, port: int) -> Batch:
    runs = len(packets) * repeat
    if runs >= 2**64:
        raise Error(f"{repeat} times {len(packets)} runs are too many to count")
    values: list[int] = []
    after: list[bytes] = []
    total = 0
    with Progress("Running", runs, "runs") as progress, loaded(console, packets):
        for left, ns, size in advance(console, extension, runs, port):
            progress.done = runs - left
            more = unpack(console.download("batch-results") if size else b"")
            values += more[0]
            after += more[1]
            total += ns
            if len(values) != max(0, len(packets) - left):
                raise malformed("batch-run")
    return Batch(values, after, total / runs if runs else 0)
