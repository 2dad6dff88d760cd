"""A guest's running pipeline, and its elements."""

from __future__ import annotations

import json
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from typing import Any, NamedTuple

from unibpf import _native
from unibpf.errors import Error, MissingKey
from unibpf.guests.connection import Connection
from unibpf.guests.console import malformed, numbers, unhex
from unibpf.guests.driver import LONGEST_FED, Driver
from unibpf.guests.element import BPFElement, Element
from unibpf.guests.extension import Extension
from unibpf.guests.local import LocalConsole
from unibpf.keywords import nearest
from unibpf.net import drawing, records
from unibpf.net.pcap import Packet, bytes_of
from unibpf.notebook import displayed
from unibpf.plain import decode, plain

_KEPT_LINES = 1 << 20
_MOST_PIECES = 64  # what the guest's outbox holds, twice over
_STUCK_SECONDS = 10


class Timing(NamedTuple):
    busy_ns: int
    """Spent on moving packets, since the pipeline started."""
    longest_pause_ns: int
    """The longest that a VM with work to do has left its devices alone, since the last reading."""


@displayed
class Pipeline(Mapping[str | int, Element]):
    """Its elements by name, in the order in which packets flow. A BPF element's ID works too."""

    def __init__(self, connection: Connection, extensions: MutableMapping[int, Extension]) -> None:
        self._console = connection.console
        self._records: dict[tuple[int, int], list[bytes]] = defaultdict(list)
        self._lines: deque[str] = deque(maxlen=_KEPT_LINES)
        self.plan: Mapping[str, Any] | None = None
        """The files and the script of its configuration, if this client loaded that."""
        self._keeps = True
        self.stops = 0
        """How many sources had ended with `STOP true`, at the last look."""
        try:
            notes = json.loads(self._console.download("net-notes"))
            self._elements = [
                Element(self._console, n, each) for n, each in enumerate(notes["elements"])
            ]
            runs_programs = ["file" in each for each in notes["elements"]]
        except (ValueError, TypeError, LookupError, RecursionError):
            raise malformed("net-notes") from None
        self._elements = [
            BPFElement.of(each, connection, extensions) if has_program else each
            for each, has_program in zip(self._elements, runs_programs, strict=True)
        ]
        self._by_name = {each.element_name: each for each in self._elements}

    def __getitem__(self, key: str | int) -> Any:
        found = (each for each in self._elements if each.element_id == key)
        element = self._by_name.get(key) if isinstance(key, str) else next(found, None)
        if not element:
            hint = nearest(key, self._by_name) if isinstance(key, str) else ""
            label = key if isinstance(key, str) else f"with the ID {key}"
            raise MissingKey(f"the pipeline has no element {label}{hint}")
        return element

    def __iter__(self) -> Iterator[str]:
        return iter(self._by_name)

    def __len__(self) -> int:
        return len(self._elements)

    def run(
        self,
        seconds: float | None = None,
        say: Callable[[str], object] = print,
        *,
        keep: bool = True,
    ) -> None:
        """As `click` would: feeds its FromDump files, writes its ToDump files, and `say`s what is
        printed. Returns when a source or its DriverManager says so, when nothing more can happen,
        or after `seconds`. Devices do not need this: a VM serves them from the start.
        What goes to one that the guest lacks is left for `collect`, unless `keep` is false.
        """
        if not self.plan:
            raise Error("only the client that loaded a pipeline can run its files")
        self._keeps = keep
        try:
            Driver(self, self.plan, say).run(seconds)
        finally:
            self._keeps = True

    def feed(self, packets: Iterable[Any], to: int | str = 0) -> None:
        """Runs packets as if they came from the device with this number, or from a named FromDump.

        Each is bytes, anything that `bytes()` takes, or a `Packet`.
        """
        if isinstance(packets, str | bytes | bytearray):
            raise Error("feed takes a list of packets; for one, write [packet]")
        origin, chunk = self.source_index(to), bytearray()
        for each in packets:
            data, ns, uncaptured = each if isinstance(each, Packet) else (bytes_of(each), 0, 0)
            chunk += records.encode(data[:LONGEST_FED], ns, uncaptured, origin)
            if len(chunk) >= records.CHUNK:
                self.feed_records(bytes(chunk))
                chunk.clear()
        self.feed_records(bytes(chunk))

    def source_index(self, to: int | str) -> int:
        """The origin for the records of a device or a FromDump."""
        return self._edge(to, "FromDevice", "FromDump")

    def feed_records(self, chunk: bytes) -> None:
        start, deadline = 0, time.monotonic() + _STUCK_SECONDS
        while start < len(chunk):
            end = len(chunk)
            if not isinstance(self._console, LocalConsole):
                end = start + _native.whole_records(chunk, start, _native.PIECE)
            (left,) = self._exchange("net-feed", 1, chunk[start:end])
            if left:
                self.poll()
            if left < end - start:
                start, deadline = end - left, time.monotonic() + _STUCK_SECONDS
            elif time.monotonic() > deadline:
                raise Error(f"the pipeline has not taken its packets for {_STUCK_SECONDS} s")

    def collect(self, source: int | str = 0, *, poll: bool = True) -> list[Packet]:
        """Takes what was sent to a named ToDump, or to a device that the guest does not have."""
        self._sink_key(source)  # a wrong name is refused before anything runs
        if poll:
            self.poll()
        return [each for chunk in self.take_records(source) for each in records.decode(chunk)]

    def take_records(self, source: int | str) -> list[bytes]:
        return self._records.pop(self._sink_key(source), [])

    def _sink_key(self, source: int | str) -> tuple[int, int]:
        index = self._edge(source, "ToDevice", "ToDump")
        device = self._elements[index].device
        return (records.FOR_FILE, index) if device is None else (records.FOR_DEVICE, device)

    def process(
        self, packets: Iterable[Any], to: int | str = 0, source: int | str = 0
    ) -> list[bytes]:
        """Feeds packets, and returns the bytes of those that come out."""
        self.feed(packets, to)
        return [packet.data for packet in self.collect(source)]

    def printed(self, *, poll: bool = True) -> list[str]:
        """Takes the lines of Print and IPPrint."""
        if poll:
            self.poll()
        return [self._lines.popleft() for _ in range(len(self._lines))]

    def poll(self, seconds: float = 0.01) -> bool:
        """Fetches what waits for the host. Returns whether a source or a queue has more to send.

        In this process nothing runs in the background, so this first lets them run for a moment.
        """
        with self._console.lock:
            for _ in range(_MOST_PIECES):
                command = f"net-collect {min(int(seconds * 1e9), 10**8)}"
                left, busy, self.stops = self._exchange(command, 3)
                if not left:
                    break
                seconds = 0
        return bool(busy or left)

    def _exchange(self, command: str, count: int, given: bytes = b"") -> list[int]:
        """Keeps the records of the reply, and returns the `count` numbers that follow them."""
        name = command.partition(" ")[0]
        with self._console.lock:
            if isinstance(self._console, LocalConsole):
                taken, rest = self._console.bypass(command, given)
            else:
                in_hex, _, rest = self._console.request(command, given).partition(b" ")
                taken = unhex(in_hex, name)
            try:
                chunks = _native.sort_records(taken)
            except ValueError:
                raise malformed(name) from None
            for (kind, origin), chunk in chunks.items():
                if kind == records.PRINTED:
                    self._lines += (plain(decode(each.data)) for each in records.decode(chunk))
                elif self._keeps or kind == records.FOR_FILE:
                    self._records[kind, origin].append(chunk)
        return numbers(rest, count, name)

    def _edge(self, key: int | str, device_class: str, file_class: str) -> int:
        if isinstance(key, str) and key in self:
            if self[key].kind not in (device_class, file_class):
                raise Error(f"{key} is a {self[key].kind}, not a {device_class} or a {file_class}")
            if self[key].device is None:
                return int(self[key].index)
            key = self[key].device
        for each in self._elements:
            if each.device == key and device_class in (each.kind, "ToDevice"):
                return each.index
        raise MissingKey(f"the pipeline has no {device_class} or {file_class} for {key!r}")

    def timing(self) -> Timing:
        return Timing(*numbers(self._console.request("net-timing"), 2, "net-timing"))

    def dot(self) -> str:
        """The graph with its counts, for Graphviz."""
        return drawing.dot(self._elements, [each.counters for each in self._elements])

    def __str__(self) -> str:
        return drawing.table(self._elements, [each.counters for each in self._elements])

    def __repr__(self) -> str:
        return f"<Pipeline of {len(self)} elements>"
