"""A bundle loaded in a guest."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self, Unpack

from unibpf import _native, files
from unibpf.errors import Error, Fault
from unibpf.guests import batch
from unibpf.guests.batch import Batch
from unibpf.guests.connection import Connection
from unibpf.guests.console import malformed, numbers, text_of, unhex
from unibpf.guests.events import Event, read_events
from unibpf.guests.globals import Globals
from unibpf.guests.maps import Maps
from unibpf.guests.replace import Migrate, replace
from unibpf.guests.targets import MOMENTS
from unibpf.guests.version import Version
from unibpf.notebook import Rows, displayed
from unibpf.progress import Progress
from unibpf.toolchain import build, listing
from unibpf.toolchain.bundle import Bundle


@displayed
@dataclass(frozen=True)
class Result:
    value: int
    """What the program returned, unsigned."""
    data: bytes
    """The data afterwards."""
    ns: float
    """The time of one run, measured in the guest."""

    def __repr__(self) -> str:
        data = f"{self.data[:32]!r}{'...' * (len(self.data) > 32)}"
        return f"Result(value={self.value}, data={data}, ns={self.ns:.1f})"


@dataclass(frozen=True)
class Status:
    runs: int
    faults: int
    skipped: int
    """Calls of its probes and hooks that came while the runtime was busy."""
    dropped: int
    """Events that found no room."""
    memory: int
    """Of its maps and globals, in bytes."""
    last_fault: str | None


def _check_names(targets: tuple[str, ...]) -> None:
    for target in (each for each in targets if not isinstance(each, str)):
        raise Error(f"a function or a hook is given by its name, not as {target!r:.60}")


def _as_bytes(data: Any, what: str = "the data") -> bytes:
    if isinstance(data, str):
        data = data.encode(errors="surrogateescape")
    elif not isinstance(data, bytes | bytearray | memoryview) and not hasattr(data, "__bytes__"):
        raise Error(f"{what} must be bytes or text, not {type(data).__name__}")
    raw = bytes(data)
    if len(raw) > _native.MAX_DATA:
        raise Error(f"{what} has {len(raw)} bytes, and the limit is {_native.MAX_DATA}")
    return raw


def _check_series(repeat: int, port: int) -> None:
    if not (isinstance(repeat, int) and 0 < repeat < 2**64):
        raise Error(f"repeat must be a positive integer, not {repeat!r}")
    if not (isinstance(port, int) and 0 <= port < 2**32):
        raise Error(f"port must be an integer from 0 to {2**32 - 1}, not {port!r}")


@displayed
class Extension:
    """Made by `Guest.load`. It stays loaded until `unload`, or the end of a `with` block."""

    def __init__(
        self,
        connection: Connection,
        number: int,
        engine: str,
        kind: str,
        name: str,
        bundle: Bundle | None = None,
    ) -> None:
        self._connection = connection
        self._console, self._targets = connection.console, connection.targets
        self._version = bundle and Version(self._console, number, bundle)
        self.id = number
        self.engine = engine
        self.type = kind
        self._listed_name = name
        self.maps: Mapping[str, Any] = Maps(self._current)
        """Each map by its name: a `Map`, or a `Queue` for a queue or a stack."""
        self.globals = Globals(self._current)

    def _current(self) -> Version:
        return self._version or self._refresh()

    def _refresh(self) -> Version:
        with self._console.lock:
            (serial,) = numbers(self._console.request(f"ext-serial {self.id}"), 1, "ext-serial")
            if not self._version or self._version.serial != serial:
                data = self._console.download(f"ext-bundle {self.id}")
                self._version = Version(self._console, serial, Bundle(data, f"extension {self.id}"))
            return self._version

    @property
    def bundle(self) -> Bundle:
        return self._current().bundle

    @property
    def name(self) -> str:
        """Of its program."""
        return self.bundle.name if self._version else self._listed_name

    def replace(
        self,
        path: files.PathLike | Bundle,
        name: str | None = None,
        *,
        migrate: Migrate | None = None,
        engine: str | None = None,
        verify: bool = True,
        **options: Unpack[build.Keywords],
    ) -> Self:
        """Switches to another program of the same type, between two runs, or changes nothing.

        Maps and writable globals are kept by name. If one has changed its layout, `migrate(old,
        new)` must fill it: `new` has the `maps` and `globals` that start afresh.
        """
        if migrate is not None and not callable(migrate):
            raise Error("migrate is a function that takes the old state and the new")
        engine = engine or self.engine
        bundle = self._connection.prepare(path, name, engine, verify, options)
        with self._console.lock:
            if self._connection.replacing:
                raise Error(
                    "a guest takes one replace at a time, so a migration cannot start another"
                )
            old, self._version = self._current(), None  # after a failure, the guest is asked
            self._connection.replacing = True
            try:
                self._version = replace(old, f"{self.id} {engine}", bundle, migrate)
            finally:
                self._connection.replacing = False
            self.engine = engine
        return self

    @property
    def status(self) -> Status:
        counts, _, fault = self._console.request(f"ext-status {self.id}").partition(b"\n")
        runs, faults, skipped, dropped, memory = numbers(counts, 5, "ext-status")
        return Status(runs, faults, skipped, dropped, memory, text_of(fault) or None)

    def run(self, data: bytes | str = b"", *, repeat: int = 1, port: int = 0) -> Result:
        """Runs the program on `data`. Each repeat sees the data as the one before left it."""
        data = _as_bytes(data)
        _check_series(repeat, port)

        value, data, done, total = self._run_some(data, repeat, port)
        if done < repeat:
            with Progress("Running", repeat, "runs") as progress:
                while done < repeat:
                    progress.done = done
                    value, data, runs, ns = self._run_some(data, repeat - done, port)
                    done, total = done + runs, total + ns
        return Result(value, data, total / repeat)

    def _run_some(self, data: bytes, left: int, port: int) -> tuple[int, bytes, int, int]:
        """The guest answers every tenth of a second, so a long series can be interrupted."""
        try:
            reply = self._console.request(f"ext-run {self.id} {left:d} {port:d}", data)
        except Fault as fault:
            raise Fault(f"{self.name} was stopped: {fault}") from None
        counts, _, after = reply.rpartition(b" ")
        value, runs, ns = numbers(counts, 3, "ext-run")
        if not 0 < runs <= left:
            raise malformed("ext-run")
        return value, unhex(after, "ext-run"), runs, ns

    def run_many(self, packets: Iterable[bytes | str], *, repeat: int = 1, port: int = 0) -> Batch:
        """Runs the program on each packet in turn. Each repeat starts from the packets as given.

        The values and the packets are those of the last repeat. A fault ends the series.
        """
        if isinstance(packets, str | bytes | bytearray | memoryview) or not isinstance(
            packets, Iterable
        ):
            raise Error(f"run_many takes a list of packets, not {type(packets).__name__}")
        _check_series(repeat, port)
        given: list[bytes] = []
        size = 0
        for packet in packets:
            given.append(_as_bytes(packet, f"packet {len(given)}"))
            size += len(given[-1])
            if len(given) > batch.MAX_PACKETS or size > batch.MAX_BYTES:
                limits = f"{batch.MAX_PACKETS} packets and {batch.MAX_BYTES >> 20} MiB"
                raise Error(f"run_many takes at most {limits} at a time")
        try:
            return batch.run(self._console, self.id, given, repeat, port)
        except Fault as fault:
            raise Fault(f"{self.name} was stopped {fault}") from None

    def attach(self, *targets: str, at: str | None = None) -> Self:
        """Attaches a `tracer` to functions, named or as in `fs_*`, and any other type to hooks.

        `at` is "entry", "return" or "both". By default the section says, as in `tracer/return`.
        If one target is refused, nothing is attached.
        """
        if not targets:
            raise Error("attach takes the names of functions or of hooks")
        _check_names(targets)
        if self.type == "tracer":
            said = self.bundle.section.partition("/")[2]
            self._targets.probe(self.id, targets, at or (said if said in MOMENTS else "entry"))
        elif at:
            raise Error(f"at= is for the program type tracer, and {self.name} has {self.type}")
        else:
            self._targets.set_hooks(targets, self.id, self.type, on=True)
        return self

    def detach(self, *targets: str) -> None:
        """From these functions or hooks, or from all."""
        _check_names(targets)
        if not targets:
            self._console.request(f"ext-detach {self.id}")
        elif self.type == "tracer":
            self._targets.unprobe(self.id, targets)
        else:
            self._targets.set_hooks(targets, self.id, self.type, on=False)

    @property
    def attached(self) -> list[str]:
        """The names of its functions or hooks. A probe that has faulted has none."""
        if self.type == "tracer":
            return self._targets.probed(self.id)
        return [name for name, hook in self._targets.hooks.items() if hook.extension == self.id]

    def records(self, limit: int | None = None) -> list[Event]:
        """Takes what waits in its ring buffers, and leaves all other events for `guest.events`.

        With a `limit`, it stops once it has at least that many.
        """
        return Rows(read_events(self._console, f"ext-records {self.id}", limit))

    def unload(self, *, discard: bool = False) -> None:
        """What waits in its ring buffers goes to `guest.events`, unless that is to `discard`."""
        self._console.request(f"ext-unload {self.id}{' discard' * discard}")

    def bpf_listing(self) -> str:
        """The instructions that were verified, with their source lines."""
        return listing.bpf(self.bundle)

    def machine_listing(self) -> str:
        """The machine code as it lies in the guest."""
        if self.engine == "interp":
            raise Error(f"{self.name} is interpreted, so it has no machine code")
        indexes = range(len(self.bundle.programs))
        code = [self._console.download(f"ext-code {self.id} {index}") for index in indexes]
        architecture = self._connection.spec.architecture
        return listing.machine(self.bundle, code, architecture, gates=self.engine == "native")

    @property
    def closed(self) -> bool:
        """Whether its guest is."""
        return self._console.closed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        if not self.closed:
            self.unload()

    def __repr__(self) -> str:
        name = self._version.bundle.name if self._version else self._listed_name
        return f"<Extension {self.id}: {name}, {self.type}, {self.engine}>"
