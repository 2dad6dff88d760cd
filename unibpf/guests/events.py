"""What programs have to say. The guest keeps it until the host asks."""

from __future__ import annotations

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


def read_events(console: Console, command: str, limit: int | None = None) -> list[Event]:
    events, dropped = [], 0
    origins: dict[bytes, tuple[str, int, str | None]] = {}
    for _piece in range(_MAX_PIECES):
        *rows, last = console.request(command).splitlines() or [b""]
        for row in rows:
            head, _, data = row.rpartition(b" ")
            if head not in origins:
                origins[head] = _origin(head)
            events.append(Event(*origins[head], unhex(data, "events")))
        state, _, count = last.partition(b" ")
        dropped += numbers(count, 1, "events")[0]
        if state != b"more" or (limit is not None and len(events) >= limit):
            break
    return [*events, Event("dropped", None, dropped=dropped)] if dropped else events


def _origin(head: bytes) -> tuple[str, int, str | None]:
    words = head.split(b" ")
    if len(words) != 3 or words[0] not in _KINDS:
        raise malformed("events")
    name = plain(decode(unhex(words[2], "events")))
    return _KINDS[words[0]], numbers(words[1], 1, "events")[0], name or None
