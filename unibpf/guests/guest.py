"""A running runtime, wherever it runs."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack
from weakref import WeakValueDictionary

from unibpf import files
from unibpf.errors import Error
from unibpf.guests.connection import Connection
from unibpf.guests.console import Console, numbers, text_of
from unibpf.guests.events import Event, read_events
from unibpf.guests.extension import Extension
from unibpf.guests.machine import HTTP
from unibpf.guests.share import Share
from unibpf.guests.targets import Hook
from unibpf.notebook import Rows, displayed, started
from unibpf.plain import plain
from unibpf.progress import Progress
from unibpf.toolchain import build
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import KeyLike
from unibpf.toolchain.spec import Spec

if TYPE_CHECKING:
    from unibpf.guests.image import Image
    from unibpf.guests.pipeline import Pipeline
    from unibpf.net.graph import Configuration


@displayed
class Guest:
    """Made by `boot`, `connect` or `local`. It is safe to use from several threads."""

    def __init__(
        self, console: Console, place: str, key: KeyLike | None, image: Path | None = None
    ) -> None:
        self._connection = Connection(console, key, image)
        self._console, self._targets = console, self._connection.targets
        self.place = place
        self._known: WeakValueDictionary[int, Extension] = WeakValueDictionary()
        self.socket: Path | None = None
        """The debug socket of a VM."""
        self.pid: int | None = None
        """Of QEMU, if this process started it."""
        self.ports: dict[int, int] = {}
        """For each forwarded port of the guest, the host's port on 127.0.0.1."""
        started(self)

    @property
    def spec(self) -> Spec:
        """The helpers, program types and map types that it offers. An application can add some."""
        return self._connection.spec

    @property
    def url(self) -> str:
        """Of the guest's web server."""
        if HTTP not in self.ports:
            raise Error('the guest serves no HTTP here; boot it with app="httpd" or forward=[80]')
        return f"http://127.0.0.1:{self.ports[HTTP]}"

    @property
    def image(self) -> Image:
        """The running image, with the `functions` that can be probed."""
        return self._targets.image

    def load_symbols(self, image: files.PathLike | None = None) -> int:
        """Gives the guest its symbols, from `image` if that is not known yet. Returns how many."""
        if image:
            self._targets.use_image(image)
        return self._targets.send_symbols()

    @property
    def hooks(self) -> dict[str, Hook]:
        """The places where the application asks an extension for a decision."""
        return self._targets.hooks

    @cached_property
    def share(self) -> Share:
        """The shared folder. It is an error if there is none."""
        return Share(self._console)

    def load(
        self,
        path: files.PathLike | Bundle,
        name: str | None = None,
        *,
        engine: str = "native",
        verify: bool = True,
        **options: Unpack[build.Keywords],
    ) -> Extension:
        """Loads C or assembly source, an object or a bundle.

        Anything but a bundle is first verified against `spec`, compiled and signed. `name` is the
        program's function or section, and may be left out if the file has only one.
        """
        bundle = self._connection.prepare(path, name, engine, verify, options)
        with self._console.lock:
            reply = self._console.upload(f"ext-load {engine}", bytes(bundle))
            (number,) = numbers(reply, 1, "ext-load")
            extension = Extension(
                self._connection, number, engine, bundle.type, bundle.name, bundle
            )
            self._known[number] = extension
        return extension

    def load_pipeline(
        self,
        configuration: Configuration | files.PathLike,
        parameters: Mapping[str, object] | None = None,
    ) -> Pipeline:
        """Starts a Click configuration, or its bundle. A guest has one pipeline for good."""
        from unibpf.net import bundle

        given = bundle.read(configuration, parameters or {})
        data = (
            given
            if isinstance(given, bytes)
            else bundle.sign(given, self.spec, self._connection.key)
        )
        self._console.upload("net-load", data)
        self.pipeline.plan = bundle.notes_of(given)
        return self.pipeline

    @cached_property
    def pipeline(self) -> Pipeline:
        """Its elements by name or ID. It is an error if the guest has none."""
        from unibpf.guests.pipeline import Pipeline

        return Pipeline(self._connection, self._known)

    @property
    def extensions(self) -> list[Extension]:
        """All that is loaded, by whichever client, oldest first."""
        with self._console.lock:
            found = Rows()
            for number, row in self._connection.loaded().items():
                if (known := self._known.get(number)) is None:
                    known = self._known[number] = Extension(self._connection, number, *row)
                found.append(known)
            return found

    def events(self, extension: Extension | None = None) -> list[Event]:
        """Takes the printk, ring-buffer, perf and fault events: of all, or of one extension."""
        command = f"events {extension.id}" if extension else "events"
        with self._console.lock, Progress("Taking events"):
            return Rows(map(self._named, read_events(self._console, command)))

    def _named(self, event: Event) -> Event:
        if event.kind != "notify":
            return event
        name = self._targets.name_at(int.from_bytes(event.data[:8], "little"))
        return event._replace(data=name.encode())

    @property
    def clock(self) -> int:
        """The time that programs see, in nanoseconds, in a guest started with `clock=`."""
        return numbers(self._console.request("clock"), 1, "clock")[0]

    @clock.setter
    def clock(self, ns: int) -> None:
        if not (isinstance(ns, int) and 0 <= ns < 2**64):
            raise Error(f"the clock takes a whole number of nanoseconds, not {ns!r}")
        self._console.request(f"clock {ns:d}")

    @property
    def timeout(self) -> float:
        """How many seconds a request waits for its reply, and then for a repeat of it."""
        return self._console.timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self._console.timeout = seconds

    def command(self, line: str) -> str:
        """Runs one raw console command and returns its reply."""
        line = line.strip()
        if not (line.isascii() and line.isprintable()) or "@" in line:
            raise Error("a command is one line of printable ASCII, without @")
        return text_of(self._console.request(line), lines=True)

    def close(self) -> None:
        """Stops a guest from `boot` or `local`, and disconnects from any other."""
        self._console.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return plain(f"<Guest {self.place}{', closed' * self._console.closed}>")
