"""Reads a BPF object into plain data: sections, symbols, relocations, types and lines."""

from __future__ import annotations

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from elftools.common.exceptions import DWARFError, ELFError
from elftools.construct import ConstructError
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from unibpf.errors import Error
from unibpf.plain import decode, string_at
from unibpf.toolchain.btf import Btf
from unibpf.toolchain.program import Line

_MAX_SECTIONS = 4096
FUNCTION, _OBJECT = 2, 1


class Symbol(NamedTuple):
    name: str
    section: int  # 0 if it is only declared
    offset: int
    size: int
    kind: int
    is_global: bool  # also a hidden one, which a linker has made local

    @property
    def is_function(self) -> bool:
        return self.kind == FUNCTION or (self.is_global and self.kind != _OBJECT)

    @property
    def is_variable(self) -> bool:
        return self.kind == _OBJECT


class Relocation(NamedTuple):
    kind: int
    symbol: Symbol


@dataclass
class Section:
    name: str
    size: int
    data: bytes  # empty for a section of zeros
    is_code: bool
    is_writable: bool
    symbols: list[Symbol] = field(default_factory=list)
    relocations: dict[int, Relocation] = field(default_factory=dict)
    lines: dict[int, Line] = field(default_factory=dict)  # by byte offset
    kernel_types: dict[int, str] = field(default_factory=dict)  # that CO-RE asks about there


class Object(NamedTuple):
    name: str
    sections: dict[int, Section]  # those that a program can refer to
    btf: Btf | None


@contextmanager
def reading(name: str) -> Iterator[None]:
    """An object can be damaged in any field. Wherever that shows, it is reported in one way."""
    try:
        yield
    except Error:
        raise
    except (
        *(ELFError, DWARFError, ConstructError, struct.error, AssertionError),
        *(ValueError, LookupError, ArithmeticError, RecursionError),
    ) as error:
        raise Error(f"{name} is cut off or damaged: {error}") from None


def read(data: bytes, name: str, source: bytes | None = None) -> Object:
    """`source` is the assembly that it was made from, if so, which has no BTF to give its lines."""
    with reading(name):
        elf: Any = ELFFile(io.BytesIO(data))
        if elf["e_machine"] != "EM_BPF":
            raise Error(f"{name} is for {elf.get_machine_arch()}; compile it with -target bpf")
        if not elf.little_endian or elf.elfclass != 64:
            raise Error(f"{name} is not little-endian 64-bit BPF; compile it with -target bpfel")
        if elf["e_shnum"] > _MAX_SECTIONS:
            raise Error(f"{name} has more than the limit of {_MAX_SECTIONS} sections")
        headers = [elf._get_section_header(index) for index in range(elf["e_shnum"])]
        if not all(headers):
            raise ValueError("its table of sections is missing")

        def contents(header: Any) -> bytes:
            if header["sh_type"] == "SHT_NOBITS":
                return b""
            if header["sh_offset"] + header["sh_size"] > len(data):
                raise ValueError("a section lies past the end of the file")
            return data[header["sh_offset"] :][: header["sh_size"]]

        titles = contents(headers[elf["e_shstrndx"]])
        names = [string_at(titles, header["sh_name"]) for header in headers]
        sections = {
            index: Section(
                names[index],
                header["sh_size"],
                contents(header),
                bool(header["sh_flags"] & SH_FLAGS.SHF_EXECINSTR),
                bool(header["sh_flags"] & SH_FLAGS.SHF_WRITE),
            )
            for index, header in enumerate(headers)
            if header["sh_flags"] & SH_FLAGS.SHF_ALLOC
        }

        table = next((header for header in headers if header["sh_type"] == "SHT_SYMTAB"), None)
        known = symbols(contents(table), contents(headers[table["sh_link"]])) if table else []
        for symbol in known:
            if symbol.name and symbol.section in sections:
                sections[symbol.section].symbols.append(symbol)
        for header in headers:
            if header["sh_type"] == "SHT_REL" and header["sh_info"] in sections:
                sections[header["sh_info"]].relocations = {
                    offset: Relocation(kind, known[index])
                    for offset, kind, index in struct.iter_unpack("<QII", contents(header))
                }

        by_name = dict(zip(names, headers, strict=True))
        btf = Btf(contents(by_name[".BTF"])) if ".BTF" in by_name else None
        if btf and ".BTF.ext" in by_name:
            extension = contents(by_name[".BTF.ext"])
            named = {section.name: section for section in sections.values()}
            for title, offset, line in btf.lines(extension):
                named[title].lines[offset] = line
            for title, offset, type_name in btf.kernel_types(extension):
                named[title].kernel_types[offset] = type_name
        elif source and ".debug_line" in by_name:
            code = [section for section in sections.values() if section.is_code and section.size]
            _add_assembly_lines(elf, code, name, decode(source).split("\n"))
        return Object(name, sections, btf)


def symbols(table: bytes, strings: bytes) -> list[Symbol]:
    # Not through pyelftools, which would take longer over this than the verifier over the program.
    return [
        Symbol(string_at(strings, name), section, offset, size, info & 15, info > 15 or hidden > 0)
        for name, info, hidden, section, offset, size in struct.iter_unpack("<IBBHQQ", table)
    ]


def _add_assembly_lines(elf: Any, code: list[Section], file: str, source: list[str]) -> None:
    """The assembler writes one sequence of lines for each section of code, in their order."""
    dwarf = elf.get_dwarf_info(relocate_dwarf_sections=False)
    sections = iter(code)
    section = next(sections, None)
    for unit in dwarf.iter_CUs():
        program = dwarf.line_program_for_CU(unit)
        for state in (entry.state for entry in (program.get_entries() if program else ())):
            if state and state.end_sequence:
                section = next(sections, None)
            elif state and section and state.line <= len(source):
                section.lines[state.address] = Line(
                    file, state.line, source[state.line - 1].strip()
                )
