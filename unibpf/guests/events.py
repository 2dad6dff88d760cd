"""What programs have to say. The guest keeps it until the host asks."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from unibpf.guests.console import Console, malformed, numbers, unhex
from unibpf.plain import decode, plain
from unibpf.toolchain.program import MapType

SENDS_EVENTS = (MapType.RINGBUF, MapType.PERF_EVENT_ARRAY)
_KINDS = {kind.encode(): kind for kind in ("printk", "ringbuf", "perf", "fault", "notify")}
# About 64 MiB. A guest that has more, or that never stops, keeps the rest for the next call.
_MAX_PIECES = 1024


class Event(NamedTuple):
    kind: str
    """One of printk, ringbuf, perf, fault and notify; or dropped, for those that found no room."""
    extension: int | None
    """The `id` of the extension that it came from."""
    map: str | None = None
    data: bytes = b""
    dropped: int = 0

    @property
    def text(self) -> str:
        """A message as text, and a record in hex. It is safe to print."""
        if self.kind == "dropped":
            return f"{self.dropped} events found no room"
        return self.data.hex() if self.map else plain(decode(self.data).removesuffix("\n"))

    def __str__(self) -> str:
        return f"{self.kind}{f' {self.map}' if self.map else ''}: {self.text}"

    def __repr__(self) -> str:
        origin = "" if self.extension is None else f"extension {self.extension}, "
        return f"<Event {origin}{str(self)[:200]}>"


def read_events(console: Console, command: str, map_name: Callable[[int, int], str]) -> list[Event]:
    events, dropped = [], 0
    origins: dict[bytes, tuple[str, int, str | None]] = {}
    for _piece in range(_MAX_PIECES):
        *rows, last = console.request(command).splitlines() or [b""]
        for row in rows:
            head, _, data = row.rpartition(b" ")
            if head not in origins:
                origins[head] = _origin(head, map_name)
            events.append(Event(*origins[head], unhex(data, "events")))
        state, _, count = last.partition(b" ")
        dropped += numbers(count, 1, "events")[0]
        if state != b"more":
            break
    return [*events, Event("dropped", None, dropped=dropped)] if dropped else events


def _origin(head: bytes, map_name: Callable[[int, int], str]) -> tuple[str, int, str | None]:
    kind, _, place = head.partition(b" ")
    if kind not in _KINDS:
        raise malformed("events")
    if place.endswith(b" -1"):
        return _KINDS[kind], numbers(place[:-3], 1, "events")[0], None
    extension, index = numbers(place, 2, "events")
    return _KINDS[kind], extension, map_name(extension, index)
