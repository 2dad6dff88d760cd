"""Lets a command wait for a guest whose application is busy, and still be stopped."""

from __future__ import annotations

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from unibpf.errors import Error
from unibpf.guests.guest import Guest

_BUSY_AFTER = 3  # seconds
_ECHO = 0.5  # `timeout` sends its signal twice
# A request waits twice: for its reply, and then for a repeat of it.
_PATIENT, _HURRIED = 1800, 0.2


class GaveUp(Error):
    """A stop was asked for while the guest was busy."""


class Patience:
    """Takes over the signals. The first only sets `stopped`, so that no result is cut off halfway,
    unless the guest is busy. The second interrupts anything."""

    def __init__(self, guest: Guest, say: Callable[[str], None]) -> None:
        self._stopped_at: float | None = None
        self._guest, self._say = guest, say
        self._busy = False
        guest.timeout = _PATIENT
        signal.signal(signal.SIGALRM, self._on_silence)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(number, self._on_stop)

    @property
    def stopped(self) -> bool:
        return self._stopped_at is not None

    def _give_up(self) -> None:
        # What is sent from now on waits in the console, where the guest can find it later.
        self._guest.timeout = _HURRIED
        raise GaveUp("the guest was busy, so its latest calls are missing")

    def _on_stop(self, *_: object) -> None:
        now = time.monotonic()
        self._stopped_at = self._stopped_at or now
        if self._busy:
            self._give_up()
        if now > self._stopped_at + _ECHO:
            raise KeyboardInterrupt

    def _on_silence(self, *_: object) -> None:
        if self.stopped:
            self._give_up()
        self._busy = True
        self._say("The guest is busy. Waiting for it; Ctrl-C gives up.")

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Goes around a few requests, and nothing else that may block."""
        signal.alarm(_BUSY_AFTER)
        try:
            yield
        finally:
            signal.alarm(0)
            was_busy, self._busy = self._busy, False
        if was_busy:
            self._say("The guest answers again.")
