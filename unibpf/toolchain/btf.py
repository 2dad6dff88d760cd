"""BTF, the type and line information in a BPF object.

Malformed input raises ValueError, LookupError or struct.error, which `elf.py` reports.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from typing import NamedTuple

from unibpf.plain import string_at
from unibpf.toolchain import ctype
from unibpf.toolchain.program import Line

INT, PTR, ARRAY, STRUCT, UNION, ENUM, FWD, TYPEDEF, VOLATILE, CONST, RESTRICT = range(1, 12)
FUNC, FUNC_PROTO, VAR, DATASEC, FLOAT, DECL_TAG, TYPE_TAG, ENUM64 = range(12, 20)

_MAGIC = 0xEB9F
_ALIASES = (TYPEDEF, VOLATILE, CONST, RESTRICT, TYPE_TAG)
# How many 32-bit words follow a type: once, or for each of its members.
_WORDS = {INT: 1, ARRAY: 3, VAR: 1, DECL_TAG: 1}
_MEMBER_WORDS = {STRUCT: 3, UNION: 3, ENUM: 2, FUNC_PROTO: 2, DATASEC: 3, ENUM64: 3}
# A type nested deeper than this, or with more fields than this, is left as bytes.
_MAX_DEPTH = 16
_MAX_FIELDS = 4096

_LINES, _CO_RE = 16, 24  # where the header of .BTF.ext locates these tables
# With vmlinux.h, each field access asks for the field's layout. For these structs, if they are
# whole, the answer is the same on every kernel, and the compiler has already filled it in.
_FIELD_LAYOUT = (0, 1, 3, 4, 5)
_FIXED_SIZES = {
    "xdp_md": 24,
    "ethhdr": 14,
    "vlan_hdr": 4,
    "vlan_ethhdr": 18,
    "arphdr": 8,
    "iphdr": 20,
    "ipv6hdr": 40,
    "in6_addr": 16,
    "ipv6_opt_hdr": 2,
    "frag_hdr": 8,
    "icmphdr": 8,
    "icmp6hdr": 8,
    "tcphdr": 20,
    "udphdr": 8,
}


class Type(NamedTuple):
    kind: int
    name: str
    flag: bool
    size_or_type: int
    words: tuple[int, ...]


class Btf:
    def __init__(self, data: bytes) -> None:
        magic, _, header, types, types_size, strings, size = struct.unpack_from("<HH5I", data)
        if magic != _MAGIC:
            raise ValueError("its BTF has the wrong magic number")
        self._strings = data[header + strings : header + strings + size]
        self.types = [Type(0, "void", False, 0, ())]
        at, end = header + types, header + types + types_size
        while at < end:
            name, info, size_or_type = struct.unpack_from("<3I", data, at)
            kind = info >> 24 & 0x1F
            count = _WORDS.get(kind, 0) + _MEMBER_WORDS.get(kind, 0) * (info & 0xFFFF)
            words = struct.unpack_from(f"<{count}I", data, at + 12)
            self.types.append(Type(kind, self.string(name), info >> 31 == 1, size_or_type, words))
            at += 12 + 4 * count
        self.variables = {t.name: t.size_or_type for t in self.types if t.kind == VAR}
        self._fields_left = 0

    def string(self, offset: int) -> str:
        return string_at(self._strings, offset)

    def resolve(self, number: int) -> Type:
        for _ in range(64):
            if self.types[number].kind not in _ALIASES:
                return self.types[number]
            number = self.types[number].size_or_type
        raise ValueError("its BTF has a typedef that never ends")

    def is_volatile(self, number: int) -> bool:
        for _ in range(64):
            found = self.types[number]
            if found.kind == VOLATILE or found.kind not in (*_ALIASES, ARRAY):
                break
            number = found.words[0] if found.kind == ARRAY else found.size_or_type
        return found.kind == VOLATILE

    def members(self, record: Type) -> Iterator[tuple[str, int, int, int]]:
        """Each member's name, type, offset in bits, and width if it is a bit-field."""
        for name, number, place in zip(*[iter(record.words)] * 3, strict=True):
            offset, bits = (place & 0xFFFFFF, place >> 24) if record.flag else (place, 0)
            yield self.string(name), number, offset, bits

    def size(self, number: int) -> int:
        found = self.resolve(number)
        if found.kind == ARRAY:
            return found.words[2] * self.size(found.words[0])
        if found.kind == PTR:
            return 8
        return found.size_or_type if found.kind in (INT, STRUCT, UNION, ENUM, ENUM64, FLOAT) else 0

    def ctype(self, number: int) -> ctype.CType:
        self._fields_left = _MAX_FIELDS
        return ctype.from_description(self._describe(number, 0))

    def _describe(self, number: int, depth: int) -> list[object]:
        found, size = self.resolve(number), self.size(number)
        if depth > _MAX_DEPTH or self._fields_left <= 0 or not size:
            return ["bytes", size]
        if found.kind in (INT, ENUM, ENUM64, PTR):
            signed = found.words[0] >> 24 & 1 == 1 if found.kind == INT else found.flag
            return ["integer", size, signed]
        if found.kind == ARRAY:
            element = self._describe(found.words[0], depth + 1)
            return ["bytes", size] if element[:2] == ["integer", 1] else ["array", size, element]
        if found.kind in (STRUCT, UNION):
            return ["record", size, found.name, list(self._fields(found, 0, depth + 1))]
        return ["bytes", size]

    def _fields(self, record: Type, base: int, depth: int) -> Iterator[list[object]]:
        for name, number, offset, bits in self.members(record):
            self._fields_left -= 1
            inner = self.resolve(number)
            if name:
                yield [name, base + offset, bits, self._describe(number, depth)]
            elif inner.kind in (STRUCT, UNION) and depth <= _MAX_DEPTH and self._fields_left > 0:
                yield from self._fields(inner, base + offset, depth + 1)

    def _records(self, extension: bytes, table: int) -> Iterator[tuple[str, tuple[int, ...]]]:
        """From a table of the section .BTF.ext: each record, and the section of code it is for."""
        (header,) = struct.unpack_from("<I", extension, 4)
        start, size = struct.unpack_from("<2I", extension, table) if table < header else (0, 0)
        at, end = header + start + 4, header + start + size
        while at < end:
            (stride,) = struct.unpack_from("<I", extension, header + start)
            section, count = struct.unpack_from("<2I", extension, at)
            name, at = self.string(section), at + 8
            for _ in range(count):
                yield name, struct.unpack_from("<4I", extension, at)
                at += max(stride, 16)

    def lines(self, extension: bytes) -> Iterator[tuple[str, int, Line]]:
        """Each line, with its section and its byte offset there."""
        for section, (offset, file, text, place) in self._records(extension, _LINES):
            if place >> 10:  # line 0 is code that the compiler made up
                path = self.string(file).removeprefix("./")
                yield section, offset, Line(path, place >> 10, self.string(text).strip())

    def kernel_types(self, extension: bytes) -> Iterator[tuple[str, int, str]]:
        """Each place where CO-RE asks something that only a Linux kernel could answer."""
        for section, (offset, number, _, kind) in self._records(extension, _CO_RE):
            found = self.resolve(number)
            if kind not in _FIELD_LAYOUT or _FIXED_SIZES.get(found.name) != found.size_or_type:
                yield section, offset, found.name
