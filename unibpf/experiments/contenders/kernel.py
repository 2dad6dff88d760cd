"""Linux's JIT, called for each packet from a loop that is itself a BPF program."""

import mmap
import os
import struct
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from unibpf.errors import Error
from unibpf.experiments import Skip, linux
from unibpf.experiments.workloads import Workload
from unibpf.guests.batch import pack, unpack
from unibpf.toolchain.program import MapDefinition
from unibpf.toolchain.source import compile_source


class Linux:
    """It keeps its thread to one CPU, whose values a per-CPU map then shows."""

    def __init__(self, workload: Workload, held: ExitStack) -> None:
        if not linux.available():
            raise Skip("Linux does not let this user load BPF programs")
        folder = Path(held.enter_context(tempfile.TemporaryDirectory()))
        loop = _as_object(Path(__file__).with_name("in_linux.c"), folder)
        names = [each.name for each in workload.bundle.programs]
        self._loop = held.enter_context(linux.KernelProgram(loop, "drive"))
        subject = _as_object(workload.path, folder)
        self._program = held.enter_context(linux.KernelProgram(subject, *names))
        cpus = os.sched_getaffinity(0)
        held.callback(os.sched_setaffinity, 0, cpus)
        os.sched_setaffinity(0, {max(cpus)})
        self._loop.map("subject").update(bytes(4), struct.pack("<I", self._program.descriptor))
        self._packets, self._results, self._state = (
            held.enter_context(mmap.mmap(each.descriptor, each.value_size))
            for each in map(self._loop.map, ("packets", "results", ".bss"))
        )

    def fill(self, definition: MapDefinition, entries: bytes) -> None:
        kernel, sizes = self._program.map(definition.name), _sizes(definition)
        copies = kernel.value_size // definition.value.size
        pairs = list(struct.iter_unpack(sizes, entries))
        if not kernel.key_size:
            for _, value in pairs:
                kernel.update(None, value)
        else:
            keys = b"".join(key for key, _ in pairs)
            kernel.update_batch(keys, b"".join(value * copies for _, value in pairs))

    def _run(self, packets: Sequence[bytes], passes: int, *, keeps: bool) -> tuple[int, list[int]]:
        """Returns the size of the results, and the nanoseconds of each pass."""
        packed = pack(packets)
        self._packets[: len(packed)] = packed
        self._state[:] = struct.pack("<II", len(packed), keeps).ljust(len(self._state), b"\0")
        self._loop.run(bytes(64), repeat=passes * len(packets))
        number, written, *ns = struct.unpack_from(f"<8xI4xI4x{passes}Q", self._state)
        if number != passes:
            raise Error("the timing loop in Linux could not set up a packet")
        return written, ns

    def run(self, packets: Sequence[bytes]) -> tuple[list[int], list[bytes]]:
        return unpack(self._results[: self._run(packets, 1, keeps=True)[0]])

    def time(self, packets: Sequence[bytes], passes: int) -> list[int]:
        """Each pass less the floor after it. The very first floor only warms up."""
        _, ns = self._run(packets, 2 * passes + 1, keeps=False)
        return [whole - floor for whole, floor in zip(ns[1::2], ns[2::2], strict=True)]

    def dump(self, definition: MapDefinition) -> bytes:
        kernel, size = self._program.map(definition.name), definition.value.size
        before = min(os.sched_getaffinity(0)) * size if kernel.value_size > size else 0
        keys, values = kernel.dump_batch()
        pairs = zip(
            struct.iter_unpack(f"{kernel.key_size}s", keys),
            struct.iter_unpack(f"{before}x{size}s{kernel.value_size - size - before}x", values),
            strict=True,
        )
        return b"".join(key + value for (key,), (value,) in pairs)

    def drain(self, definition: MapDefinition) -> bytes:
        return b"".join(self._program.map(definition.name).take_records())


def _sizes(definition: MapDefinition) -> str:
    return f"{definition.key.size}s{definition.value.size}s"


def _as_object(path: Path, folder: Path) -> Path:
    if path.suffix != ".c":
        return path
    built = folder / f"{path.stem}.o"
    built.write_bytes(compile_source(path, []))
    return built
