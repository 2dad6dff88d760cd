"""Peers that run in this process with no sandbox: stock uBPF, and the program's own C."""

import ctypes
import struct
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import byref, c_bool, c_size_t, c_uint64, c_void_p
from pathlib import Path

from unibpf.errors import Error
from unibpf.experiments import Skip
from unibpf.experiments.workloads import Workload
from unibpf.guests.batch import pack, unpack
from unibpf.toolchain import isa
from unibpf.toolchain.program import MapDefinition, MapType
from unibpf.tools import BUILT, CLANG

HERE = Path(__file__).parent
_TAKE_THE_CONTEXT = {"bpf_tail_call", "bpf_xdp_adjust_head"}


class _Embedded:
    """What embedder.c offers."""

    _entry: c_void_p

    def __init__(self, workload: Workload, held: ExitStack, library: Path) -> None:
        self._library = ctypes.CDLL(str(library))
        for name in ("map", "data", "dump", "drain", "run"):
            getattr(self._library, f"peer_{name}").restype = c_uint64
        self._uses_packet = c_bool(bool(_TAKE_THE_CONTEXT & {*workload.bundle.helpers.values()}))
        self._maps = {each.name: self._create(each, held) for each in workload.bundle.maps}

    def _create(self, shape: MapDefinition, held: ExitStack) -> c_void_p:
        sizes = shape.key.size, shape.value.size, shape.max_entries
        if not (made := c_void_p(self._library.peer_map(shape.type, *sizes))):
            raise Error(f"there is no memory for a peer's map {shape.name}")
        held.callback(self._library.peer_free, made)
        return made

    def fill(self, definition: MapDefinition, entries: bytes) -> None:
        self._library.peer_fill(self._maps[definition.name], entries, c_size_t(len(entries)))

    def _run(self, packets: Sequence[bytes], passes: int) -> tuple[bytes, list[int]]:
        packed, size = pack(packets), c_size_t()
        results = ctypes.create_string_buffer(len(packed) + 256 * len(packets))
        given = self._entry, self._uses_packet, packed, c_size_t(len(packed)), results, byref(size)
        ns = [self._library.peer_run(*given) for _ in range(passes)]
        return ctypes.string_at(results, size.value), ns

    def run(self, packets: Sequence[bytes]) -> tuple[list[int], list[bytes]]:
        return unpack(self._run(packets, 1)[0])

    def time(self, packets: Sequence[bytes], passes: int) -> list[int]:
        return self._run(packets, passes)[1]

    def dump(self, definition: MapDefinition) -> bytes:
        size = definition.max_entries * (definition.key.size + definition.value.size)
        out = ctypes.create_string_buffer(size)
        return ctypes.string_at(out, self._library.peer_dump(self._maps[definition.name], out))

    def drain(self, definition: MapDefinition) -> bytes:
        out = ctypes.create_string_buffer(definition.max_entries)
        return ctypes.string_at(out, self._library.peer_drain(self._maps[definition.name], out))


class StockUbpf(_Embedded):
    """It runs the very instructions of the bundle. Only the last one of each kind can be used."""

    def __init__(
        self, workload: Workload, held: ExitStack, *, jit: bool = True, retpolines: bool = True
    ) -> None:
        library = "stock_ubpf.so" if retpolines else "stock_ubpf_no_retpolines.so"
        super().__init__(workload, held, BUILT / library)
        bundle, self._jit = workload.bundle, jit
        maps = [each.value or 0 for each in self._maps.values()]
        data = [self._library.peer_data(each) for each in self._maps.values()]
        programs = [
            self._load(index, _resolve(each.code, maps, data))
            for index, each in enumerate(bundle.programs)
        ]
        self._entry = c_void_p(programs[0])
        for definition, start in zip(bundle.maps, data, strict=True):
            targets = programs if definition.type == MapType.PROG_ARRAY else maps
            if targets is programs or definition.inner is not None:
                for place, number in struct.iter_unpack("<II", definition.entries):
                    c_uint64.from_address(start + 8 * place).value = targets[number - 1]
            else:
                self.fill(definition, definition.entries)

    def _load(self, index: int, code: bytes) -> int:
        self._library.peer_load.restype = c_uint64
        entry: int = self._library.peer_load(index, c_bool(self._jit), code, len(code))
        if not entry:
            raise Error("stock uBPF refuses the program")
        return entry


def _resolve(code: bytes, maps: list[int], data: list[int]) -> bytes:
    """Turns each reference to a map or into its value into an address."""
    instructions = isa.decode(code)
    for pc, insn in enumerate(instructions):
        if insn.opcode == isa.LDDW and insn.src in (isa.MAP, isa.MAP_VALUE):
            address = (maps if insn.src == isa.MAP else data)[insn.imm] + instructions[pc + 1].imm
            instructions[pc] = insn._replace(src=0, imm=isa.signed(address, 32))
            instructions[pc + 1] = isa.Instruction(0, imm=address >> 32)
    return isa.encode(instructions)


class NativeC(_Embedded):
    """The same source at -O3 for this very CPU, with maps and helpers inlined, and no scout."""

    def __init__(self, workload: Workload, held: ExitStack) -> None:
        if workload.path.suffix != ".c":
            raise Skip("xdp-filter comes as objects, with no source")
        library = Path(held.enter_context(tempfile.TemporaryDirectory()), "program.so")
        flags = ["-O3", "-march=native", "-fno-strict-aliasing", "-w", f"-I{HERE / 'shim'}"]
        flags += ["-shared", "-fPIC", "-fno-semantic-interposition", "-Wl,-Bsymbolic"]
        sources = workload.path, HERE / "embedder.c"
        subprocess.run([CLANG.require(), *flags, *sources, "-o", library], check=True)
        super().__init__(workload, held, library)
        self._entry = ctypes.cast(self._library[workload.name], c_void_p)
        for name, address in self._maps.items():
            if "." not in name:  # those are globals, or the pattern of a map's inner maps
                c_void_p.in_dll(self._library, name).value = address.value
