"""Keeps one guest's maps in step with those of its group. docs/state.md says what is promised."""

from __future__ import annotations

import hashlib
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from statistics import median_low
from typing import Self

from unibpf.errors import Error
from unibpf.guests import names
from unibpf.guests.channels import Address, socket_of
from unibpf.guests.console import checked_timeout
from unibpf.guests.extension import Extension
from unibpf.guests.guest import Guest
from unibpf.guests.remote import TIMEOUT, connect_when_free
from unibpf.guests.version import Version
from unibpf.plain import plain
from unibpf.progress import Progress
from unibpf.state import scan
from unibpf.state.lease import Lease
from unibpf.state.parts import Part, parts_of, split
from unibpf.state.snapshot import Contents, Snapshot
from unibpf.state.store import Head, Round, Store, check_name

_SHARE = 0.025  # of the active guest's time, for scans. Its console takes as much again, or more
RETRY = 0.5
_LOGIN_PAUSE = 2.0  # to stay logged in would lock all other clients out of the console


class Replica:
    """One member of a `group` in the `store`. The active one publishes `maps`; the others follow.

    As a context manager it works in the background, and outlasts failures of the store and of the
    guest. `guest` may be an address, which is then held only during a round.
    """

    def __init__(
        self,
        guest: Guest | Address,
        extension: str,
        maps: Sequence[str],
        *,
        store: str,
        group: str,
        name: str,
        interval: float = 0.05,
        timeout: float = TIMEOUT,
        say: Callable[[str], object] = lambda line: None,
    ) -> None:
        if not maps or isinstance(maps, str):
            raise Error("maps is a list of the names of the maps to replicate")
        if not (isinstance(interval, int | float) and 0 < interval < 1e6):
            raise Error(f"the interval must be a positive number of seconds, not {interval}")
        self.name, self.group = check_name(name), group
        self.role = "waiting"
        """Or "active" or "standby", as of the last round that succeeded."""
        self.error: Error | None = None
        """Why the last round failed, if it did."""
        self.rounds = 0
        """How many have succeeded."""
        self._guest, self._extension, self._maps = guest, extension, sorted(set(maps))
        self._store = Store(store, group, checked_timeout(timeout))
        self._lease = Lease(self._store, name)
        weakref.finalize(self, self._lease.let_lapse)
        if not (isinstance(guest, Guest) or socket_of(guest)):
            interval = max(interval, _LOGIN_PAUSE)
        self._interval, self._timeout, self._say = interval, timeout, say
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread: threading.Thread | None = None
        self._known: Version | None = None
        self._progress: Progress  # of the round that is under way
        self._id = 0
        self._parts: dict[str, Part] = {}
        self._scans: dict[str, scan.Scan] = {}
        self._source = self._layout = ""  # as in the store's head
        self._round: Round = ()  # the guest holds this round, or something later of its own
        self._published: Round = ()  # the store has all that the scans hold, as this round
        self._term = 0  # in which it is active
        self._held = 0  # the term that the guest's contents are from
        self._busy = deque([0.0], maxlen=5)  # several, so that one stall causes no long pause

    def promote(self) -> None:
        """Makes this the active one. It first takes in what the store has that is newer."""
        with self._lock:
            self._lease.hold()
        self._store.promote(self.name)
        self.sync()

    def sync(self) -> None:
        """One round, now. The active one's changes so far are then in the store, and a standby has
        all that the store had."""
        with self._lock:
            try:
                with Progress(f"Replicating {self._extension}") as self._progress:
                    role = self._step()
            except Error as error:
                if str(error) != str(self.error):
                    self._say(plain(f"stalled: {error}"))
                self.error = error
                raise
            if self.error or role != self.role or not self.rounds:
                self._say(role)
            self.role, self.error, self.rounds = role, None, self.rounds + 1

    def _step(self) -> str:
        self._lease.hold()
        head = self._store.head()
        with self._connected() as guest:
            version = self._identify(guest)
            if head.term < self._term:
                self._store.remind(self.name, self._term)
                head = self._store.head()
            if self._is_newer(head) and head.source != self._source:
                version = self._follow(guest, version, head)
            forgetful = head.term < self._held  # it has lost a promotion that this one knows of
            if head.active != self.name or forgetful:
                self._term = 0
                self._busy.append(0)
                return "standby" if head.active and not forgetful else "waiting"
            self._term = self._held = head.term
            start = time.monotonic()
            blocks = {name: each.look(version) for name, each in self._scans.items()}
            # Not the wait itself, most of which may be for the network.
            claimed = sum(each.seconds for each in self._scans.values())
            self._busy.append(min(claimed, time.monotonic() - start))
        self._publish(head, blocks)
        return "active"

    def _publish(self, head: Head, blocks: dict[str, scan.Blocks]) -> None:
        whole = not self._published or self._published != head.latest
        whole |= (head.source, head.layout) != (self._source, self._layout)
        self._published = ()  # until the store has these too
        changes = {name: each.take_in(blocks[name]) for name, each in self._scans.items()}
        if whole:
            changes = {name: each.entries for name, each in self._scans.items()}
        latest = head.latest
        if whole or any(changes.values()):
            latest = self._store.publish(head, self._source, self._layout, changes, whole=whole)
        self._round = self._published = latest

    def _is_newer(self, head: Head) -> bool:
        """The term comes first: a store that has lost a promotion lets the deposed one publish."""
        return bool(head.latest) and (head.written, head.latest) > (self._held, self._round)

    @contextmanager
    def _connected(self) -> Iterator[Guest]:
        if isinstance(self._guest, Guest):
            yield self._guest
        else:
            with connect_when_free(self._guest, self._timeout) as guest:
                yield guest

    def _identify(self, guest: Guest) -> Version:
        """Notices a restart, and a replace."""
        console = guest._console
        if self._known and self._source == f"{console.boot_id}/{self._id}":
            known, self._known = self._known, None
            if names.running(console, self._id).serial == known.serial:
                self._known = known
                return known._replace(console=console)
        extension = self._find(guest)
        version = extension._refresh()
        parts = parts_of(version.bundle, self._maps)
        for part in parts.values():
            scan.check(part)
        source = f"{console.boot_id}/{extension.id}"
        shapes = [(name, part.shape) for name, part in parts.items()]
        layout = hashlib.sha256(repr(shapes).encode()).hexdigest()
        if source != self._source:
            self._round, self._term, self._held = (), 0, 0
        elif layout != self._layout:
            self._round = ()
        if (source, layout) != (self._source, self._layout):
            self._scans, self._published = {n: scan.Scan(p) for n, p in parts.items()}, ()
        for name, each in self._scans.items():
            each.part = parts[name]  # a replace may have given the map another number
        self._source, self._layout, self._parts = source, layout, parts
        self._known, self._id = version, extension.id
        return version

    def _find(self, guest: Guest) -> Extension:
        """It stays the same one when a replace gives its program another name."""
        boot = guest._console.boot_id
        same = (each for each in guest.extensions if f"{boot}/{each.id}" == self._source)
        return next(same, None) or names.find(guest, self._extension)

    def _follow(self, guest: Guest, version: Version, head: Head) -> Version:
        self._check_layout(head)
        if self._round and self._catch_up(version):
            self._held = head.written
            return version
        head, maps = self._store.contents(self._maps)
        if not self._is_newer(head):
            raise Error("the store has lost its contents during a round")
        self._check_layout(head)
        parts = {}
        for name, part in self._parts.items():
            sizes = part.home.key.size, part.home.value.size
            if any((len(key), len(value)) != sizes for key, value in maps[name].items()):
                raise Error(f"the store has a malformed entry for {name}")
            data = b"".join(map(b"".join, maps[name].items()))
            parts[name] = Contents(part.kind, part.layout, data)
        Snapshot(version.bundle.name, parts).restore(self._find(guest))
        self._round, self._held = head.latest, head.written
        counts = (f"{name} with {len(entries)}" for name, entries in maps.items())
        with self._progress.aside():
            self._say(f"restored {', '.join(counts)}")
        return self._identify(guest)

    def _check_layout(self, head: Head) -> None:
        if head.layout != self._layout:
            raise Error(f"the group {self.group} has other maps, or other types or sizes of them")

    def _catch_up(self, version: Version) -> bool:
        """Fails if the log is too short, or if the guest's own entries leave no room."""
        rounds = self._store.rounds_after(self._round)
        if rounds is None:
            return False
        for number, record in rounds:
            for name, part in self._parts.items():
                gone, stored = record.get(f"-{name}", b""), record.get(f"+{name}", b"")
                handle = part.handle(version)
                try:
                    if gone:
                        handle.delete(split(gone, part.home.key.size))
                    handle.update_bytes(stored)
                except Error:
                    return False
            self._round = number
        return True

    def run(self) -> None:
        """Round after round, until it is closed."""
        pause = 0.0
        while not self._stop.wait(pause):
            try:
                self.sync()
                pause = max(self._interval, median_low(self._busy) * (1 / _SHARE - 1))
            except Error:
                pause = max(self._interval, RETRY)

    def close(self) -> None:
        """Frees its name, and leaves the guest and the store's maps as they are."""
        self._stop.set()
        if self._thread:
            self._thread.join()
        self._lease.release()
        self._store.close()

    def __enter__(self) -> Self:
        self._thread = threading.Thread(target=self.run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = f"stalled: {self.error}" if self.error else self.role
        return plain(f"<Replica {self.name} of {self.group}, {state}>")
