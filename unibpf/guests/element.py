"""One element of a running pipeline."""

from __future__ import annotations

from collections.abc import Mapping, MutableMapping
from typing import Any, NamedTuple

from unibpf.guests.connection import Connection
from unibpf.guests.console import Console, malformed, numbers, text_of, unhex
from unibpf.guests.extension import Extension
from unibpf.guests.version import Version
from unibpf.notebook import displayed
from unibpf.plain import plain


class Counters(NamedTuple):
    packets: int
    """That came in, or that a source has made."""
    outputs: list[int]
    """The packets that left by each."""
    drops: dict[str, int]
    """By reason."""
    own: dict[str, int]
    """Those of its class, such as a Queue's `length`."""


@displayed
class Element:
    def __init__(self, console: Console, index: int, notes: Mapping[str, Any]) -> None:
        self._console, self._notes = console, notes
        self.index = index
        self.element_name = plain(notes["name"])
        self.kind = plain(notes["class"])
        """Its class."""
        self.element_id = int(notes["id"]) if "id" in notes else None
        self.device = int(notes["device"]) if "device" in notes else None
        self.links = [(int(to), int(port)) for to, port in notes["outputs"]]
        """For each output, the index of the next element and its input."""

    def _read(self) -> tuple[int, Counters]:
        first, *rows = self._console.request(f"net-counters {self.index}").splitlines() or [b""]
        extension, packets, *outputs = numbers(first, 2 + len(self.links), "net-counters")
        counters = Counters(packets, outputs, {}, {})
        for count, _, label in (row.partition(b" ") for row in rows):
            name = text_of(label)
            reason = name.removeprefix("dropped: ")
            table = counters.own if reason == name else counters.drops
            table[reason] = table.get(reason, 0) + numbers(count, 1, "net-counters")[0]
        return extension, counters

    @property
    def counters(self) -> Counters:
        return self._read()[1]

    def __repr__(self) -> str:
        return f"<Element {self.element_name} :: {self.kind}>"


class BPFElement(Element, Extension):
    """An element that runs a user's program."""

    @classmethod
    def of(
        cls,
        element: Element,
        connection: Connection,
        extensions: MutableMapping[int, Extension],
    ) -> BPFElement:
        self = cls(connection.console, element.index, element._notes)
        number = self._read()[0]
        if not (row := connection.loaded().get(number)):
            raise malformed("ext-list")
        Extension.__init__(self, connection, number, *row)
        self._refresh()
        extensions[number] = self
        return self

    def _current(self) -> Version:
        return self._refresh()  # since Control may have replaced it

    @property
    def faulted(self) -> list[bytes]:
        """The latest packets on which its program faulted, as the program left them."""
        rows = self._console.request(f"net-faulted {self.index}").splitlines()
        return [unhex(row, "net-faulted") for row in rows]

    def __exit__(self, *exception: object) -> None:
        """It stays as long as its pipeline."""
