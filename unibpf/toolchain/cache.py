"""Keeps results between loads and between processes, in a folder that only its owner can write."""

from __future__ import annotations

import contextlib
import hashlib
import importlib.util
import os
import threading
from collections.abc import Hashable
from functools import cache
from pathlib import Path
from typing import Generic, TypeVar

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.tools import BUILT

_MAX_BYTES = 256 << 20
_PRUNE_ONE_IN = 32
_RECENT, _LARGEST_RECENT = 64, 1 << 20

T = TypeVar("T")
Stamps = list[tuple[str, int, int, int]]
stamp = _native.stamp
"""Changes when one of these files or folders does."""


class Recent(Generic[T]):
    """The newest entries of one kind, in memory, where they need no reading and no checking."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, T] = {}
        self._lock = threading.Lock()

    def get(self, key: Hashable) -> T | None:
        return self._entries.get((key, _setting()))

    def put(self, key: Hashable, value: T, size: int) -> None:
        if size <= _LARGEST_RECENT and _folder():
            with self._lock:
                self._entries[key, _setting()] = value
                if len(self._entries) > _RECENT:
                    del self._entries[next(iter(self._entries))]


def _setting() -> object:
    return os.environ.get("UNIBPF_NO_CACHE"), os.environ.get("XDG_CACHE_HOME")


@cache
def _toolchain() -> str:
    llvmlite = importlib.util.find_spec("llvmlite")
    parts = [
        Path(_native.__file__),
        *sorted([*BUILT.glob("*.bc"), *Path(__file__).parent.rglob("*.py")]),
    ]
    return repr(stamp([*parts, (llvmlite and llvmlite.origin) or ""]))


def name_for(*inputs: object) -> str:
    """Of the entry that these inputs decide, along with this installation's own code."""
    digest = hashlib.sha256(_toolchain().encode())
    for each in inputs:
        data = each if isinstance(each, bytes) else repr(each).encode()
        digest.update(b"%d:" % len(data))
        digest.update(data)
    return digest.hexdigest()


def _folder() -> Path | None:
    """Whoever can write here can get code signed, so any other folder is not used at all."""
    if os.environ.get("UNIBPF_NO_CACHE"):
        return None
    folder = files.user_folder("XDG_CACHE_HOME", ".cache")
    try:
        if not folder.exists():
            files.make_private_folder(folder)
        return folder if _is_private(folder.stat()) else None
    except (Error, OSError):
        return None


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022


def get(name: str) -> bytes | None:
    if folder := _folder():
        with contextlib.suppress(OSError), (folder / name).open("rb") as file:
            # Checked on the open file too: a folder further up may be someone else's to swap.
            check, data = file.read(32), file.read()
            if _is_private(os.fstat(file.fileno())) and check == _checksum(name, data):
                return data
    return None


def put(name: str, data: bytes) -> None:
    """A cache that cannot be written only makes loading slower."""
    if folder := _folder():
        with contextlib.suppress(Error, OSError):
            files.write(folder / name, _checksum(name, data) + data, mode=0o600)
            if int(name, 16) % _PRUNE_ONE_IN == 0 or len(data) > _MAX_BYTES // _PRUNE_ONE_IN // 8:
                _prune(folder)


def _checksum(name: str, data: bytes) -> bytes:
    return hashlib.sha256(name.encode() + data).digest()


def _prune(folder: Path) -> None:
    entries = [(path.stat(), path) for path in folder.glob("[0-9a-f]" * 64)]
    total = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_atime):
        total += status.st_blocks * 512
        if total > _MAX_BYTES:
            path.unlink()
