"""A list of guests, and the record of what has been rolled out to them."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import weakref
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Unpack

from unibpf import files
from unibpf.errors import Error
from unibpf.fleet import members, undo
from unibpf.fleet.members import Guests, Member, visiting
from unibpf.fleet.outcome import Outcome, RolloutFailed
from unibpf.fleet.record import Record
from unibpf.fleet.rollout import Check, Plan, Rollout
from unibpf.fleet.status import FleetStatus, survey
from unibpf.guests.console import checked_timeout
from unibpf.guests.remote import TIMEOUT
from unibpf.guests.replace import Migrate
from unibpf.plain import plain
from unibpf.toolchain import build
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import KeyLike, signing_key
from unibpf.toolchain.spec import Spec


class Fleet:
    """`guests` is a fleet's file, or maps names to addresses and `Guest`s.

    The `record` is a folder: by default the file's name with .record added, or a temporary one.
    Guests with an address are connected only during a call. `say` gets a line for each step.
    """

    def __init__(
        self,
        guests: files.PathLike | Guests,
        *,
        record: files.PathLike | None = None,
        key: KeyLike | None = None,
        image: files.PathLike | None = None,
        parallel: int = 16,
        timeout: float = TIMEOUT,
        say: Callable[[str], object] = lambda line: None,
    ) -> None:
        if not (isinstance(parallel, int) and parallel > 0):
            raise Error(f"parallel must be a positive integer, not {parallel!r}")
        if isinstance(guests, str | os.PathLike):
            record = record or f"{os.fspath(guests)}.record"
            guests, named = members.read(Path(guests))
            image = image or named
        members.check(guests)
        if not record:
            record = tempfile.mkdtemp(prefix="unibpf-")
            weakref.finalize(self, shutil.rmtree, record, ignore_errors=True)
        self._guests, self._record, self._key = dict(guests), Record(Path(record)), key
        self._image, self._timeout = Path(image) if image else None, checked_timeout(timeout)
        self._parallel, self._listener, self._turn = parallel, say, threading.Lock()

    def _say(self, line: str) -> None:
        with self._turn:
            self._listener(plain(line))

    def _members(self) -> list[Member]:
        return [Member(*each, self._timeout, self._image) for each in self._guests.items()]

    def rollout(
        self,
        path: files.PathLike | Bundle,
        name: str | None = None,
        *,
        replace: str | None = None,
        attach: Sequence[str] = (),
        canaries: int = 1,
        watch: float = 5,
        check: Check | None = None,
        engine: str = "native",
        migrate: Migrate | None = None,
        **options: Unpack[build.Keywords],
    ) -> list[Outcome]:
        """Puts a program on every guest, or rolls back and raises `RolloutFailed`.

        It replaces the element or program that `replace` names, by default its namesake; failing
        that it is loaded. `canaries` of each spec go first. Each wave must pass `watch` seconds
        with no fault, and `check(name, guest)` must neither raise nor return False.
        """
        plan = Plan(replace, attach, engine, migrate, canaries, watch, check)
        chosen = build.Options.of(options)

        def bundle_for(spec: Spec) -> Bundle:
            return build.bundle_for(
                path,
                name,
                lambda: (spec, signing_key(self._key)),
                chosen,
                native=engine == "native",
            )

        with self._record.locked(), visiting(self._members(), self._parallel) as each:
            return Rollout(each, self._record, plan, self._parallel, self._say).run(bundle_for)

    def rollback(self) -> list[Outcome]:
        """Undoes the last rollout that changed anything, whether it was finished or not."""
        with self._record.locked(), visiting(self._members(), self._parallel) as each:
            if not (self._record.read().unfinished or self._record.undos()):
                raise Error("there is no rollout to undo")
            outcomes = list(
                undo.roll_back(each, self._record, self._parallel, self._say, {}).values()
            )
        if any(each.problem for each in outcomes):
            raise RolloutFailed("not every guest was rolled back", outcomes)
        return outcomes

    def status(self, sums: Sequence[str] = ()) -> FleetStatus:
        """Asks every guest. `sums` are the names of maps and globals to add up."""
        return survey(self._members(), self._record.read(), sums, self._parallel)

    def __repr__(self) -> str:
        return plain(f"<Fleet of {len(self._guests)}, with its record in {self._record.folder}>")
