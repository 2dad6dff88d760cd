"""Closes the guests that a cell leaves behind when it is run again.

Garbage collection would not: an old extension, `Out` or the last traceback keeps a VM alive.
"""

from __future__ import annotations

import gc
import threading
from collections.abc import Iterable
from functools import cache
from types import FrameType, FunctionType, ModuleType
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from IPython.core.getipython import get_ipython

if TYPE_CHECKING:
    from unibpf.guests.console import Console
    from unibpf.guests.guest import Guest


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
        held = self._held({id(guest) for each, _ in running if (guest := each.guest())})
        for each, console in running:
            if id(each.guest()) not in held:
                console.close()

    def _held(self, wanted: set[int]) -> set[int]:
        """Those that the user's variables lead to, but not by way of IPython's history."""
        variables, hidden = self._shell.user_ns, self._shell.user_ns_hidden
        level = [value for name, value in variables.items() if hidden.get(name) is not value]
        seen = {id(self._shell), id(variables), id(variables.get("Out"))}
        while level and not wanted <= seen:
            fresh = {
                id(each): each for each in filter(gc.is_tracked, level) if id(each) not in seen
            }
            seen.update(fresh)
            level = [part for each in fresh.values() for part in _parts(each)]
        return wanted & seen


def _parts(whole: object) -> Iterable[object]:
    """Code leads to everything, so of a function only what it has captured is followed."""
    if type(whole) is FunctionType:
        return whole.__closure__, whole.__defaults__
    return () if issubclass(type(whole), type | ModuleType | FrameType) else gc.get_referents(whole)


_watcher_of = cache(_Watcher)


def watch(guest: Guest) -> None:
    shell = get_ipython()
    # Another thread's guest is not of whichever cell happens to run.
    if shell and threading.current_thread() is threading.main_thread():
        _watcher_of(shell).new.append(_Started(ref(guest), ref(guest._console)))
