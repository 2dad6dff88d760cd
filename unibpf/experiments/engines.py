"""Each engine, boxed, beside stock uBPF's JIT, in this process."""

import ctypes
from collections.abc import Callable
from functools import partial
from statistics import fmean, geometric_mean, median

import unibpf
from experiments import peers
from experiments.harness import PROGRAMS, Samples, interleave, ratios, spread, table
from experiments.packets import packets
from unibpf.toolchain import isa

WORKLOADS = {
    "stateless.c": ("port_filter", "forward", "checksum", "spread", "scan"),
    "stateful.c": ("count_protocols", "blocklist", "track_flows", "limit_rate", "balance"),
}
ENGINES = ("native", "jit", "interp")
PEER = "stock uBPF JIT"
ROUNDS = 11

Runner = Callable[[bytes, int], unibpf.Result]


def _on_stock_ubpf(library: ctypes.CDLL, bundle: unibpf.Bundle) -> Runner:
    library.peer_map.restype = library.peer_load.restype = ctypes.c_void_p
    library.peer_run.restype = ctypes.c_double
    maps = [library.peer_map(m.type, m.key.size, m.value.size, m.max_entries) for m in bundle.maps]
    code = isa.decode(bundle.programs[0].code)
    for pc, insn in enumerate(code):
        if insn.opcode == isa.LDDW and insn.src == isa.MAP:
            code[pc] = insn._replace(src=0, imm=isa.signed(maps[insn.imm], 32))
            code[pc + 1] = isa.Instruction(0, imm=maps[insn.imm] >> 32)
    peer = ctypes.c_void_p(library.peer_load(isa.encode(code), len(code) * isa.SIZE))

    def run(packet: bytes, repeat: int) -> unibpf.Result:
        data, value = ctypes.create_string_buffer(packet, len(packet)), ctypes.c_uint32()
        ns = library.peer_run(peer, data, len(packet), repeat, ctypes.byref(value))
        return unibpf.Result(value.value, data.raw, ns)

    return run


def _on_unibpf(extension: unibpf.Extension) -> Runner:
    return lambda packet, repeat: extension.run(packet, repeat=repeat)


def _mean_ns(run: Runner, repeat: int) -> float:
    return fmean(run(packet, repeat).ns for packet in packets(32))


def measure() -> dict[str, Samples]:
    library, results = peers.stock_ubpf(), {}
    with unibpf.local() as guest:
        for file, names in WORKLOADS.items():
            for name in names:
                bundle = unibpf.sign(PROGRAMS / "benchmarks" / file, name)
                runners = {each: _on_unibpf(guest.load(bundle, engine=each)) for each in ENGINES}
                runners[PEER] = _on_stock_ubpf(library, bundle)
                # This also fills the maps, to half of their size.
                for packet in packets(2048):
                    outcomes = {
                        (r.value, r.data) for r in (run(packet, 2) for run in runners.values())
                    }
                    if len(outcomes) != 1:
                        raise SystemExit(f"the engines disagree on {name}: {packet.hex()}")
                contenders = {
                    each: partial(_mean_ns, run, 500 if each == "interp" else 10_000)
                    for each, run in runners.items()
                }
                results[name] = interleave(contenders, ROUNDS)
    return results


def report(results: dict[str, Samples]) -> str:
    compared = ("native", "jit")
    rows = [
        [
            name,
            *(f"{median(samples[each]):.1f}" for each in (PEER, *ENGINES)),
            *(spread(ratios(samples, PEER, each)) for each in compared),
        ]
        for name, samples in results.items()
    ]
    means = []
    for engine in compared:
        by_round = zip(
            *(ratios(samples, PEER, engine) for samples in results.values()), strict=True
        )
        means.append(spread([geometric_mean(each) for each in by_round]))
    heading = ["Program", *(f"{each}, ns" for each in (PEER, *ENGINES))]
    heading += (f"{each}, times as fast" for each in compared)
    return table(heading, [*rows, ["Geometric mean", "", "", "", "", *means]])
