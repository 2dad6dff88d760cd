"""Capture files, through libpcap: pcap in either byte order and time unit, and pcapng."""

from __future__ import annotations

import ctypes
import os
from collections.abc import Iterable, Iterator
from ctypes import POINTER, byref, c_char_p, c_void_p
from functools import cache
from typing import Any, NamedTuple

from unibpf import files
from unibpf.errors import Error
from unibpf.tools import LIBPCAP

ETHERNET = 1
_NANOSECONDS, _END_OF_FILE, _LONGEST = 1, -2, 262144


class Packet(NamedTuple):
    data: bytes
    ns: int = 0
    """Since 1970."""
    uncaptured: int = 0
    """The bytes at its end that a capture left out."""

    def __bytes__(self) -> bytes:
        return self.data


def bytes_of(packet: Any, noun: str = "packet") -> bytes:
    """A number is refused, which `bytes` would take for a length."""
    if not isinstance(packet, bytes | bytearray | memoryview) and not hasattr(packet, "__bytes__"):
        raise Error(f"a {noun} must be bytes, not {type(packet).__name__}")
    return bytes(packet)


class _Header(ctypes.Structure):
    _fields_ = (
        *(("seconds", ctypes.c_long), ("fraction", ctypes.c_long)),
        *(("captured", ctypes.c_uint32), ("length", ctypes.c_uint32)),
    )


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(LIBPCAP.require())
    for name in (
        "open_offline_with_tstamp_precision",
        "open_dead_with_tstamp_precision",
        "dump_open",
    ):
        getattr(library, f"pcap_{name}").restype = c_void_p
    library.pcap_geterr.restype = library.pcap_datalink_val_to_name.restype = c_char_p
    return library


class Reader:
    def __init__(self, path: files.PathLike) -> None:
        self._path, problem = path, ctypes.create_string_buffer(256)
        opened = _library().pcap_open_offline_with_tstamp_precision(
            os.fsencode(path), _NANOSECONDS, problem
        )
        if not opened:
            raise self._error(problem.value)
        self._handle = c_void_p(opened)
        number = _library().pcap_datalink(self._handle)
        self.link = (_library().pcap_datalink_val_to_name(number) or b"%d" % number).decode()
        """libpcap's name for the header that its packets start with."""

    def _error(self, message: bytes) -> Error:
        return Error(
            f"cannot read {self._path}: {os.fsdecode(message).removeprefix(f'{self._path}: ')}"
        )

    def __iter__(self) -> Iterator[Packet]:
        pointer, data, following = POINTER(_Header)(), c_void_p(), _library().pcap_next_ex
        results = byref(pointer), byref(data)
        while (status := following(self._handle, *results)) == 1:
            header = pointer.contents
            size = header.captured
            ns = max(header.seconds * 10**9 + header.fraction, 0) % 2**64
            yield Packet(ctypes.string_at(data, size), ns, max(header.length - size, 0))
        if status != _END_OF_FILE:
            raise self._error(_library().pcap_geterr(self._handle))

    def close(self) -> None:
        _library().pcap_close(self._handle)


class Writer:
    def __init__(
        self, path: files.PathLike, link: int = ETHERNET, snaplen: int = 0, *, nano: bool = False
    ) -> None:
        self._path, self._snaplen, self._unit = (
            path,
            min(snaplen or _LONGEST, _LONGEST),
            1 if nano else 1000,
        )
        handle = c_void_p(
            _library().pcap_open_dead_with_tstamp_precision(link, self._snaplen, nano)
        )
        self._dumper = c_void_p(_library().pcap_dump_open(handle, os.fsencode(path)))
        problem = os.fsdecode(_library().pcap_geterr(handle)).removeprefix(f"{path}: ")
        _library().pcap_close(handle)
        if not self._dumper:
            raise Error(f"cannot write {path}: {problem}")

    def write(self, packets: Iterable[Packet]) -> None:
        dump = _library().pcap_dump
        for data, ns, uncaptured in packets:
            size = len(data)
            header = _Header(
                ns // 10**9, ns % 10**9 // self._unit, min(size, self._snaplen), size + uncaptured
            )
            dump(self._dumper, byref(header), data)
        if _library().pcap_dump_flush(self._dumper):
            raise Error(f"cannot write {self._path}: the disk is full, or its reader has gone")

    def close(self) -> None:
        _library().pcap_dump_close(self._dumper)
