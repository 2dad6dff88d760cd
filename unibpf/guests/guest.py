"""A running runtime, wherever it runs."""

from __future__ import annotations

import contextlib
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Self, Unpack
from weakref import WeakValueDictionary

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.guests.console import Console, malformed, numbers
from unibpf.guests.events import SENDS_EVENTS, Event, read_events
from unibpf.guests.extension import ENGINES, Extension
from unibpf.guests.machine import HTTP
from unibpf.guests.share import Share
from unibpf.guests.targets import NEED_SYMBOLS, Hook, Targets
from unibpf.plain import plain
from unibpf.toolchain import build
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import Key, KeyLike, signing_key
from unibpf.toolchain.spec import Spec

if TYPE_CHECKING:
    from unibpf.guests.image import Image


@lru_cache(maxsize=8)
def _parse_spec(reply: bytes) -> Spec:
    return Spec(plain(reply.decode("ascii", "replace"), lines=True))


class Guest:
    """Made by `boot`, `connect` or `local`. It is safe to use from several threads."""

    def __init__(
        self, console: Console, place: str, key: KeyLike | None, image: Path | None = None
    ) -> None:
        self._console = console
        self._targets = Targets(console, image)
        self.place = place
        self._chosen_key = key
        self._known: WeakValueDictionary[int, Extension] = WeakValueDictionary()
        # Kept past an extension's end, for the events that it leaves behind.
        self._map_names: dict[int, list[str]] = {}
        self.socket: Path | None = None
        """The debug socket of a VM."""
        self.pid: int | None = None
        """Of QEMU, if this process started it."""
        self.ports: dict[int, int] = {}
        """For each forwarded port of the guest, the host's port on 127.0.0.1."""

    @cached_property
    def _key(self) -> Key:
        return signing_key(self._chosen_key)

    @property
    def spec(self) -> Spec:
        """The helpers, program types and map types that it offers. An application can add some."""
        return _parse_spec(self._console.request("bpf-helper-info"))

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
        if engine not in ENGINES:
            raise Error(f"there is no engine {engine}; there are: {', '.join(ENGINES)}")
        bundle = self._bundle(path, name, build.Options(**options), engine == "native", verify)
        if NEED_SYMBOLS.intersection(bundle.helpers.values()):
            self.load_symbols()
        data = memoryview(bytes(bundle))
        with self._console.lock:
            for offset in range(0, len(data), _native.PIECE):
                command = f"ext-load {engine} {len(data)} {offset}"
                reply = self._console.request(command, data[offset : offset + _native.PIECE])
            (number,) = numbers(reply, 1, "ext-load")
            extension = Extension(
                self._console, self._targets, number, engine, bundle.type, bundle.name, bundle
            )
            self._known[number] = extension
            if any(each.type in SENDS_EVENTS for each in bundle.maps):
                self._map_names[number] = [each.name for each in bundle.maps]
        return extension

    def _bundle(
        self,
        given: files.PathLike | Bundle,
        name: str | None,
        options: build.Options,
        native: bool,
        verify: bool,
    ) -> Bundle:
        if not isinstance(given, Bundle):
            file = build.Input.read(given)
            if not file.is_bundle:
                return build.build(
                    file, name, self.spec, options, self._key, native=native, verify=verify
                )
            given = Bundle(file.data, str(given))
        build.check_signed(given, name, options)
        return given

    @property
    def extensions(self) -> list[Extension]:
        """All that is loaded, by whichever client, oldest first."""
        with self._console.lock:
            found = []
            for row in self.command("ext-list").splitlines():
                number, *words = row.split(" ", 3)
                if len(words) != 3:
                    raise malformed("ext-list")
                (key,) = numbers(number.encode(), 1, "ext-list")
                engine, kind, name = words
                listed = Extension(self._console, self._targets, key, engine, kind, name)
                found.append(self._known.setdefault(key, listed))
            return found

    def events(self) -> list[Event]:
        """Takes the printk, ring-buffer, perf and fault events since the last call."""
        with self._console.lock:
            return list(map(self._named, read_events(self._console, "events", self._map_name)))

    def _named(self, event: Event) -> Event:
        if event.kind != "notify":
            return event
        name = self._targets.name_at(int.from_bytes(event.data[:8], "little"))
        return event._replace(data=name.encode())

    def _map_name(self, extension: int, index: int) -> str:
        # An extension that another client has loaded and unloaded leaves only its numbers.
        with contextlib.suppress(Error, IndexError):
            if extension not in self._map_names:
                owner = next((each for each in self.extensions if each.id == extension), None)
                self._map_names[extension] = [m.name for m in owner.bundle.maps] if owner else []
            return self._map_names[extension][index]
        return f"map {index}"

    @property
    def clock(self) -> int:
        """The time that programs see, in nanoseconds, in a guest started with `clock=`."""
        return numbers(self._console.request("clock"), 1, "clock")[0]

    @clock.setter
    def clock(self, ns: int) -> None:
        if not (isinstance(ns, int) and 0 <= ns < 2**64):
            raise Error(f"the clock takes a whole number of nanoseconds, not {ns!r}")
        self._console.request(f"clock {ns:d}")

    def command(self, line: str) -> str:
        """Runs one raw console command and returns its reply."""
        line = line.strip()
        if not (line.isascii() and line.isprintable()) or "@" in line:
            raise Error("a command is one line of printable ASCII, without @")
        return plain(self._console.request(line).decode("ascii", "replace"), lines=True)

    def close(self) -> None:
        """Stops a guest from `boot` or `local`, and disconnects from any other."""
        self._console.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return plain(f"<Guest {self.place}{', closed' * self._console.closed}>")
