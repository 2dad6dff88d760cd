"""An `Error` that ends a cell: the user's own frames, the cause, and a denied program's source."""

from __future__ import annotations

import traceback
from types import TracebackType
from typing import Any

from IPython.core.getipython import get_ipython

from unibpf.errors import Denied, Error
from unibpf.notebook import cells
from unibpf.notebook.excerpt import excerpt

# Not red: that is the colour of an error's background.
_BOLD, _INVERSE, _RESET = "\x1b[1m", "\x1b[7m", "\x1b[0m"


def render(error: Error) -> list[str]:
    own, in_magic = None, False
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        module = frame.f_globals.get("__name__", "")
        in_magic |= module == "unibpf.notebook.magic"
        if module.partition(".")[0] not in ("unibpf", "IPython"):
            own = TracebackType(own, frame, frame.f_lasti, line)
    if own and not in_magic:  # where the only frame is IPython's rewriting of the cell
        shell: Any = get_ipython()
        parts = shell.InteractiveTB.structured_traceback(type(error), error, own, tb_offset=0)
    else:
        parts = [f"{_BOLD}{type(error).__name__}{_RESET}: {error}"]
    if isinstance(error, Denied) and (lines := excerpt(error)):
        marked = (f"{_INVERSE}{text}{_RESET}" if is_it else text for text, is_it in lines)
        parts.append("\n".join(["", *marked]))
    return list(map(cells.named, parts))
