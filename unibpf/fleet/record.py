"""What a fleet remembers in its folder: what should run, and how to undo the last rollout."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from unibpf import files
from unibpf.errors import Error
from unibpf.locks import locked
from unibpf.state.snapshot import Snapshot
from unibpf.toolchain.bundle import Bundle

_VERSION = 1
_CHECKSUM = 64


@dataclass
class Facts:
    wanted: dict[str, list[str]] = field(default_factory=dict)
    """For each extension's name, a version for each spec."""
    boots: dict[str, int] = field(default_factory=dict)
    """Of each guest, at the last rollout."""
    earlier: dict[str, list[str]] = field(default_factory=dict)
    """What was wanted before the last rollout."""
    target: str = ""
    """The extension that the last rollout was for."""
    unfinished: bool = False


class Undo(NamedTuple):
    """Written before a guest is changed."""

    guest: str
    boot: int
    extension: int | None
    """Its id. None if the rollout loads it, and then nothing below has a meaning."""
    bundle: Bundle | None
    engine: str
    attached: list[str]
    state: Snapshot | None
    """What the new program does not keep."""
    versions: list[str]
    """That the rollout may have put there."""


class Record:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @contextmanager
    def locked(self) -> Iterator[None]:
        files.make_private_folder(self.folder)
        with locked(self.folder, f"another rollout is using {self.folder}"):
            yield

    def read(self) -> Facts:
        path = self.folder / "facts"
        return Facts(**_read(path)) if os.path.lexists(path) else Facts()

    def write(self, facts: Facts) -> None:
        _write(self.folder / "facts", asdict(facts))

    def _undo_path(self, guest: str) -> Path:
        return self.folder / f"undo-{hashlib.sha256(guest.encode()).hexdigest()[:32]}"

    def undos(self) -> dict[str, Undo]:
        found = {}
        for path in self.folder.glob("undo-*"):
            fields = _read(path)
            for name, parse in (("bundle", Bundle), ("state", Snapshot.parse)):
                fields[name] = fields[name] and parse(base64.b64decode(fields[name]), str(path))
            found[fields["guest"]] = Undo(**fields)
        return found

    def keep(self, undo: Undo) -> None:
        fields: dict[str, Any] = undo._asdict()
        for name in ("bundle", "state"):
            fields[name] = fields[name] and base64.b64encode(bytes(fields[name])).decode()
        _write(self._undo_path(undo.guest), fields)

    def forget(self, guest: str | None = None) -> None:
        """One guest's undo, or all."""
        try:
            for path in [self._undo_path(guest)] if guest else list(self.folder.glob("undo-*")):
                path.unlink(missing_ok=True)
        except OSError as error:
            raise Error(f"cannot change {self.folder}: {error.strerror}") from None


def _write(path: Path, fields: dict[str, Any]) -> None:
    """A line of JSON, and then its SHA-256."""
    text = json.dumps({"version": _VERSION, **fields}).encode() + b"\n"
    files.write(path, text + hashlib.sha256(text).hexdigest().encode(), mode=0o600, durable=True)


def _read(path: Path) -> dict[str, Any]:
    data = files.read(path, 8 << 30)
    if hashlib.sha256(data[:-_CHECKSUM]).hexdigest().encode() != data[-_CHECKSUM:]:
        raise Error(f"{path} is damaged; remove {path.parent} to start without a record")
    fields: dict[str, Any] = json.loads(data[:-_CHECKSUM])
    if (version := fields.pop("version")) != _VERSION:
        raise Error(f"{path} has version {version}, and this UniBPF reads version {_VERSION}")
    return fields
