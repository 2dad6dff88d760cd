"""What one counting probe adds to a call, natively, beside a Linux uprobe on the same function."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from functools import partial
from statistics import median

from experiments import linux, native
from experiments.harness import PROGRAMS, ROOT, Samples, attached, interleave, ratios, spread, table
from unibpf.guests.connection import ENGINES
from unibpf.guests.settings import Settings
from unibpf.toolchain import source

ROUNDS, CALLS = 41, 100_000
NONE, PEER = "no probe", "Linux uprobe"


def measure() -> Samples:
    program = native.build("calls")
    with native.serving(program, Settings()) as guest, ExitStack() as held:
        timer = guest.load(PROGRAMS / "benchmarks/time_calls.c", settings={"count": CALLS})
        probes = {each: guest.load(PROGRAMS / "probes/count.c", engine=each) for each in ENGINES}

        def call(attached: Callable[[], AbstractContextManager[object]]) -> float:
            with attached():
                return timer.run().value / CALLS

        contenders = {NONE: partial(call, nullcontext)}
        for engine, probe in probes.items():
            contenders[engine] = partial(call, partial(attached, probe, "probed"))
        peer = None
        if linux.available():
            obj = program.with_name("uprobe.o")
            obj.write_bytes(source.compile_source(ROOT / "experiments/peers/uprobe.c", ()))
            peer = held.enter_context(linux.KernelProgram(obj, "count"))
            offset = next(guest.image.elf.address_offsets(guest.image.symbols["probed"]))
            contenders[PEER] = partial(call, partial(peer.uprobe, guest.pid, program, offset))

        samples = interleave(contenders, ROUNDS)
        counts = {sum(probe.maps["calls"].values()) for probe in probes.values()}
        counts |= {sum(peer.map("calls").dump_batch()[1].cast("Q"))} if peer else set()
        if counts != {(ROUNDS + 1) * CALLS}:
            raise SystemExit("a probe did not count every call")
        return samples


def report(samples: Samples) -> str:
    costs = {
        name: [ns - bare for ns, bare in zip(figures, samples[NONE], strict=True)]
        for name, figures in samples.items()
        if name != NONE
    }
    rows = [[name, spread(costs[name]), spread(ratios(costs, name, "native"))] for name in costs]
    notes = f"A call with no probe takes {median(samples[NONE]):.2f} ns."
    if PEER not in samples:
        notes += " This user may not load BPF programs into Linux, so the uprobe was skipped."
    return f"{table(['Probe', 'Adds, ns', 'Times the cost of native'], rows)}\n\n{notes}"
