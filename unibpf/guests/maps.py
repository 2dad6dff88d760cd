"""An extension's maps, typed from BTF. Each operation goes to the guest; nothing is cached."""

from __future__ import annotations

import errno
import struct
from collections.abc import ItemsView, Iterable, Iterator, Mapping, MutableMapping, ValuesView
from dataclasses import dataclass
from typing import Any

from unibpf import _native
from unibpf.errors import Error, MissingKey
from unibpf.guests.console import malformed, numbers, unhex
from unibpf.guests.events import SENDS_EVENTS
from unibpf.guests.version import Current, Version
from unibpf.notebook import displayed
from unibpf.plain import plain
from unibpf.progress import Progress
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.ctype import (
    BYTES_LIKE,
    CType,
    Integer,
    decode_all,
    decode_pairs,
    encode_pairs,
)
from unibpf.toolchain.program import ARRAYS, MapType, map_type_name

ANY, NOEXIST, EXIST = range(3)
_INDEXED = (*ARRAYS, MapType.PROG_ARRAY, MapType.ARRAY_OF_MAPS)
# A piece of a dump covers at least this many positions, or is at least half full.
_POSITIONS_A_PIECE = 1 << 16


@dataclass(frozen=True)
class _Reference(CType):
    """The value of a map of programs or of maps: to the user a name, to the guest a number."""

    names: tuple[str, ...]

    def decode(self, data: bytes) -> str | None:
        index = int.from_bytes(data, "little") - 1
        return self.names[index] if 0 <= index < len(self.names) else None

    def _encode(self, value: Any) -> bytes:
        name = value.name if isinstance(value, _Handle) else value
        if name not in self.names:
            choices = ", ".join(name for name in self.names if not name.startswith("."))
            raise Error(f"{value!r:.60} is not one of this extension's: {choices}")
        return Integer(self.size).encode(self.names.index(name) + 1)

    def describe(self) -> list[Any]:
        return Integer(self.size).describe()

    def __str__(self) -> str:
        return "name"


