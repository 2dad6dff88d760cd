"""An extension's global variables."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

from unibpf import _native
from unibpf.errors import Error, MissingKey
from unibpf.guests.console import Console, unhex
from unibpf.plain import plain
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.program import Variable


class Globals(Mapping[str, Any]):
    """Reads and writes each variable in the guest, typed from BTF."""

    def __init__(self, console: Console, extension: int, bundle: Bundle) -> None:
        self._console = console
        self._places = {
            name: (f"{extension} {index}", variable, section.read_only)
            for index, section in enumerate(bundle.maps)
            for name, variable in section.variables.items()
        }

    def _find(self, name: str) -> tuple[str, Variable, bool]:
        if name not in self._places:
            raise MissingKey(f"there is no global {name}; there are: {', '.join(self) or 'none'}")
        return self._places[name]

    def __getitem__(self, name: str) -> Any:
        section, (offset, ctype), _ = self._find(name)
        pieces = []
        with self._console.lock:
            for start in range(0, ctype.size, _native.PIECE):
                size = min(_native.PIECE, ctype.size - start)
                reply = self._console.request(f"data-read {section} {offset + start} {size}")
                pieces.append(unhex(reply, "data-read", size))
        return ctype.decode(b"".join(pieces))

    def __setitem__(self, name: str, value: Any) -> None:
        section, (offset, ctype), read_only = self._find(name)
        if read_only:
            raise Error(f"{name} is constant: give it in settings= when loading or signing")
        data = ctype.encode(value)
        with self._console.lock:
            for start in range(0, len(data), _native.PIECE):
                piece = data[start : start + _native.PIECE]
                self._console.request(f"data-write {section} {offset + start}", piece)

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        listed = (f"{name}: {place[1].ctype}" for name, place in self._places.items())
        return plain(f"<Globals {', '.join(listed)}>")
