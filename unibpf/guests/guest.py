"""A running runtime, wherever it runs."""

from __future__ import annotations

import contextlib
from functools import cached_property
from pathlib import Path
from typing import Self, Unpack
from weakref import WeakValueDictionary

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.guests.console import Console, malformed, numbers
from unibpf.guests.events import SENDS_EVENTS, Event, read_events
from unibpf.guests.extension import ENGINES, Extension
from unibpf.plain import plain
from unibpf.toolchain import build
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import Key, KeyLike, signing_key
from unibpf.toolchain.spec import Spec


class Guest:
    """Made by `boot`, `connect` or `local`. It is safe to use from several threads."""

    def __init__(self, console: Console, place: str, key: KeyLike | None) -> None:
        self._console = console
        self.place = place
        self._chosen_key = key
        self._known: WeakValueDictionary[int, Extension] = WeakValueDictionary()
        # Kept past an extension's end, for the events that it leaves behind.
        self._map_names: dict[int, list[str]] = {}
        self.socket: Path | None = None
        """The debug socket of a VM."""
        self.pid: int | None = None
        """Of QEMU, if this process started it."""

    @cached_property
    def _key(self) -> Key:
        return signing_key(self._chosen_key)

    @cached_property
    def spec(self) -> Spec:
        """The helpers, program types and map types that this guest offers."""
        return Spec(self.command("bpf-helper-info"))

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
        data = memoryview(bytes(bundle))
        with self._console.lock:
            for offset in range(0, len(data), _native.PIECE):
                command = f"ext-load {engine} {len(data)} {offset}"
                reply = self._console.request(command, data[offset : offset + _native.PIECE])
            (number,) = numbers(reply, 1, "ext-load")
            extension = Extension(self._console, number, engine, bundle.type, bundle.name, bundle)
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
                listed = Extension(self._console, key, engine, kind, name)
                found.append(self._known.setdefault(key, listed))
            return found

    def events(self) -> list[Event]:
        """Takes the printk, ring-buffer, perf and fault events since the last call."""
        with self._console.lock:
            return read_events(self._console, self._map_name)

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
