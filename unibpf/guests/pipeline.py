"""A guest's running pipeline, and its elements."""

from __future__ import annotations

import itertools
import json
import struct
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, MutableMapping
from functools import cache
from typing import Any, NamedTuple

from unibpf import _native
from unibpf.errors import Error, MissingKey
from unibpf.guests.connection import Connection
from unibpf.guests.console import malformed, numbers, unhex
from unibpf.guests.driver import Driver
from unibpf.guests.element import BPFElement, Element
from unibpf.guests.extension import Extension
from unibpf.keywords import nearest
from unibpf.net import drawing
from unibpf.net.pcap import Packet, bytes_of
from unibpf.notebook import displayed
from unibpf.plain import decode, plain

_RECORD = struct.Struct("<QIIHH")  # struct ub_record
_FOR_FILE, _FOR_DEVICE, _PRINTED = range(3)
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
        self._packets: dict[tuple[int, int], list[Packet]] = defaultdict(list)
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
        self.feed_mixed(zip(itertools.repeat(to), packets))

    def feed_mixed(self, packets: Iterable[tuple[int | str, Any]]) -> None:
        """The same for pairs of a device or a FromDump, and a packet."""
        index_of, piece = cache(lambda to: self._edge(to, "FromDevice", "FromDump")), bytearray()
        for to, each in packets:
            data, ns, uncaptured = each if isinstance(each, Packet) else (bytes_of(each), 0, 0)
            # The guest counts one that is too long, and needs no more of it for that.
            record = (
                _RECORD.pack(ns, len(data), uncaptured, 0, index_of(to))
                + data[: _native.MAX_DATA + 1]
            )
            if len(piece) + len(record) > _native.PIECE:
                self._send(piece)
            piece += record
            if len(data) > _native.MAX_DATA:
                self._send(piece)
        self._send(piece)

    def _send(self, piece: bytearray) -> None:
        deadline = time.monotonic() + _STUCK_SECONDS
        while piece:
            reply = self._console.request("net-feed", bytes(piece))
            (left,) = numbers(reply, 1, "net-feed")
            del piece[: max(len(piece) - left, 0)]
            if left:
                self.poll()
            if left and time.monotonic() > deadline:
                raise Error(f"the pipeline has not taken its packets for {_STUCK_SECONDS} s")

    def collect(self, source: int | str = 0, *, poll: bool = True) -> list[Packet]:
        """Takes what was sent to a named ToDump, or to a device that the guest does not have."""
        index = self._edge(source, "ToDevice", "ToDump")
        device = self._elements[index].device
        if poll:
            self.poll()
        return self._packets.pop(
            (_FOR_FILE, index) if device is None else (_FOR_DEVICE, device), []
        )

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
                reply = self._console.request(f"net-collect {min(int(seconds * 1e9), 10**8)}")
                records, _space, state = reply.partition(b" ")
                left, busy, self.stops = numbers(state, 3, "net-collect")
                self._sort(unhex(records, "net-collect"))
                if not left:
                    break
                seconds = 0
        return bool(busy or left)

    def _sort(self, records: bytes) -> None:
        at = 0
        while at + _RECORD.size <= len(records):
            ns, size, uncaptured, kind, origin = _RECORD.unpack_from(records, at)
            at += _RECORD.size + size
            data = records[at - size : at]
            if kind == _PRINTED:
                self._lines.append(plain(decode(data)))
            elif self._keeps or kind == _FOR_FILE:
                self._packets[kind, origin].append(Packet(data, ns, uncaptured))
        if at != len(records):
            raise malformed("net-collect")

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
