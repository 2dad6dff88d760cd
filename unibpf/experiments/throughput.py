"""The rate out of a VM, with BPF and built-in elements (second thesis, figures 18 and 19)."""

import time
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial

import unibpf
from unibpf.experiments import (
    Bars,
    Claim,
    Exhibit,
    Results,
    Run,
    Table,
    functions,
    geometric_means,
    ratios,
    spread,
    traffic,
)
from unibpf.experiments.functions import BOTH_PORTS, PASS, TARGET_PORT, THESIS, Chain
from unibpf.guests.connection import ENGINES

SECONDS = 25, 130
FRAMES, BYTES, ECHOED = (
    "Thousand frames a second",
    "MB a second",
    "Thousand frames a second, echoed",
)
NONE, BUILT_IN = "no element", "built-in element"
# Each with the elements that do the same without a program of the user's.
SCENARIOS = {
    "target-port": (TARGET_PORT, "MarkIPHeader(14) -> IPFilter(drop dst port 12345, allow all)"),
    "round-robin": (functions.ROUND_ROBIN, f"RoundRobinSwitch{BOTH_PORTS}"),
    "strip-ether-vlan-header": (
        functions.STRIP_VLAN,
        "StripEtherVLANHeader -> EtherEncap(0x0800, 02:00:00:00:00:01, $MAC0)",
    ),
}
CHAINS = {NONE: [], "ten that pass": [PASS] * 10, "ten port filters": [TARGET_PORT] * 10}
PAPER = {FRAMES: 460, BYTES: 657}


def _generated(chain: Chain, engine: str, frame: bytes, count: int) -> dict[str, float]:
    """The VM makes the frames, as in the thesis. The limit is far above what a cable holds."""
    source = f"InfiniteSource(\\<{frame.hex()}>, LIMIT {count + 20_000_000})"
    with unibpf.HostCable() as cable, functions.running(chain, engine, cable, start=source):
        cable.receive(count // 4)
        cable.receive()
        start = time.perf_counter()
        frames = cable.receive(count)
        seconds = time.perf_counter() - start
    untagged = frame[:12] + frame[16:] if chain and frame[12:14] == b"\x81\0" else frame
    if frames != [untagged] * count:
        raise unibpf.Error("the frames did not come out as they should")
    return {FRAMES: count / seconds / 1e3, BYTES: count * len(untagged) / seconds / 1e6}


def _echoed(cable: unibpf.HostCable, frames: list[bytes]) -> float:
    start = time.perf_counter()
    cable.send(frames)
    if len(cable.receive(len(frames))) != len(frames):
        raise unibpf.Error("frames were lost")
    return len(frames) / (time.perf_counter() - start) / 1e3


def _chains(run: Run, rounds: int) -> None:
    frames = [traffic.numbered(n) for n in range(run.pick(100_000, quick=20_000))]
    with ExitStack() as held:
        contenders = {}
        for name, chain in CHAINS.items():
            cable = held.enter_context(unibpf.HostCable())
            held.enter_context(functions.running(chain, "native", cable))
            contenders[name] = partial(_echoed, cable, frames)
        run.compare(ECHOED, contenders, rounds)


def measure(run: Run, rounds: int = 15, size: int = 1428) -> None:
    """The default `size` is the thesis's bytes a second over its frames a second."""
    run.need_qemu()
    if not 60 <= size <= 1514:
        raise unibpf.Error(f"a frame's size is 60 to 1514 bytes, not {size}")
    for case in run.cases([*SCENARIOS, "chains"]):
        if case == "chains":
            _chains(run, rounds)
            continue
        function, built_in = SCENARIOS[case]
        frame = traffic.sized(size, tagged=function is functions.STRIP_VLAN)
        rate = partial(_generated, frame=frame, count=run.pick(50_000, quick=10_000))
        contenders = {NONE: partial(rate, [], ""), BUILT_IN: partial(rate, [built_in], "")}
        contenders |= {engine: partial(rate, [function], engine) for engine in ENGINES}
        run.compare(FRAMES, contenders, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    title = f"A VM sends frames of {results.settings['parameters']['size']:,} bytes to the host"
    source, first = f"{THESIS}, figures 18 and 19", next(iter(SCENARIOS))
    for name, metric in (("frames", FRAMES), ("bytes", BYTES)):
        paper = {case: {NONE: PAPER[metric]} for case in SCENARIOS}
        yield Bars(name, title, metric, results[metric], paper=paper)
        yield Table.of(name, metric, "Scenario", results[metric])
    for metric, unit in ((FRAMES, "thousand frames a second"), (BYTES, "MB a second")):
        says = f"With no element, a VM sends about {PAPER[metric]} {unit}."
        yield Claim.of(source, says, results[metric][first][NONE], unit, low=0.9 * PAPER[metric])
    for engine in ENGINES:
        says = f"A BPF element does not lower the throughput (here on {engine})."
        shares = geometric_means(ratios(each, engine, NONE) for each in results[FRAMES].values())
        yield Claim.of(source, says, shares, "of the rate with no element", low=0.9)

    rates_of = results[ECHOED]["chains"]
    title = "Frames of 60 bytes go through BPF elements in a VM, and back"
    grid = {name: {"native" if CHAINS[name] else NONE: rates_of[name]} for name in rates_of}
    yield Bars("chains", title, ECHOED, grid)
    rows = [
        [name, spread(rates_of[name]), spread(ratios(rates_of, name, NONE))] for name in rates_of
    ]
    yield Table("chains", title, ["BPF elements", FRAMES, "Of the empty pipeline's"], rows)
