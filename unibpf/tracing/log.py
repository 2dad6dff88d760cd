"""Decodes the records of a trace's log. There can be many, so types are looked up only once."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping
from typing import NamedTuple

from unibpf.guests.console import malformed
from unibpf.tracing import report
from unibpf.tracing.dwarf import REGISTERS, Decoder
from unibpf.tracing.expression import read_text
from unibpf.tracing.selection import Function

_TEXT = 64  # as in probe.c


class Call(NamedTuple):
    function: str
    arguments: dict[str, int | str]
    """Text is in double quotes, an address is in hex, and enumerators and functions have names."""
    key: int | str | None
    result: int | str | None
    ns: int | None

    def __str__(self) -> str:
        return report.call(self)


class _Decoders(NamedTuple):
    arguments: list[tuple[str, int | None, Decoder]]  # each with its name and register
    result: Decoder | None


class Log:
    def __init__(
        self,
        functions: Mapping[int, Function],
        name_at: Callable[[int], str],
        key_size: int,
        has_results: bool,
    ) -> None:
        self._functions, self._name_at, self._has_results = functions, name_at, has_results
        self._head = struct.Struct(f"<QQ{REGISTERS}QQQQ{key_size}s")  # of `struct call` in probe.c
        self._decoders: dict[int, _Decoders] = {}

    def _prepare(self, function: Function) -> _Decoders:
        if not function.prototype:
            return _Decoders([(f"arg{n + 1}", n, hex) for n in range(REGISTERS)], hex)
        parameters, result = function.prototype
        return _Decoders(
            [(name, n, kind.decoder(self._name_at)) for name, (n, kind) in parameters.items()],
            result.decoder(self._name_at) if result.kind in ("integer", "pointer") else None,
        )

    def read(self, record: bytes) -> Call:
        if len(record) < self._head.size:
            raise malformed("ext-records")
        result, ns, *raw, strings, address, has_key, value = self._head.unpack_from(record)
        if not (function := self._functions.get(address)):
            raise malformed("ext-records")
        if not (decoders := self._decoders.get(address)):
            decoders = self._decoders[address] = self._prepare(function)

        arguments: dict[str, int | str] = {}
        for name, register, decode in decoders.arguments:
            if register is None:
                arguments[name] = "?"
            elif strings >> register & 1:
                start = self._head.size + _TEXT * register
                arguments[name] = f'"{read_text(record[start : start + _TEXT], _TEXT - 1)}"'
            else:
                arguments[name] = decode(raw[register])
        key = function.key(value) if has_key else None
        if not self._has_results:
            return Call(function.name, arguments, key, None, None)
        return Call(function.name, arguments, key, decoders.result and decoders.result(result), ns)
