"""A ping's round trip through BPF elements in a VM (second thesis, figure 20)."""

import socket
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from statistics import median, quantiles
from time import perf_counter

import unibpf
from unibpf.experiments import (
    Bars,
    Claim,
    Exhibit,
    Results,
    Run,
    Table,
    differences,
    functions,
    percent_more,
    regroup,
    spread,
    traffic,
)
from unibpf.experiments.functions import PASS, THESIS
from unibpf.guests.connection import ENGINES

SECONDS = 4, 20
TYPICAL, TAIL = "Round trip, µs", "Round trip, 99th percentile, µs"
BASELINE = "baseline / no BPF element"
_ANSWER = "CheckIPHeader(14) -> ICMPPingResponder -> EtherMirror -> ToDevice(0)"


def _pings(wire: socket.socket, pings: list[bytes]) -> dict[str, float]:
    """One at a time, on the bare socket: a `HostCable` would add a thread's waking to each."""
    trips = []
    with wire.makefile("rb") as replies:
        for ping in pings:
            record = len(ping).to_bytes(4) + ping
            start = perf_counter()
            wire.sendall(record)
            reply = replies.read(len(record))[4:]
            trips.append((perf_counter() - start) * 1e6)
            if not traffic.answers(reply, ping):
                raise unibpf.Error("a ping got the wrong answer")
    return {TYPICAL: median(trips), TAIL: quantiles(trips, n=100, method="inclusive")[-1]}


def measure(run: Run, rounds: int = 31) -> None:
    run.need_qemu()
    pings = [traffic.ping(n) for n in range(run.pick(1000, quick=200))]
    scenarios = {BASELINE: (0, "")} | {
        f"{name} / {engine}": (count, engine)
        for name, count in (("1 element", 1), ("10 elements", 10))
        for engine in ENGINES
    }
    for _ in run.cases(["pings"]):
        with ExitStack() as held:
            contenders = {}
            for name, (count, engine) in scenarios.items():
                cable = held.enter_context(unibpf.Cable())
                wire = held.enter_context(cable.take_end())
                wire.settimeout(10)
                held.enter_context(functions.running([PASS] * count, engine, cable, end=_ANSWER))
                contenders[name] = partial(_pings, wire, pings)
            run.compare(TYPICAL, contenders, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    typical, tail = results[TYPICAL]["pings"], results[TAIL]["pings"]
    title, paper = "A ping from the host to a VM", {"baseline": {"no BPF element": 93}}
    yield Bars("pings", title, TYPICAL, regroup(typical), paper=paper)
    rows = [
        [*name.split(" / "), *map(spread, (us, tail[name], differences(typical, name, BASELINE)))]
        for name, us in typical.items()
    ]
    heading = ["Scenario", "Engine", TYPICAL, "99th percentile, µs", "Over the baseline, µs"]
    yield Table("pings", title, heading, rows)
    yield "A sample is the median of pings in quick succession, so the guest stays awake."

    source = f"{THESIS}, figure 20"
    yield Claim.of(source, "A round trip takes 93 µs.", typical[BASELINE], "µs", high=93)
    for engine in ENGINES:
        says = f"Even ten BPF elements add no noticeable latency (here on {engine})."
        more = percent_more(typical, f"10 elements / {engine}", BASELINE)
        yield Claim.of(source, says, more, "% more", high=10)
