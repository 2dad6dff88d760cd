"""A pipeline in a VM: the cost of BPF elements, replaces under traffic, and its memory."""

from __future__ import annotations

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial
from statistics import median, quantiles

import unibpf
from experiments import traffic
from experiments.harness import (
    PROGRAMS,
    Samples,
    interleave,
    ratios,
    resident_mb,
    spread,
    table,
    timed,
)
from experiments.pipelines import on_a_trace

REPLACES, FRAMES, ROUNDS, RATE = 1000, 100_000, 15, 10_000
FILTER = PROGRAMS / "net/port_filter.c"
_CHAINS = {
    "empty": None,
    "ten that pass": PROGRAMS / "benchmarks/pass.c",
    "ten port filters": FILTER,
}


def _pipeline(*elements: str) -> unibpf.Configuration:
    return unibpf.Configuration(" -> ".join(["FromDevice(0)", *elements, "ToDevice(0)"]))


def _rates() -> Samples:
    """Frames go in through a cable, and come back through it."""
    frames = [traffic.numbered(n) for n in range(FRAMES)]

    def rate(cable: unibpf.HostCable) -> float:
        start = time.perf_counter()
        cable.send(frames)
        if len(cable.receive(FRAMES)) != FRAMES:
            raise SystemExit("frames were lost")
        return FRAMES / (time.perf_counter() - start)

    with ExitStack() as held:
        contenders = {}
        for name, program in _CHAINS.items():
            cable = held.enter_context(unibpf.HostCable())
            pipeline = _pipeline(*[f"BPFFilter({program})"] * (10 if program else 0))
            held.enter_context(unibpf.boot(pipeline=pipeline, devices=[cable]))
            contenders[name] = partial(rate, cable)
        return interleave(contenders, ROUNDS)


def _restart(pipeline: unibpf.Configuration) -> float:
    """Until a new VM has forwarded a frame. Its programs are already compiled."""
    start = time.perf_counter()
    with unibpf.HostCable() as cable, unibpf.boot(pipeline=pipeline, devices=[cable]):
        cable.send([traffic.numbered(0)])
        cable.receive(1)
        return time.perf_counter() - start


def _steadily(cable: unibpf.HostCable, done: threading.Event) -> int:
    start, sent = time.perf_counter(), 0
    while not done.wait(0.002):
        due = int((time.perf_counter() - start) * RATE)
        cable.send([traffic.numbered(n) for n in range(sent, due)])
        sent = due
    return sent


def _replaces() -> Samples:
    """In seconds. After each replace comes as long a time without one, which shows the noise."""
    pipeline, done = _pipeline(f"BPFFilter(ID 1, FILE {FILTER})"), threading.Event()
    bundles = [unibpf.sign(FILTER, settings={"blocked_port": port}) for port in (22, 23)]
    samples: Samples = {"restart": [_restart(pipeline) for _ in range(10)][1:]}
    with (
        unibpf.HostCable() as cable,
        unibpf.boot(pipeline=pipeline, devices=[cable]) as guest,
        ThreadPoolExecutor() as pool,
    ):
        sender = pool.submit(_steadily, cable, done)
        try:
            for number in range(REPLACES):
                guest.pipeline.timing()
                seconds = timed(partial(guest.pipeline[1].replace, bundles[number % 2]))
                pause = guest.pipeline.timing().longest_pause_ns / 1e9
                time.sleep(seconds)
                noise = guest.pipeline.timing().longest_pause_ns / 1e9
                for name, figure in (("replace", seconds), ("pause", pause), ("noise", noise)):
                    samples.setdefault(name, []).append(figure)
        finally:
            done.set()
        sent = sender.result()
        if cable.receive(sent) != [traffic.numbered(n) for n in range(sent)]:
            raise SystemExit("a replace has lost or reordered frames")
    return samples | {"frames": [sent]}


def _memory() -> Samples:
    """Of this process, while the NAT gateway takes ten million packets."""
    text, frames = on_a_trace("gateway.click", "inside", "outside"), traffic.translated(400_000)
    with unibpf.local(pipeline=unibpf.Configuration(f"trace :: FromDump(-); {text}")) as guest:
        sizes = []
        for _ in range(25):
            guest.pipeline.feed(frames, "trace")
            sizes.append(resident_mb("self"))
    return {"MB": sizes}


def measure() -> dict[str, Samples]:
    return {"rates": _rates(), "replaces": _replaces(), "memory": _memory()}


def report(results: dict[str, Samples]) -> str:
    rates, replaces, sizes = results["rates"], results["replaces"], results["memory"]["MB"]
    rate_rows = [
        [name, f"{median(each) / 1e3:.0f}", spread(ratios(rates, name, "empty"))]
        for name, each in rates.items()
    ]
    names = {
        "replace": "A replace, as its caller waits",
        "pause": "The longest pause in a replace",
        "noise": "The same, without a replace",
    }
    pause_rows = [
        [label, *(f"{s * 1e3:.2f}" for s in (median(each), quantiles(each, n=100)[-1], max(each)))]
        for label, each in ((label, replaces[name]) for name, label in names.items())
    ]
    return "\n\n".join(
        [
            table(
                ["BPF elements", "Thousand frames a second", "Of the empty pipeline's"], rate_rows
            ),
            table([f"{REPLACES} replaces, ms", "Median", "99th percentile", "Longest"], pause_rows),
            f"All {replaces['frames'][0]} frames came back in order. "
            f"A restart takes {median(replaces['restart']) * 1e3:.0f} ms.",
            f"Memory: {sizes[0]:.1f} MB after 400,000 packets, {sizes[len(sizes) // 2]:.1f} "
            f"half way, and {sizes[-1]:.1f} after ten million.",
        ]
    )
