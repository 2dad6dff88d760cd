"""A copy of an extension's maps and globals, its file, and putting it back all at once."""

from __future__ import annotations

import hashlib
import json
import struct
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from unibpf import files
from unibpf.errors import Error
from unibpf.guests.extension import Extension
from unibpf.guests.replace import staged
from unibpf.plain import plain
from unibpf.progress import Progress
from unibpf.state.parts import GLOBAL, Part, parts_of
from unibpf.toolchain.bundle import Bundle

_MAGIC, _VERSION = b"UniBPFst", 1
_HEADER = struct.Struct("<8sII")  # then the notes, each part's bytes, and a SHA-256 of all that
_CHECKSUM = 32
_LARGEST = 4 << 30
_MOST_RENEWED = 4096  # their ids share a line with a piece of the bundle


class Contents(NamedTuple):
    kind: str
    layout: str
    data: bytes


class Snapshot:
    """`program` and `taken` say where it is from, and `parts` has its maps and globals by name."""

    def __init__(
        self, program: str, parts: Mapping[str, Contents], taken: datetime | None = None
    ) -> None:
        self.program, self.parts = program, parts
        self.taken = taken or datetime.now(UTC).replace(microsecond=0)

    @classmethod
    def take(cls, extension: Extension, names: Iterable[str] | None = None) -> Snapshot:
        """Of these maps and globals, or of all. The program runs on meanwhile."""
        with extension._console.lock, Progress(f"Taking a snapshot of {extension.name}"):
            version = extension._refresh()
            parts = {
                name: Contents(part.kind, part.layout, part.read(version))
                for name, part in parts_of(version.bundle, names).items()
            }
        return cls(version.bundle.name, parts)

    def restore(self, extension: Extension) -> None:
        """Gives each of its maps and globals exactly these contents, between two runs, or changes
        nothing. Those that the snapshot lacks stay as they are."""
        with extension._console.lock:
            bundle = extension._refresh().bundle
            ids = {each for part in self._matching(bundle) for each in part.ids}
            self._switch(extension, bundle, extension.engine, ids)

    def revive(self, extension: Extension, bundle: Bundle, engine: str) -> None:
        """Replaces the program by `bundle`, and fills from here only what a replace cannot keep."""
        self._switch(extension, bundle, engine, set())

    def _matching(self, bundle: Bundle) -> list[Part]:
        try:
            parts = parts_of(bundle, self.parts)
            for name, (kind, layout, _) in self.parts.items():
                if kind != parts[name].kind:
                    raise Error(f"its {name} is a {kind}, and the program's a {parts[name].kind}")
                if layout != parts[name].layout:
                    raise Error(f"{name} has changed its layout")
        except Error as error:
            raise Error(f"the snapshot of {self.program} does not fit: {error}") from None
        return list(parts.values())

    def _switch(self, extension: Extension, bundle: Bundle, engine: str, ids: set[int]) -> None:
        if len(ids) > _MOST_RENEWED:
            raise Error(f"a restore takes at most {_MOST_RENEWED} maps and globals")
        parts, console = self._matching(bundle), extension._console
        listed = b"".join(each.to_bytes(8, "little") for each in ids).hex() or "-"
        with console.lock, Progress(f"Restoring {bundle.name}"):
            if extension._connection.replacing:
                raise Error("a guest takes one replace at a time, so a migration cannot restore")
            extension._version = None  # after a failure, the guest is asked
            with staged(console, f"ext-renew {extension.id} {engine} {listed}", bundle) as new:
                for part in parts:
                    if new.shows(part.name, is_global=part.kind == GLOBAL):
                        part.fill(new, self.parts[part.name].data)
            extension._version, extension.engine = new._replace(parts=None), engine

    def __bytes__(self) -> bytes:
        listed = [
            [name, kind, layout, len(data)] for name, (kind, layout, data) in self.parts.items()
        ]
        facts = {"program": self.program, "taken": self.taken.isoformat(), "parts": listed}
        notes = json.dumps(facts).encode()
        header = _HEADER.pack(_MAGIC, _VERSION, len(notes))
        body = b"".join([header, notes, *(each.data for each in self.parts.values())])
        return body + hashlib.sha256(body).digest()

    @classmethod
    def parse(cls, data: bytes, origin: str) -> Snapshot:
        if not _MAGIC.startswith(data[: len(_MAGIC)]):
            raise Error(f"{origin} is not a snapshot")
        _, version, size = _HEADER.unpack_from(data.ljust(_HEADER.size))
        if version != _VERSION and len(data) >= _HEADER.size:
            raise Error(f"{origin} has version {version}, and this UniBPF reads version {_VERSION}")
        if hashlib.sha256(memoryview(data)[:-_CHECKSUM]).digest() != data[-_CHECKSUM:]:
            raise Error(f"{origin} is damaged or cut off: its checksum is wrong")
        with suppress(ValueError, TypeError, LookupError, AttributeError, RecursionError):
            at, parts = _HEADER.size + size, {}
            notes = json.loads(data[_HEADER.size : at])
            for name, kind, layout, length in notes["parts"]:
                parts[plain(name)] = Contents(plain(kind), layout, data[at : at + length])
                at += max(length, 0)
            if at == len(data) - _CHECKSUM:
                return cls(plain(notes["program"]), parts, datetime.fromisoformat(notes["taken"]))
        raise Error(f"{origin} is damaged: its notes are malformed")

    @classmethod
    def load(cls, path: files.PathLike) -> Snapshot:
        with Progress(f"Reading {path}"):
            return cls.parse(files.read(path, _LARGEST), str(path))

    def save(self, path: files.PathLike) -> None:
        """Whole or not at all, for its owner alone, and over nothing but another snapshot."""
        files.check_overwrite(path, _MAGIC, "snapshot")
        with Progress(f"Writing {path}"):
            files.write(Path(path), bytes(self), mode=0o600, durable=True)

    def __repr__(self) -> str:
        return f"<Snapshot of {self.program} at {self.taken}: {', '.join(self.parts) or 'empty'}>"