@displayed
class _Handle:
    def __init__(self, current: Current, version: Version, index: int) -> None:
        # The lock keeps another thread's replace or restore from coming between two requests.
        self._current, self._lock = current, version.console.lock
        self._bind(version.bundle, index)

    def _bind(self, bundle: Bundle, index: int) -> None:
        definition = bundle.maps[index]
        self._bundle, self._index = bundle, index
        self._kind = definition.type
        self.name = definition.name
        self.type = map_type_name(definition.type)
        self.max_entries = definition.max_entries
        self.key_type, self.value_type = definition.key, definition.value
        if definition.type == MapType.PROG_ARRAY:
            self.value_type = _Reference(4, tuple(program.name for program in bundle.programs))
        elif definition.inner is not None:
            self.value_type = _Reference(4, tuple(each.name for each in bundle.maps))
        self._entry_size = self.key_type.size + self.value_type.size

    def _request(self, verb: str, rest: str = "", data: bytes | memoryview = b"") -> bytes:
        if self._kind in SENDS_EVENTS:
            raise Error(f"what a program writes to {self.name} comes from guest.events()")
        with self._lock:
            version = self._current()
            if version.bundle is not self._bundle:
                self._follow(version)
            return version.request(f"map-{verb}", self._index, rest, data)

    def _follow(self, version: Version) -> None:
        """After a replace, this stands for the new map, if that takes the same entries."""
        for index, each in enumerate(version.bundle.maps):
            if (
                each.name == self.name
                and _Handle(self._current, version, index)._form == self._form
            ):
                return self._bind(version.bundle, index)
        raise Error(f"a replace has changed or removed map {self.name}; take it from maps again")

    @property
    def _form(self) -> object:
        return self._kind, self.key_type, self.value_type

    def dump_bytes(self, limit: int | None = None) -> bytes:
        """Each entry, as its key's bytes and then its value's. It stops soon after `limit`."""
        with self._lock, Progress(f"Reading {self.name}", unit="entries") as progress:
            return self._dump(limit, progress)

    def _dump(self, limit: int | None, progress: Progress) -> bytes:
        pieces, cursor, size = [], 0, 0
        # Entries that come and go meanwhile may add some, but a guest cannot go on for ever.
        most = 2 * self.max_entries * self._entry_size + _native.PIECE
        for _ in range(4 * self.max_entries // _POSITIONS_A_PIECE + 4 * most // _native.PIECE):
            entries, _space, after = self._request("dump", str(cursor)).partition(b" ")
            pieces.append(unhex(entries, "map-dump"))
            size += len(pieces[-1])
            progress.done = size // self._entry_size
            if len(pieces[-1]) % self._entry_size or size > most:
                break
            if after == b"end\n" or (limit is not None and size >= limit * self._entry_size):
                return b"".join(pieces)
            (cursor,) = numbers(after, 1, "map-dump")
        raise malformed("map-dump")

    def update_bytes(self, entries: bytes, flags: int = ANY) -> None:
        """Stores entries in the form of `dump_bytes`, in order, and stops at the first failure."""
        size = self._entry_size or 1
        if len(entries) % size:
            raise Error(f"{len(entries)} bytes are not whole entries of {size}")
        if flags not in (ANY, NOEXIST, EXIST):
            raise Error(f"flags must be 0 (any), 1 (only new) or 2 (only existing), not {flags!r}")
        step, view = _native.PIECE // size * size, memoryview(entries)
        with Progress(f"Writing {self.name}", len(entries) // size, "entries") as progress:
            for start in range(0, len(entries), step):
                reply = self._request("update", f"{flags:d}", view[start : start + step])
                done, code = numbers(reply, 2, "map-update")
                progress.done = stored = start // size + done
                if code:
                    key = self.key_type.decode(entries[stored * size :][: self.key_type.size])
                    after = f", after {stored} entries were stored" if stored else ""
                    raise Error(f"{self._explain(code, key)} ({errno.errorcode.get(code)}){after}")

    def _explain(self, code: int, key: Any) -> str:
        if code == errno.E2BIG and self._kind in _INDEXED:
            return f"{self.name} has {self.max_entries} entries, so it has no index {key}"
        if code in (errno.E2BIG, errno.ENOSPC):
            return f"{self.name} is full, at {self.max_entries} entries"
        if code in (errno.EEXIST, errno.ENOENT):
            return f"{self.name} {'already has' if code == errno.EEXIST else 'has no'} key {key}"
        return f"{self.name} cannot hold this entry with these flags"

    def __repr__(self) -> str:
        key = f"{self.key_type} -> " if self.key_type.size else ""
        entries = f" of {key}{self.value_type}" if self._entry_size else ""
        return plain(f"<{self.type} map {self.name}: {self.max_entries}{entries}>")


class Map(_Handle, MutableMapping[Any, Any]):
    """A map with keys. `dump`, `items`, `update`, `lookup` and `delete` work in batches."""

    def _encode_keys(self, keys: Iterable[Any]) -> list[bytes]:
        if isinstance(keys, (str, *BYTES_LIKE)) or not isinstance(keys, Iterable):
            raise Error(f"this takes a list of keys; for one key, write [{keys!r:.60}]")
        return [self.key_type.encode(key) for key in keys]

    def lookup(self, keys: Iterable[Any]) -> list[Any]:
        """The value of each key, or None."""
        with Progress(f"Looking up in {self.name}"):
            return self._lookup(self._encode_keys(keys))

    def _lookup(self, encoded: list[bytes]) -> list[Any]:
        step, values = max(1, _native.PIECE // (self._entry_size + 1)), []
        for start in range(0, len(encoded), step):
            batch = encoded[start : start + step]
            rows = self._request("lookup", data=b"".join(batch)).splitlines()
            if len(rows) != len(batch):
                raise malformed("map-lookup")
            values += [
                self.value_type.decode(unhex(row, "map-lookup", self.value_type.size))
                if row
                else None
                for row in rows
            ]
        return values

    def dump(self) -> dict[Any, Any]:
        """A copy of the whole map."""
        data = self.dump_bytes()
        with Progress(f"Decoding {self.name}"):
            return dict(decode_pairs(self.key_type, self.value_type, data))

    def update(self, entries: Any = (), /, flags: int = ANY) -> None:  # type: ignore[override]
        """Stores a mapping, or pairs of key and value. If one does not fit its type, none is."""
        pairs = entries.items() if isinstance(entries, Mapping) else [(k, v) for k, v in entries]
        with Progress(f"Encoding for {self.name}"):
            data = encode_pairs(self.key_type, self.value_type, pairs)
        self.update_bytes(data, flags)

    def delete(self, keys: Iterable[Any]) -> int:
        """Returns how many of the keys were there."""
        if self._kind in ARRAYS:
            raise Error(f"{self.name} is an array, whose entries cannot be deleted")
        with Progress(f"Deleting from {self.name}"):
            return self._delete(b"".join(self._encode_keys(keys)))

    def _delete(self, data: bytes) -> int:
        step = _native.PIECE // self.key_type.size * self.key_type.size
        replies = (
            self._request("delete", data=data[i : i + step]) for i in range(0, len(data), step)
        )
        return sum(numbers(reply, 1, "map-delete")[0] for reply in replies)

    def clear(self) -> None:
        """Deletes every entry. An array's values become zero."""
        if self._kind in ARRAYS:
            zero = bytes(self.value_type.size)
            self.update_bytes(
                b"".join(struct.pack("<I", i) + zero for i in range(self.max_entries))
            )
        else:
            keys = struct.iter_unpack(
                f"{self.key_type.size}s{self.value_type.size}x", self.dump_bytes()
            )
            self.delete([key for (key,) in keys])

    def items(self) -> ItemsView[Any, Any]:
        return self.dump().items()

    def values(self) -> ValuesView[Any]:
        return self.dump().values()

    def __getitem__(self, key: Any) -> Any:
        (value,) = self.lookup([key])
        if value is None:
            raise MissingKey(f"{self.name} has no key {key!r}")
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        self.update([(key, value)])

    def __delitem__(self, key: Any) -> None:
        if not self.delete([key]):
            raise MissingKey(f"{self.name} has no key {key!r}")

    def __iter__(self) -> Iterator[Any]:
        return iter(self.dump())

    def __len__(self) -> int:
        return (
            self.max_entries if self._kind in ARRAYS else len(self.dump_bytes()) // self._entry_size
        )


class Queue(_Handle):
    """A queue or a stack. Iterating shows its values in the order of `pop`, and takes none."""

    def push(self, value: Any, flags: int = ANY) -> None:
        """With flags=2, a full map makes room by dropping its oldest value."""
        self.extend([value], flags)

    def extend(self, values: Iterable[Any], flags: int = ANY) -> None:
        self.update_bytes(b"".join(map(self.value_type.encode, values)), flags)

    def pop(self) -> Any:
        reply = self._request("pop")
        if not reply:
            raise MissingKey(f"{self.name} is empty")
        return self.value_type.decode(unhex(reply, "map-pop", self.value_type.size))

    def __iter__(self) -> Iterator[Any]:
        return iter(decode_all(self.value_type, self.dump_bytes()))

    def __len__(self) -> int:
        return len(self.dump_bytes()) // self._entry_size


@displayed
class Maps(Mapping[str, Map | Queue]):
    def __init__(self, current: Current) -> None:
        self._current = current
        self._known: tuple[Version, dict[str, Map | Queue]] | None = None

    @property
    def _maps(self) -> dict[str, Map | Queue]:
        version = self._current()
        if not self._known or self._known[0] is not version:
            maps: dict[str, Map | Queue] = {}
            for index, each in enumerate(version.bundle.maps):
                hidden = each.is_data or each.name.startswith(".")
                if not hidden and version.shows(each.name, is_global=False):
                    kind = Queue if each.type in (MapType.QUEUE, MapType.STACK) else Map
                    maps[each.name] = kind(self._current, version, index)
            self._known = version, maps
        return self._known[1]

    def __getitem__(self, name: str) -> Map | Queue:
        if name not in (maps := self._maps):
            raise MissingKey(f"there is no map {name}; there are: {', '.join(self) or 'none'}")
        return maps[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._maps)

    def __len__(self) -> int:
        return len(self._maps)

    def __repr__(self) -> str:
        return repr(self._maps)
