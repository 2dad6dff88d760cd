"""Closes the guests that a cell leaves behind when it is run again.

Garbage collection would not: an old extension, `Out` or the last traceback keeps a VM alive.
"""

from __future__ import annotations

import gc
import threading
from functools import cache
from types import FrameType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from IPython.core.getipython import get_ipython

if TYPE_CHECKING:
    from unibpf.guests.console import Console
    from unibpf.guests.guest import Guest

_DEPTH = 4  # of the containers and objects in which a variable can keep a guest


class _Started(NamedTuple):
    guest: ref[Guest]
    console: ref[Console]  # which lives on as long as any extension or map does


class _Watcher:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.new: list[_Started] = []
        self._by_cell: dict[str, list[_Started]] = {}
        self._superseded: list[_Started] = []
        shell.events.register("post_run_cell", self._after_cell)

    def _after_cell(self, result: Any) -> None:
        if self.new and result:
            cell = result.info.cell_id or result.info.raw_cell  # a terminal's cells have no id
            self._superseded += self._by_cell.get(cell, ())
            self._by_cell[cell], self.new = self.new, []
        running = [(each, c) for each in self._superseded if (c := each.console()) and not c.closed]
        self._superseded = [each for each, _ in running]
        held = self._held() if running else set()
        for each, console in running:
            if each.guest() is None or id(each.guest()) not in held:
                console.close()

    def _held(self) -> set[int]:
        """What the user's variables lead to. Code is left out, as it leads to everything."""
        hidden = self._shell.user_ns_hidden
        level = [v for name, v in self._shell.user_ns.items() if hidden.get(name) is not v]
        seen: set[int] = set()
        for _ in range(_DEPTH):
            fresh = {
                id(each): each
                for each in filter(gc.is_tracked, level)
                if not (id(each) in seen or callable(each))
                and not isinstance(each, ModuleType | FrameType)
            }
            seen.update(fresh)
            level = gc.get_referents(*fresh.values())
        return seen


_watcher_of = cache(_Watcher)


def watch(guest: Guest) -> None:
    shell = get_ipython()
    # Another thread's guest is not of whichever cell happens to run.
    if shell and threading.current_thread() is threading.main_thread():
        _watcher_of(shell).new.append(_Started(ref(guest), ref(guest._console)))
