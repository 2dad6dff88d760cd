"""The built-in guest as one object file, and the tables through which it reaches each part.

guest/builtin/parts.c lists the tables. Deleting a row also deletes its relocations, so the linker
finds no way left to the code behind it.
"""

from __future__ import annotations

import io
import struct
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import cache
from typing import Any, NamedTuple

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from unibpf import files
from unibpf.errors import Error
from unibpf.toolchain import elf
from unibpf.tools import BUILT

_TABLE = struct.Struct("<16s24sQ")
_RELOCATION = struct.Struct("<QIIq")  # offset, kind, symbol, addend; kind 0 does nothing
_SYMTAB, _RELA = 2, 4


class _Section(NamedTuple):
    name: int
    kind: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int


class _Pointer(NamedTuple):
    position: int
    """Of its relocation, in the file."""
    offset: int
    section: int
    target: int


class _Row(NamedTuple):
    name: str
    offset: int
    pointers: list[_Pointer]


class _Table(NamedTuple):
    kind: str
    symbol: elf.Symbol
    row_size: int
    rows: list[_Row]


class Whole:
    """All of the guest for one architecture."""

    def __init__(self, arch: str) -> None:
        self._data = files.read(BUILT / f"guest-{arch}.o", 1 << 30)
        file: Any = ELFFile(io.BytesIO(self._data))
        # Thousands of sections, for which pyelftools would take a second.
        headers = self._data[file["e_shoff"] :][: file.num_sections() * 64]
        self._sections = [_Section(*each) for each in struct.iter_unpack("<IIQQQQIIQQ", headers)]
        self._relocations = {each.info: each for each in self._sections if each.kind == _RELA}
        table = next(each for each in self._sections if each.kind == _SYMTAB)
        self._symbols = elf.symbols(self._read(table), self._read(self._sections[table.link]))
        self._variables = {each.name: each for each in self._symbols if each.is_variable}
        self._tables = list(self._find_tables())

    def _read(self, section: _Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]

    def _place(self, symbol: elf.Symbol) -> slice:
        start = self._sections[symbol.section].offset + symbol.offset
        return slice(start, start + symbol.size)

    def _pointers(self, section: int, start: int, end: int) -> list[_Pointer]:
        if not (listed := self._relocations.get(section)):
            return []
        found = []
        for index, fields in enumerate(_RELOCATION.iter_unpack(self._read(listed))):
            offset, _, number, addend = fields
            if start <= offset < end:
                position, symbol = listed.offset + index * _RELOCATION.size, self._symbols[number]
                found.append(_Pointer(position, offset, symbol.section, symbol.offset + addend))
        return sorted(found, key=lambda each: each.offset)

    def _name(self, pointer: _Pointer) -> str:
        while not (section := self._sections[pointer.section]).flags & SH_FLAGS.SHF_STRINGS:
            pointer = self._pointers(pointer.section, pointer.target, section.size)[0]
        return _text(self._read(section)[pointer.target :])

    def _find_tables(self) -> Iterator[_Table]:
        listed = self._data[self._place(self._variables["image_tables"])]
        for kind, pattern, size in _TABLE.iter_unpack(listed):
            for symbol in self._variables.values():
                if fnmatchcase(symbol.name, _text(pattern)):
                    yield _Table(_text(kind), symbol, size, list(self._rows(symbol, size)))

    def _rows(self, table: elf.Symbol, size: int) -> Iterator[_Row]:
        for offset in range(table.offset, table.offset + table.size, size):
            if pointers := self._pointers(table.section, offset, offset + size):
                yield _Row(self._name(pointers[0]), offset, pointers)

    def names(self, kind: str) -> list[str]:
        tables = (table for table in self._tables if table.kind == kind)
        return sorted({row.name for table in tables for row in table.rows})

    def hook_of(self, app: str) -> tuple[str, str]:
        """Its name, and the program type that it takes."""
        hook = self._variables[f"{app}_hook"]
        pointers = self._pointers(hook.section, hook.offset, hook.offset + hook.size)
        name, kind = map(self._name, pointers)
        return name, kind

    def mac_of(self, app: str) -> str:
        return self._data[self._place(self._variables[f"{app}_mac"])].hex(":")

    def reduced(self, kept: Mapping[str, Collection[str]], settings: str) -> bytes:
        """The object with only the rows of these names, and with these settings built in."""
        data = bytearray(self._data)
        for table in (table for table in self._tables if table.rows):
            place, base = self._place(table.symbol), self._sections[table.symbol.section].offset
            contents = b""
            for row in table.rows:
                stays = row.name in kept[table.kind]
                moved = table.symbol.offset + len(contents) - row.offset
                for pointer in row.pointers:
                    if stays:
                        struct.pack_into("<Q", data, pointer.position, pointer.offset + moved)
                    else:
                        _RELOCATION.pack_into(data, pointer.position, 0, 0, 0, 0)
                if stays:
                    contents += self._data[base + row.offset : base + row.offset + table.row_size]
            data[place] = contents.ljust(table.symbol.size, b"\0")

        room = self._variables["built_in"]
        if len(settings) >= room.size:
            raise Error(f"an image has room for {room.size - 1} characters of settings")
        data[self._place(room)] = settings.encode().ljust(room.size, b"\0")
        return bytes(data)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode()


@cache
def whole(arch: str) -> Whole:
    return Whole(arch)
