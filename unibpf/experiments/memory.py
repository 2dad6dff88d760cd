"""A VM's memory with BPF elements (second thesis, figure 17 and table 2), and over time."""

from collections.abc import Iterator
from functools import partial

import unibpf
from unibpf.experiments import (
    Bars,
    Claim,
    Exhibit,
    Lines,
    Results,
    Run,
    Table,
    differences,
    functions,
    percent_more,
    regroup,
    resident_mb,
    spread,
    traffic,
)
from unibpf.experiments.functions import DROP, PASS, ROUND_ROBIN, THESIS, Chain
from unibpf.guests.connection import ENGINES

SECONDS = 12, 50
QEMU, PROCESS = "QEMU's resident memory, MB", "This process's resident memory, MB"
BASELINE = "baseline"
SCENARIOS: dict[str, Chain] = {
    BASELINE: [],
    "pass (IPFilter)": ["MarkIPHeader(14) -> IPFilter(allow all)"],
    "pass (BPFFilter)": [PASS],
    "2x pass (BPFFilter)": [PASS, PASS],
    "pass & drop (BPFFilter)": [PASS, DROP],
    "round-robin (BPFClassifier)": [ROUND_ROBIN],
}
NO_BPF = "no BPF element"
# Its table 2, without and with the JIT.
PAPER = dict(
    zip(
        SCENARIOS,
        [{NO_BPF: 93.59}] * 2
        + [
            {"interp": interp, "jit": jit}
            for interp, jit in ((97.57, 101.62), (97.64, 101.63), (97.62, 101.63), (97.62, 101.63))
        ],
        strict=True,
    )
)


def _resident(chain: Chain, engine: str) -> float:
    with unibpf.HostCable() as cable, functions.running(chain, engine, cable) as guest:
        return resident_mb(guest.pid)


def _over_time(run: Run) -> None:
    text = traffic.on_a_trace("gateway.click", "inside", "outside")
    frames = traffic.translated(run.pick(400_000, quick=20_000), run.seed)
    with unibpf.local(pipeline=unibpf.Configuration(f"trace :: FromDump(-); {text}")) as guest:
        for turn in range(1, 26):
            guest.pipeline.feed(frames, "trace")
            run.record(PROCESS, "UniBPF", [resident_mb("self")], case=turn * len(frames))


def measure(run: Run, rounds: int = 9) -> None:
    for case in run.cases(["scenarios", "over time"]):
        if case == "over time":
            _over_time(run)
            continue
        with run.optional("the VMs"):
            run.need_qemu()
            contenders = {
                f"{name} / {engine}": partial(_resident, chain, engine)
                for name, chain in SCENARIOS.items()
                for engine in (ENGINES if "BPF" in name else [NO_BPF])
            }
            run.compare(QEMU, contenders, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    samples, baseline = results[QEMU].get("scenarios", {}), f"{BASELINE} / {NO_BPF}"
    grid = regroup(samples)
    yield Bars("scenarios", "The memory of a VM with a pipeline", QEMU, grid, paper=PAPER)
    rows = [
        [
            *name.split(" / "),
            spread(mb),
            spread(differences(samples, name, baseline)),
            spread(percent_more(samples, name, baseline)),
        ]
        for name, mb in samples.items()
    ]
    heading = ["Scenario", "Engine", "MB", "Over the baseline, MB", "Over the baseline, %"]
    yield Table("scenarios", QEMU, heading, rows)

    source, one = f"{THESIS}, table 2", "pass (BPFFilter) / interp"
    says = "A VM with a pipeline needs 93.59 MB."
    yield Claim.of(source, says, samples.get(baseline, []), "MB", high=93.59)
    for says, of, less, high in (
        ("The first BPF element costs about 4 MB.", one, baseline, 5),
        ("The JIT costs about 4 MB more.", "pass (BPFFilter) / jit", one, 5),
        ("A second BPF element costs next to nothing.", f"2x {one}", one, 0.5),
    ):
        yield Claim.of(source, says, differences(samples, of, less), "MB", high=high)

    title = "Memory while the NAT gateway runs in this process"
    yield Lines("over-time", title, PROCESS, results[PROCESS], across="Packets")
    rows = [[f"{int(count):,}", f"{mb['UniBPF'][0]:.1f}"] for count, mb in results[PROCESS].items()]
    yield Table("over-time", title, ["After so many packets", "MB"], rows[::12])
