"""An extension's global variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from threading import RLock
from typing import Any

from unibpf.errors import Error, MissingKey
from unibpf.guests.version import Current, Version
from unibpf.notebook import displayed
from unibpf.plain import plain
from unibpf.toolchain.ctype import CType
from unibpf.toolchain.program import Variable


@displayed
class Globals(Mapping[str, Any]):
    """Reads and writes each variable in the guest, typed from BTF."""

    def __init__(self, current: Current) -> None:
        self._current = current
        self._known: tuple[Version, dict[str, tuple[int, Variable]]] | None = None

    def _look(self) -> tuple[Version, dict[str, tuple[int, Variable]]]:
        """Each variable, with the number of its section."""
        version = self._current()
        if not self._known or self._known[0] is not version:
            places = {
                name: (index, variable)
                for index, section in enumerate(version.bundle.maps)
                for name, variable in section.variables.items()
                if version.shows(name, is_global=True)
            }
            self._known = version, places
        return self._known

    @property
    def _lock(self) -> RLock:
        """It keeps another thread's replace or restore from coming between two requests."""
        return (self._known or self._look())[0].console.lock

    def _find(self, name: str) -> tuple[Version, int, Variable]:
        version, places = self._look()
        if name not in places:
            raise MissingKey(f"there is no global {name}; there are: {', '.join(places) or 'none'}")
        return version, *places[name]

    def type_of(self, name: str) -> CType:
        return self._find(name)[2].ctype

    def __getitem__(self, name: str) -> Any:
        with self._lock:
            version, section, (offset, ctype) = self._find(name)
            return ctype.decode(version.read_data(section, offset, ctype.size))

    def __setitem__(self, name: str, value: Any) -> None:
        with self._lock:
            version, section, (offset, ctype) = self._find(name)
            if version.bundle.maps[section].read_only:
                raise Error(f"{name} is constant: give it in settings= when loading or signing")
            version.write_data(section, offset, ctype.encode(value))

    def __contains__(self, name: object) -> bool:
        return name in self._look()[1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._look()[1])

    def __len__(self) -> int:
        return len(self._look()[1])

    def __repr__(self) -> str:
        listed = (f"{name}: {place[1].ctype}" for name, place in self._look()[1].items())
        return plain(f"<Globals {', '.join(listed)}>")
