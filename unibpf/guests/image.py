"""A guest's image, as far as tracing needs it: its symbols, and the sites that can be probed."""

from __future__ import annotations

import difflib
import io
import struct
from collections import defaultdict
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Any

from elftools.elf.elffile import ELFFile

from unibpf import files
from unibpf.errors import Error, MissingFunction
from unibpf.guests.dwarf import Dwarf
from unibpf.plain import plain
from unibpf.toolchain import elf

FLAG = "-fpatchable-function-entry=5"
_TABLE = "__patchable_function_entries"
_LANDING_PAD = 4  # the bytes that -fcf-protection or -mbranch-protection puts in front of a site


class Image:
    def __init__(self, path: files.PathLike) -> None:
        self.path = Path(path)
        data = files.read(path, 1 << 30)
        if not data.startswith(b"\x7fELF"):
            raise Error(f"{path} is not an image: it is not an ELF file")
        with elf.reading(str(path)):
            self.elf: Any = ELFFile(io.BytesIO(data))
            table: Any = self.elf.get_section_by_name(".symtab")
            if not table or self.elf.elfclass != 64:
                raise Error(f"{path} has no 64-bit symbols; give the image before it was stripped")
            symbols = elf.symbols(table.data(), table.stringtable.data())
            symbols = [each for each in symbols if each.name and each.section]
            self._globals = {each.name: each.offset for each in symbols if each.is_global}
            self.symbols = {each.name: each.offset for each in symbols} | self._globals
            """The address of each. A global symbol hides a static one."""
            self._functions: dict[str, list[int]] = defaultdict(list)
            for each in symbols:
                if each.kind == elf.FUNCTION:
                    self._functions[each.name].append(each.offset)
            self._names = {at: name for name, places in self._functions.items() for at in places}
            self.build_id = self._build_id()
            self._sites = self._read_sites(data)

    def _build_id(self) -> str:
        notes = (n for section in self.elf.iter_sections("SHT_NOTE") for n in section.iter_notes())
        return next((note["n_desc"] for note in notes if note["n_type"] == "NT_GNU_BUILD_ID"), "")

    def _read_sites(self, data: bytes) -> list[int]:
        start, stop = (self.symbols.get(f"__{end}_{_TABLE}", 0) for end in ("start", "stop"))
        offset = next(self.elf.address_offsets(start, stop - start), 0)
        return [site for (site,) in struct.iter_unpack("<Q", data[offset : offset + stop - start])]

    @cached_property
    def _positions(self) -> dict[int, int]:
        """By a function's address, where its site is in the guest's table."""
        starts = (site if site in self._names else site - _LANDING_PAD for site in self._sites)
        return {start: position for position, start in enumerate(starts) if start in self._names}

    @property
    def functions(self) -> list[str]:
        """Those that can be probed."""
        return sorted(n for n, at in self._functions.items() if self._positions.keys() & at)

    def find(self, patterns: Iterable[str]) -> dict[int, str]:
        """The address and name of each function that can be probed, for names or for `fs_*`."""
        found: dict[int, str] = {}
        for pattern in patterns:
            names = [pattern] if pattern in self._functions else self._matching(pattern)
            usable = {at: n for n in names for at in self._functions[n] if at in self._positions}
            if self._globals.get(pattern) in usable:  # it hides static functions of its name
                usable = {self._globals[pattern]: pattern}
            if not usable:
                raise Error(
                    f"{pattern} cannot be probed: it was built without {FLAG}. UniBPF's own code "
                    "and the code for boot, traps and context switches never have that flag"
                )
            found |= usable
        return found

    def _matching(self, pattern: str) -> list[str]:
        if names := [name for name in self._functions if fnmatchcase(name, pattern)]:
            return names
        problem = f"{self.path.name} has no function {pattern}"
        copies = [name for name in self.functions if name.startswith(f"{pattern}.")]
        if pattern in self.symbols:
            problem = f"{pattern} is not a function"
        elif copies or self._was_a_function(pattern):
            problem += "; if the compiler inlined it, mark it noinline"
        near = copies + difflib.get_close_matches(pattern[:200], self.functions, 5)
        hint = f". Near names: {', '.join(dict.fromkeys(near))}" if near else ""
        raise MissingFunction(problem + hint)

    def _was_a_function(self, name: str) -> bool:
        """Debug information names a function even if no code of its own is left."""
        dwarf = Dwarf(self.elf)
        with elf.reading(str(self.path)):
            mentioned = f"{name}\0".encode(errors="replace") in dwarf.section("str")
            return mentioned and dwarf.definition("subprogram", name) is not None

    def positions(self, addresses: Iterable[int]) -> bytes:
        """As the console takes them."""
        return b"".join(struct.pack("<I", self._positions[address]) for address in addresses)

    def names(self, positions: bytes) -> list[str]:
        probed = {position for (position,) in struct.iter_unpack("<I", positions)}
        return sorted({self.name_at(at) for at, each in self._positions.items() if each in probed})

    def name_at(self, address: int) -> str:
        return plain(self._names.get(address, hex(address)))

    def __repr__(self) -> str:
        return plain(f"<Image {self.path}: {len(self._positions)} functions can be probed>")
