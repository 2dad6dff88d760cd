"""C types, as far as they turn a key, a value or a global into a Python value and back."""

from __future__ import annotations

import contextlib
import struct
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from unibpf.errors import Error, MissingKey
from unibpf.plain import plain
from unibpf.toolchain.isa import signed as to_signed

BYTES_LIKE = (bytes, bytearray, memoryview)


@dataclass(frozen=True)
class CType(ABC):
    size: int

    @abstractmethod
    def decode(self, data: bytes) -> Any: ...

    @abstractmethod
    def _encode(self, value: Any) -> bytes: ...

    @abstractmethod
    def describe(self) -> list[Any]:
        """As JSON, for `from_description`."""

    def encode(self, value: Any) -> bytes:
        """Bytes of the right size are always accepted. Nothing is ever cut to fit."""
        data = bytes(value) if isinstance(value, _RAW) else self._encode(value)
        if len(data) != self.size:
            raise Error(f"{self} takes {self.size} bytes, not {len(data)}")
        return data

    @property
    def format(self) -> str:
        """For the struct module. If it ends in "s", the bytes still need `decode`."""
        return f"{self.size}s"


@dataclass(frozen=True)
class Bytes(CType):
    """An array of chars, or anything whose type is not known."""

    def decode(self, data: bytes) -> bytes:
        return data

    def _encode(self, value: Any) -> bytes:
        if isinstance(value, str):  # as C initialises a char array
            return value.encode(errors="surrogateescape").ljust(self.size, b"\0")
        if isinstance(value, Sequence):
            return Array(self.size, Integer(1), self.size).encode(value)
        raise Error(f"{self} takes bytes or text, not {value!r:.60}")

    def describe(self) -> list[Any]:
        return ["bytes", self.size]

    def __str__(self) -> str:
        return f"char[{self.size}]"


def _check_range(value: Any, bits: int, signed: bool, what: str) -> int:
    low, high = (-(1 << bits - 1), 1 << bits - 1) if signed else (0, 1 << bits)
    if not hasattr(value, "__index__") or not low <= value < high:
        raise Error(f"{what} takes an integer from {low} to {high - 1}, not {value!r:.60}")
    return int(value)


@dataclass(frozen=True)
class Integer(CType):
    signed: bool = False

    def decode(self, data: bytes) -> int:
        return int.from_bytes(data, "little", signed=self.signed)

    def _encode(self, value: Any) -> bytes:
        number = _check_range(value, 8 * self.size, self.signed, str(self))
        return number.to_bytes(self.size, "little", signed=self.signed)

    def describe(self) -> list[Any]:
        return ["integer", self.size, self.signed]

    @property
    def format(self) -> str:
        letter = {1: "B", 2: "H", 4: "I", 8: "Q"}.get(self.size, super().format)
        return letter.lower() if self.signed else letter

    def __str__(self) -> str:
        return f"{'s' if self.signed else 'u'}{8 * self.size}"


@dataclass(frozen=True)
class Array(CType):
    element: CType
    count: int

    def decode(self, data: bytes) -> tuple[Any, ...]:
        return tuple(decode_all(self.element, data))

    def _encode(self, value: Any) -> bytes:
        if not isinstance(value, Sequence) or len(value) != self.count:
            raise Error(f"{self} takes {self.count} elements, not {value!r:.60}")
        return b"".join(map(self.element.encode, value))

    def describe(self) -> list[Any]:
        return ["array", self.size, self.element.describe()]

    def __str__(self) -> str:
        return f"{self.element}[{self.count}]"


class Field(NamedTuple):
    bit_offset: int
    bits: int  # 0 unless it is a bit-field
    ctype: CType


