"""The text of a `%%bpf` cell as a file, whose lines have the numbers that the cell shows."""

from __future__ import annotations

import itertools
import re
import tempfile
from functools import cache
from pathlib import Path

from unibpf import files

_PREFIX = "unibpf-cells-"
_serials = itertools.count()


@cache
def _folder() -> tempfile.TemporaryDirectory[str]:
    """It is removed when the kernel ends."""
    return tempfile.TemporaryDirectory(prefix=_PREFIX)


def save(text: str, number: int, suffix: str) -> Path:
    """`number` is the cell's execution count. The first line stands for the magic's own."""
    path = Path(_folder().name, f"{next(_serials)}-In{number}{suffix}")
    files.write(path, b"\n" + text.encode(errors="replace"))
    return path


def offer(path: Path, name: str) -> None:
    """Lets other cells include it by that name. Messages still name the cell itself."""
    files.write(path.with_stem(name), f'#include "{path.name}"\n'.encode())


def named(text: str) -> str:
    """Puts a cell's name, in IPython's own words, wherever its file is mentioned."""
    folder = re.escape(str(Path(tempfile.gettempdir(), _PREFIX)))
    return re.sub(
        rf"{folder}\w+/\d+-In(\d+)\.\w(?::(\d+))?",
        lambda found: f"Cell In[{found[1]}]" + (f", line {found[2]}" if found[2] else ""),
        text,
    )
