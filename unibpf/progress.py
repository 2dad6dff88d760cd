"""Shows a person at a terminal what they wait for, once that has taken a second."""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import ClassVar, Self, TypeVar

from unibpf.plain import plain

_DELAY, _REDRAW = 1.0, 0.2
_ERASE = "\r\x1b[K"

T = TypeVar("T")


class Progress:
    """Add to `done` as the work goes on. Work with no `unit` shows only its time.

    Only the outermost one of the main thread is shown. Another thread draws it, so it moves during
    a long call into LLVM or the verifier too, and quick work never imports tqdm.
    """

    _shown: ClassVar[Progress | None] = None
    _painter: ClassVar[threading.Thread | None] = None
    _lock = threading.RLock()

    def __init__(self, what: str, total: int | None = None, unit: str = "") -> None:
        self.what, self.done, self.total, self._unit = what, 0, total, unit
        self._start, self._drawn = time.monotonic(), False
        self._due = self._start + _DELAY

    def __enter__(self) -> Self:
        if _at_terminal() and threading.current_thread() is threading.main_thread():
            with self._lock:
                Progress._shown = Progress._shown or self
                if not Progress._painter:
                    Progress._painter = threading.Thread(target=Progress._paint, daemon=True)
                    Progress._painter.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if Progress._shown is self:
            with self._lock:
                Progress._shown = None
                self._erase()

    def over(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.done += 1
            yield item

    @contextmanager
    def aside(self) -> Iterator[None]:
        """Leaves the terminal to other output, until that has been quiet for a second."""
        with self._lock:
            self._erase()
            yield
            self._due = time.monotonic() + _DELAY

    @classmethod
    def _forget(cls) -> None:
        cls._shown, cls._painter, cls._lock = None, None, threading.RLock()

    @classmethod
    def _paint(cls) -> None:
        while True:
            time.sleep(_REDRAW)
            with cls._lock, suppress(OSError, ValueError):  # the terminal may have gone
                if not cls._shown:
                    cls._painter = None
                    return
                if time.monotonic() > cls._shown._due:
                    cls._shown._draw()

    def _draw(self) -> None:
        from tqdm import tqdm

        width = (os.get_terminal_size(sys.stderr.fileno()).columns or 80) - 1
        line = tqdm.format_meter(
            self.done,
            self.total or 0,
            time.monotonic() - self._start,
            ncols=width,
            prefix=plain(self.what),
            unit=f" {self._unit}",
            unit_scale=True,
            bar_format=None if self._unit else "{desc} [{elapsed}]",
        )
        self._drawn = True
        print(_ERASE + line, end="", file=sys.stderr, flush=True)

    def _erase(self) -> None:
        if self._drawn:
            self._drawn = False
            with suppress(OSError):
                print(_ERASE, end="", file=sys.stderr, flush=True)


os.register_at_fork(after_in_child=Progress._forget)


def _at_terminal() -> bool:
    return sys.stderr is not None and not sys.stderr.closed and sys.stderr.isatty()
