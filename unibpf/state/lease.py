"""A replica's hold on its name. It lapses soon after the replica's process has gone."""

from __future__ import annotations

import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from unibpf.errors import Error
from unibpf.progress import Progress
from unibpf.state.store import Store, check_name

_SECONDS = 3.0
_PATIENCE = 1.2 * _SECONDS


def _within_a_lease(condition: Callable[[], bool]) -> bool:
    deadline = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def check_held(store: Store, name: str) -> None:
    """It waits, since a replica or the store may have only just started."""
    with Progress(f"Looking for the replica {name}"):
        is_held = _within_a_lease(lambda: store.is_held(check_name(name)))
    if not is_held:
        raise Error(f"no replica named {name} is running in the group {store.group}")


class Lease:
    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name, self._holder = store, name, secrets.token_hex(16)
        self._stop = threading.Event()
        self._renewer: threading.Thread | None = None

    def _claim(self) -> bool:
        return self._store.claim(self._name, self._holder, _SECONDS)

    def hold(self) -> None:
        """It waits for the lease of a replica that was killed to lapse."""
        if not _within_a_lease(self._claim):
            raise Error(f"the group {self._store.group} has another replica named {self._name}")
        if not self._renewer:  # rounds can be far apart, or wait for a busy guest
            self._renewer = threading.Thread(target=self._renew, daemon=True)
            self._renewer.start()

    def _renew(self) -> None:
        while not self._stop.wait(_SECONDS / 4):
            with suppress(Error):
                self._claim()

    def let_lapse(self) -> None:
        self._stop.set()

    def release(self) -> None:
        self.let_lapse()
        renewer, self._renewer = self._renewer, None
        if renewer:
            renewer.join()
            with suppress(Error):
                self._store.release(self._name, self._holder)
