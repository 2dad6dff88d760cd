"""Capture files, through libpcap: pcap in either byte order and time unit, and pcapng."""

from __future__ import annotations

import ctypes
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from ctypes import c_char_p, c_void_p
from functools import cache
from typing import Any

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.net import records
from unibpf.net.records import Packet as Packet
from unibpf.tools import LIBPCAP

ETHERNET = 1
_NANOSECONDS, _LONGEST, _LOCKING_BY_CALLER = 1, 262144, 2
_BUFFER = 256 << 10
_LONGEST_NAP = 0.02


def bytes_of(packet: Any, noun: str = "packet") -> bytes:
    """A number is refused, which `bytes` would take for a length."""
    if not isinstance(packet, bytes | bytearray | memoryview) and not hasattr(packet, "__bytes__"):
        raise Error(f"a {noun} must be bytes, not {type(packet).__name__}")
    return bytes(packet)


@cache
def _library() -> ctypes.CDLL:
    """The C library's functions are found through it too."""
    library = ctypes.CDLL(LIBPCAP.require())
    for name in (
        "pcap_fopen_offline_with_tstamp_precision",
        "pcap_open_dead_with_tstamp_precision",
        "pcap_dump_fopen",
        "fdopen",
    ):
        getattr(library, name).restype = c_void_p
    library.pcap_geterr.restype = library.pcap_datalink_val_to_name.restype = c_char_p
    library.ftell.restype = ctypes.c_long
    return library


def _address(function: str) -> int:
    return ctypes.cast(_library()[function], c_void_p).value or 0


class _Stream:
    """A C stream with a large buffer and no lock. `-` is the standard input or output."""

    def __init__(self, path: files.PathLike, *, writes: bool) -> None:
        try:
            flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC if writes else os.O_RDONLY
            descriptor = os.dup(writes) if str(path) == "-" else os.open(path, flags, 0o666)
        except OSError as error:
            raise Error(
                f"cannot {'write' if writes else 'read'} {path}: {error.strerror}"
            ) from None
        self.file = c_void_p(_library().fdopen(descriptor, b"w" if writes else b"r"))
        if not self.file:
            os.close(descriptor)
            raise Error(f"cannot use {path}: it is not open for that")
        self._buffer = ctypes.create_string_buffer(_BUFFER)
        _library().setvbuf(self.file, self._buffer, 0, ctypes.c_size_t(_BUFFER))
        _library()["__fsetlocking"](self.file, _LOCKING_BY_CALLER)


class Reader:
    def __init__(self, path: files.PathLike) -> None:
        self._path, problem = path, ctypes.create_string_buffer(256)
        self._stream = _Stream(path, writes=False)
        self.handle: int = _library().pcap_fopen_offline_with_tstamp_precision(
            self._stream.file, _NANOSECONDS, problem
        )
        if not self.handle:
            _library().fclose(self._stream.file)
            raise self.error(problem.value)
        number = _library().pcap_datalink(c_void_p(self.handle))
        self.link = (_library().pcap_datalink_val_to_name(number) or b"%d" % number).decode()
        """libpcap's name for the header that its packets start with."""

    @property
    def position(self) -> int:
        """In its file."""
        return int(_library().ftell(self._stream.file))

    def error(self, message: bytes | None = None) -> Error:
        message = _library().pcap_geterr(c_void_p(self.handle)) if message is None else message
        return Error(f"cannot read {self._path}: {os.fsdecode(message)}")

    def __iter__(self) -> Iterator[Packet]:
        for chunk in merge([(self, 0, False)], _LONGEST):
            yield from records.decode(chunk)

    def close(self) -> None:
        _library().pcap_close(c_void_p(self.handle))


def merge(sources: Sequence[tuple[Reader, int, bool]], longest: int) -> Iterator[bytes]:
    """Chunks of records from several files, in the order of their times.

    Each comes with the origin of its records, and whether it keeps the pace of its capture. A
    chunk may then be empty. A file that is cut off still gives the packets before the cut.
    """
    handles = [(reader.handle, origin, paced) for reader, origin, paced in sources]
    merger, lag = _native.Merger(_address("pcap_next_ex"), handles, longest), None
    while True:
        now = None if lag is None else min(time.monotonic_ns() - lag, 2**64 - 1)
        chunk = merger.read(records.CHUNK, now)
        yield chunk
        if merger.failed is not None:
            raise sources[merger.failed][0].error()
        if merger.early is not None:
            lag = time.monotonic_ns() - merger.early if lag is None else lag
            time.sleep(min(max(merger.early + lag - time.monotonic_ns(), 0) / 1e9, _LONGEST_NAP))
        elif len(chunk) < records.CHUNK:
            return


class Writer:
    def __init__(
        self, path: files.PathLike, link: int = ETHERNET, snaplen: int = 0, *, nano: bool = False
    ) -> None:
        self._path, self._snaplen, self._nano = path, min(snaplen or _LONGEST, _LONGEST), nano
        self._stream = _Stream(path, writes=True)
        handle = c_void_p(
            _library().pcap_open_dead_with_tstamp_precision(link, self._snaplen, nano)
        )
        self._dumper: int = _library().pcap_dump_fopen(handle, self._stream.file)
        problem = os.fsdecode(_library().pcap_geterr(handle))
        _library().pcap_close(handle)
        if not self._dumper:
            _library().fclose(self._stream.file)
            raise Error(f"cannot write {path}: {problem}")

    def write(self, packets: Iterable[Packet]) -> None:
        self.write_records([b"".join(records.encode(*packet) for packet in packets)])

    def write_records(self, chunks: Iterable[bytes]) -> None:
        dump = _address("pcap_dump")
        for chunk in chunks:
            _native.dump_records(dump, self._dumper, chunk, self._snaplen, self._nano)
        if _library().fflush(self._stream.file) or _library().ferror(self._stream.file):
            raise Error(f"cannot write {self._path}: the disk is full, or its reader has gone")

    def close(self) -> None:
        _library().pcap_dump_close(c_void_p(self._dumper))
