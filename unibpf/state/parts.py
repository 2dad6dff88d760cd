"""The maps and writable globals of a program, and their contents as bytes."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import NamedTuple

from unibpf.errors import Error, MissingKey
from unibpf.guests.events import SENDS_EVENTS
from unibpf.guests.maps import Map
from unibpf.guests.version import Version
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.ctype import CType
from unibpf.toolchain.parts import layout_of, part_id
from unibpf.toolchain.program import MapDefinition, MapType, map_type_name

GLOBAL, SECTION = "global", "section"


class Part(NamedTuple):
    name: str
    kind: str
    """A map's type; or a global; or a whole section of them, in an object that names none."""
    layout: str
    home: MapDefinition
    number: int
    """Of `home`, which is the map itself or the global's section."""
    offset: int
    size: int
    """Of an entry, or of the global."""

    @property
    def is_map(self) -> bool:
        return self.kind not in (GLOBAL, SECTION)

    @property
    def holds_names(self) -> bool:
        """Of programs or of maps, whose numbers differ between bundles."""
        return self.home.type == MapType.PROG_ARRAY or self.home.inner is not None

    @property
    def shape(self) -> object:
        """A replace keeps a part as it is if this stays the same."""
        return self.kind, self.layout, self.home.max_entries

    @property
    def ids(self) -> set[int]:
        """What must start afresh for this to: a global takes its section along."""
        home = part_id(self.home.name, is_global=False)
        return {home, part_id(self.name, is_global=self.kind == GLOBAL)}

    def read(self, version: Version) -> bytes:
        if not self.is_map:
            return version.read_data(self.number, self.offset, self.size)
        handle = self.handle(version)
        if self.holds_names:
            entries = handle.dump().items()
            return json.dumps([[handle.key_type.encode(k).hex(), v] for k, v in entries]).encode()
        # While entries come and go, a dump can find more than the map ever held at once.
        return handle.dump_bytes()[: self.home.max_entries * self.size]

    def fill(self, version: Version, data: bytes) -> None:
        """For a part that has just started afresh."""
        if not self.is_map:
            if len(data) != self.size:
                raise Error(f"{self.name} has {self.size} bytes, not {len(data)}")
            return version.write_data(self.number, self.offset, data)
        handle = self.handle(version)
        if self.holds_names:
            try:
                entries = [(bytes.fromhex(key), name) for key, name in json.loads(data)]
            except (ValueError, TypeError, RecursionError):
                raise Error(f"the entries for {self.name} are malformed") from None
            handle.clear()
            return handle.update(entries)
        if self.home.type == MapType.STACK:
            data = b"".join(reversed(split(data, self.size)))
        if len(data) > self.home.max_entries * self.size:  # an LRU map would drop some in silence
            count = f"{len(data) // self.size} entries"
            raise Error(f"{self.name} has room for {self.home.max_entries}, not for {count}")
        return handle.update_bytes(data)

    def handle(self, version: Version) -> Map:
        return Map(lambda: version, version, self.number)


def split(data: bytes, size: int) -> list[bytes]:
    return [data[start : start + size] for start in range(0, len(data), size)]


def _layout(*types: CType) -> str:
    return json.dumps([layout_of(each) for each in types], separators=(",", ":"))


def parts_of(bundle: Bundle, names: Iterable[str] | None = None) -> dict[str, Part]:
    """Those with these names, or all that hold state."""
    parts = []
    for number, home in enumerate(bundle.maps):
        if home.is_data and not home.read_only:
            named = {name: (GLOBAL, *place) for name, place in home.variables.items()}
            parts += [
                Part(name, kind, _layout(ctype), home, number, offset, ctype.size)
                for name, (kind, offset, ctype) in (
                    named or {home.name: (SECTION, 0, home.value)}
                ).items()
            ]
        elif not (home.is_data or home.name.startswith(".") or home.type in SENDS_EVENTS):
            kind, size = map_type_name(home.type), home.key.size + home.value.size
            parts.append(
                Part(home.name, kind, _layout(home.key, home.value), home, number, 0, size)
            )
    known = {part.name: part for part in parts}
    if isinstance(names, str):
        raise Error(f"this takes a list of names; for one, write [{names!r}]")
    try:
        return {name: known[name] for name in (known if names is None else names)}
    except KeyError as error:
        raise MissingKey(
            f"{bundle.name} has no map or writable global {error.args[0]}; "
            f"it has: {', '.join(known) or 'none'}"
        ) from None
