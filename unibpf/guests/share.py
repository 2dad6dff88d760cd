"""The shared folder: a folder of the host that a guest can read."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath
from urllib.parse import quote_from_bytes, unquote_to_bytes

from unibpf.errors import Error
from unibpf.guests.console import Console, malformed


def encode(path: str | Path) -> str:
    """The console and a kernel's command line carry only words of plain ASCII."""
    return quote_from_bytes(os.fsencode(path))


def _decode(word: bytes) -> str:
    return os.fsdecode(unquote_to_bytes(word))


class Share:
    def __init__(self, console: Console) -> None:
        self._console = console
        reply = console.request("mount-info").strip().removeprefix(b"mount-info=")
        host, _, guest = map(_decode, reply.rpartition(b":"))
        if not host.startswith("/") or not guest.startswith("/") or "\0" in host:
            raise malformed("mount-info")
        self.on_host = Path(host)
        self.in_guest = PurePosixPath(guest)

    def translate(self, path: str) -> Path:
        """From a path in the guest, or relative to the shared folder, to the file on the host."""
        given = self.in_guest / path
        if given.is_relative_to(self.in_guest) and "\0" not in path:
            found = Path(os.path.realpath(self.on_host / given.relative_to(self.in_guest)))
            if found.is_relative_to(self.on_host):
                return found
        raise Error(f"{path} lies outside the shared folder {self.in_guest}")

    def list(self, folder: str = "") -> list[str]:
        """The names that the guest sees there."""
        inside = self.translate(folder).relative_to(self.on_host)
        reply = self._console.request(f"ls {encode(inside)}" if inside.parts else "ls")
        return sorted(map(_decode, reply.splitlines()))

    def __repr__(self) -> str:
        return f"<Share {str(self.on_host)!r} at {str(self.in_guest)!r}>"
