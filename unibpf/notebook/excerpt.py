"""The source around the line that was denied."""

from __future__ import annotations

import contextlib
from pathlib import Path

from unibpf import files
from unibpf.errors import Denied, Error
from unibpf.plain import decode, plain

_AROUND = 4
_LARGEST_FILE = 4 << 20
_SOURCES = (".c", ".h", ".s", ".S", ".rs")


def excerpt(denied: Denied) -> list[tuple[str, bool]]:
    """Numbered lines, each with whether it is the one."""
    if not (denied.file and denied.line and denied.source):
        return []
    lines = _neighbours(Path(denied.file), denied.line, denied.source)
    return [
        (f"{'-->' * (number == denied.line):3}{number:4}  {text}".rstrip(), number == denied.line)
        for number, text in (lines or {denied.line: denied.source}).items()
    ]


def _neighbours(path: Path, line: int, source: str) -> dict[int, str]:
    """An object can name any file, so only a source file is read, and only if it has that line."""
    with contextlib.suppress(Error, OSError):
        if path.suffix in _SOURCES and path.is_file():
            text = decode(files.read(path, _LARGEST_FILE)).removeprefix("\ufeff")
            every = enumerate(text.replace("\r\n", "\n").rstrip().split("\n"), 1)
            near = {number: each for number, each in every if abs(number - line) <= _AROUND}
            if plain(near.get(line, "").strip()) == source:
                first = min(number for number, each in near.items() if each.strip())
                return {n: plain(each.expandtabs(4)) for n, each in near.items() if n >= first}
    return {}