@dataclass(frozen=True)
class Record(CType):
    """A struct or a union. The members of an anonymous member count as its own."""

    name: str
    members: tuple[tuple[str, Field], ...]

    @cached_property
    def fields(self) -> dict[str, Field]:
        return dict(self.members)

    @cached_property
    def _flat(self) -> str | None:
        """Its format for the struct module, if it is only integers, one after another."""
        layout, end = "<", 0
        for offset, bits, ctype in self.fields.values():
            if bits or offset < end or offset % 8 or ctype.format.endswith("s"):
                return None
            layout += f"{(offset - end) // 8}x{ctype.format}"
            end = offset + 8 * ctype.size
        return f"{layout}{self.size - end // 8}x"

    def values(self, data: bytes) -> tuple[Any, ...]:
        if self._flat:
            return struct.unpack(self._flat, data)
        return tuple(self.read(data, name) for name in self.fields)

    def decode(self, data: bytes) -> Struct:
        return Struct(self, data)

    def read(self, data: bytes, name: str) -> Any:
        offset, bits, ctype = self.fields[name]
        if not bits:
            return ctype.decode(data[offset // 8 : offset // 8 + ctype.size])
        value = int.from_bytes(data, "little") >> offset & (1 << bits) - 1
        return to_signed(value, bits) if ctype == Integer(ctype.size, True) else value

    def _encode(self, value: Any) -> bytes:
        if self._flat and isinstance(value, (tuple, list)):
            try:
                return struct.pack(self._flat, *value)
            except struct.error:
                pass  # the slow way names the culprit
        if isinstance(value, Sequence) and len(value) == len(self.fields):
            value = dict(zip(self.fields, value, strict=True))
        if not isinstance(value, Mapping) or not value.keys() <= self.fields.keys():
            raise Error(
                f"{self} has the fields {', '.join(self.fields)}; it cannot be {value!r:.60}"
            )
        whole = written = 0
        for name, item in value.items():
            offset, bits, ctype = self.fields[name]
            if bits:
                number = _check_range(item, bits, ctype == Integer(ctype.size, True), name)
            else:
                number = int.from_bytes(ctype.encode(item), "little")
            mask = (1 << (bits or 8 * ctype.size)) - 1 << offset
            if (whole ^ number << offset) & mask & written:
                raise Error(f"{name} contradicts another field that shares its place in {self}")
            whole, written = whole | number << offset & mask, written | mask
        return whole.to_bytes(self.size, "little")

    def describe(self) -> list[Any]:
        fields = [[name, f.bit_offset, f.bits, f.ctype.describe()] for name, f in self.members]
        return ["record", self.size, self.name, fields]

    def __str__(self) -> str:
        return self.name or "struct"


class Struct:
    """The value of a struct or a union. It cannot change, so it can be a key.

    Read a field as `value.port` or `value["port"]`; `dict(value)` and `bytes(value)` give all.
    """

    __slots__ = ("_data", "_record")

    def __init__(self, record: Record, data: bytes) -> None:
        self._record = record
        self._data = data

    def keys(self) -> Sequence[str]:
        return list(self._record.fields)

    def __getitem__(self, name: str) -> Any:
        if name not in self._record.fields:
            raise MissingKey(f"{self._record} has no field {name}")
        return self._record.read(self._data, name)

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__ or name not in self._record.fields:
            raise AttributeError(name)
        return self._record.read(self._data, name)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._record.values(self._data))

    def __dir__(self) -> Sequence[str]:
        return self.keys()

    def __bytes__(self) -> bytes:
        return self._data

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Struct):
            return self._data == other._data
        return dict(self) == other if isinstance(other, Mapping) else tuple(self) == other

    def __hash__(self) -> int:
        return hash(self._record.values(self._data))

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={self[name]!r}" for name in self._record.fields)
        return plain(f"{self._record}({fields})")


_RAW = (*BYTES_LIKE, Struct)


def guess(size: int) -> CType:
    """The type of something of which only the size is known."""
    return Integer(size) if size in (1, 2, 4, 8) else Bytes(size)


def decode_all(ctype: CType, data: bytes) -> list[Any]:
    items = [item for (item,) in struct.iter_unpack(f"<{ctype.format}", data)]
    return list(map(ctype.decode, items)) if ctype.format.endswith("s") else items


def decode_pairs(key: CType, value: CType, data: bytes) -> Iterable[tuple[Any, Any]]:
    pairs = struct.iter_unpack(f"<{key.format}{value.format}", data)
    if key.format.endswith("s"):
        pairs = ((key.decode(k), v) for k, v in pairs)
    return ((k, value.decode(v)) for k, v in pairs) if value.format.endswith("s") else pairs


def encode_pairs(key: CType, value: CType, pairs: Collection[tuple[Any, Any]]) -> bytes:
    layout = key.format + value.format
    if "s" not in layout:
        numbers = chain.from_iterable(pairs)
        batches = iter(lambda: tuple(islice(numbers, 2048)), ())
        with contextlib.suppress(struct.error):  # then the slow way names the culprit
            return b"".join(struct.pack("<" + layout * (len(b) // 2), *b) for b in batches)
    return b"".join(key.encode(k) + value.encode(v) for k, v in pairs)


def from_description(description: Any) -> CType:
    """The description may come from a guest. Raises ValueError if it is not sound."""
    match description:
        case ["bytes", int(size)] if size >= 0:
            return Bytes(size)
        case ["integer", int(size), bool(signed)] if 0 < size <= 16:
            return Integer(size, signed)
        case ["array", int(size), inner] if size >= 0:
            element = from_description(inner)
            if element.size and size % element.size == 0:
                return Array(size, element, size // element.size)
        case ["record", int(size), str(name), list(rows)] if size >= 0:
            members = tuple(
                (str(member), Field(int(offset), int(bits), from_description(inner)))
                for member, offset, bits, inner in rows
            )
            if all(
                min(offset, bits) >= 0 and offset + (bits or 8 * ctype.size) <= 8 * size
                for _, (offset, bits, ctype) in members
            ):
                return Record(size, name, members)
    raise ValueError("a type is malformed")
