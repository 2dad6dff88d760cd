"""Linux's own BPF, through libbpf: a peer for benchmarks, and the tests' oracle.

XDP programs are only test-run, and a uprobe is kept to one process.
"""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import byref, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from functools import cache
from pathlib import Path
from typing import Self


class _TestRun(ctypes.Structure):
    """The first fields of libbpf's bpf_test_run_opts."""

    _fields_ = (
        *(("size", c_size_t), ("data_in", c_char_p), ("data_out", c_void_p)),
        *(("size_in", c_uint32), ("size_out", c_uint32), ("context", c_void_p * 2)),
        *(("context_sizes", c_uint32 * 2), ("value", c_uint32), ("repeat", c_uint32)),
    )


def _say_warnings(level: int, wording: int, arguments: int) -> int:
    if level == 0:  # by default, libbpf also reports each section that it skips
        ctypes.CDLL(None).vdprintf(2, c_void_p(wording), c_void_p(arguments))
    return 0


_SAY = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, c_void_p, c_void_p)(_say_warnings)


@cache
def _libbpf() -> ctypes.CDLL:
    library = ctypes.CDLL("libbpf.so.1")
    for name in (
        "open_file",
        "find_program_by_name",
        "find_map_by_name",
        "next_map",
        "next_program",
    ):
        getattr(library, f"bpf_object__{name}").restype = c_void_p
    library.bpf_program__attach_uprobe.restype = c_void_p
    library.ring_buffer__new.restype = c_void_p
    library.bpf_program__name.restype = c_char_p
    library.libbpf_set_print(_SAY)
    return library


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(-result, os.strerror(-result))
    return result


class KernelMap:
    def __init__(self, descriptor: int, key_size: int, value_size: int, max_entries: int) -> None:
        self.descriptor, self.max_entries = descriptor, max_entries
        self.key_size, self.value_size = key_size, value_size

    @classmethod
    def create(cls, kind: int, key_size: int, value_size: int, max_entries: int) -> Self:
        made = _libbpf().bpf_map_create(kind, None, key_size, value_size, max_entries, None)
        return cls(_checked(made), key_size, value_size, max_entries)

    def close(self) -> None:
        os.close(self.descriptor)

    def update(self, key: bytes | None, value: bytes) -> None:
        _checked(_libbpf().bpf_map_update_elem(self.descriptor, key, value, c_uint64(0)))

    def update_batch(self, keys: bytes, values: bytes) -> None:
        count = c_uint32(len(keys) // self.key_size)
        _checked(_libbpf().bpf_map_update_batch(self.descriptor, keys, values, byref(count), None))

    def dump_batch(self) -> tuple[memoryview, memoryview]:
        keys = ctypes.create_string_buffer(self.key_size * self.max_entries)
        values = ctypes.create_string_buffer(self.value_size * self.max_entries)
        count, cursor = c_uint32(self.max_entries), ctypes.create_string_buffer(512)
        result = _libbpf().bpf_map_lookup_batch(
            self.descriptor, None, cursor, keys, values, byref(count), None
        )
        _checked(0 if result == -2 else result)  # ENOENT only says that there are no more
        return (
            memoryview(keys).cast("B")[: count.value * self.key_size],
            memoryview(values).cast("B")[: count.value * self.value_size],
        )

    def take_records(self) -> list[bytes]:
        """Empties a ring buffer."""
        records = []

        def take(_: int, data: int, size: int) -> int:
            records.append(ctypes.string_at(data, size))
            return 0

        callback = ctypes.CFUNCTYPE(ctypes.c_int, c_void_p, c_void_p, c_size_t)(take)
        ring = c_void_p(_libbpf().ring_buffer__new(self.descriptor, callback, None, None))
        _checked(_libbpf().ring_buffer__consume(ring))
        _libbpf().ring_buffer__free(ring)
        return records


def available() -> bool:
    """Whether this machine lets this user make BPF objects."""
    try:
        KernelMap.create(2, 4, 4, 1).close()
    except OSError:
        return False
    return True


class KernelProgram:
    """One program of an object, loaded into the kernel with maps of its own."""

    def __init__(self, path: Path, name: str, *others: str) -> None:
        """`others` are the programs that it may tail-call."""
        library = _libbpf()
        self._object = c_void_p(library.bpf_object__open_file(bytes(path), None))
        each = c_void_p()
        while each := c_void_p(library.bpf_object__next_map(self._object, each)):
            library.bpf_map__set_pin_path(each, None)  # so that nothing is shared or left behind
        while each := c_void_p(library.bpf_object__next_program(self._object, each)):
            wanted = library.bpf_program__name(each).decode() in (name, *others)
            library.bpf_program__set_autoload(each, wanted)
        _checked(library.bpf_object__load(self._object))
        found = library.bpf_object__find_program_by_name(self._object, name.encode())
        self._program = c_void_p(found)
        self.descriptor = _checked(library.bpf_program__fd(self._program))

    @contextmanager
    def uprobe(self, pid: int | None, binary: Path, offset: int) -> Iterator[None]:
        attach = _libbpf().bpf_program__attach_uprobe
        link = c_void_p(attach(self._program, False, pid or 0, bytes(binary), c_size_t(offset)))
        if not link:
            raise OSError("Linux refused the uprobe")
        try:
            yield
        finally:
            _libbpf().bpf_link__destroy(link)

    def run(self, data: bytes, repeat: int = 1) -> tuple[int, bytes]:
        out = ctypes.create_string_buffer(8192)
        options = _TestRun(
            ctypes.sizeof(_TestRun), data, ctypes.addressof(out), len(data), len(out)
        )
        options.repeat = repeat
        _checked(_libbpf().bpf_prog_test_run_opts(self.descriptor, byref(options)))
        return options.value, out.raw[: options.size_out]

    def map(self, name: str) -> KernelMap:
        """A per-CPU map's values hold those of every possible CPU, each padded to 8 bytes."""
        library = _libbpf()
        found = c_void_p(library.bpf_object__find_map_by_name(self._object, name.encode()))
        facts = ("type", "fd", "key_size", "value_size", "max_entries")
        kind, descriptor, key, value, entries = (
            getattr(library, f"bpf_map__{f}")(found) for f in facts
        )
        if kind in (5, 6, 10):
            value = -(-value // 8) * 8 * library.libbpf_num_possible_cpus()
        return KernelMap(descriptor, key, value, entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        _libbpf().bpf_object__close(self._object)
