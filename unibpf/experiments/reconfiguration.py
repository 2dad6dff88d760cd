"""Replacing a program under traffic, beside a restart (second thesis, figures 15 and 16)."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from itertools import cycle
from statistics import quantiles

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
    number,
    spread,
    timed,
    traffic,
)
from unibpf.experiments.functions import THESIS, Function
from unibpf.guests.connection import ENGINES

SECONDS = 8, 35
RATE = 10_000
WAIT, PAUSE = "A replace, as its caller waits, ms", "The longest pause in a replace, ms"
NOISE, RESTART = "The same, without a replace, ms", "A restart, ms"
FUNCTIONS = {
    "pass": functions.PASS,
    "rate-limiter": functions.RATE_LIMITER,
    "round-robin": functions.ROUND_ROBIN,
    "strip-ether-vlan-header": functions.STRIP_VLAN,
}
MANY = "many replaces"


def _restart(pipeline: unibpf.Configuration) -> float:
    """Until a new VM has forwarded a frame. Its programs are already compiled."""
    start = time.perf_counter()
    with unibpf.HostCable() as cable, unibpf.boot(pipeline=pipeline, devices=[cable]):
        cable.send([traffic.numbered(0)])
        if not cable.receive(1):
            raise unibpf.Error("the new VM forwarded nothing")
        return (time.perf_counter() - start) * 1e3


def _steadily(cable: unibpf.HostCable, done: threading.Event) -> int:
    """Returns how many frames it sent, if all came back in order."""
    start, sent, back = time.perf_counter(), 0, []
    while not done.wait(0.002):
        due = int((time.perf_counter() - start) * RATE)
        cable.send([traffic.numbered(n) for n in range(sent, due)])
        sent = due
        back += cable.receive()
    if back + cable.receive(sent - len(back)) != [traffic.numbered(n) for n in range(sent)]:
        raise unibpf.Error("a replace has lost or reordered frames")
    return sent


@contextmanager
def _under_traffic(run: Run, function: Function) -> Iterator[unibpf.Pipeline]:
    done = threading.Event()
    with (
        unibpf.HostCable() as cable,
        functions.running([function], "native", cable) as guest,
        ThreadPoolExecutor() as pool,
    ):
        sender = pool.submit(_steadily, cable, done)
        try:
            while not (guest.pipeline["bpf0"].counters.packets or sender.done()):
                time.sleep(0.001)
            yield guest.pipeline
        finally:
            done.set()
        run.note("frames", sender.result())


def _replace(
    pipeline: unibpf.Pipeline, bundles: Iterator[unibpf.Bundle], engine: str
) -> dict[str, float]:
    """After the replace comes as long a time without one, which shows the noise."""
    pipeline.timing()
    seconds = timed(partial(pipeline["bpf0"].replace, next(bundles), engine=engine))
    pause = pipeline.timing().longest_pause_ns
    time.sleep(seconds)
    return {
        WAIT: seconds * 1e3,
        PAUSE: pause / 1e6,
        NOISE: pipeline.timing().longest_pause_ns / 1e6,
    }


def _many(run: Run, count: int) -> None:
    function = functions.TARGET_PORT
    bundles = cycle([unibpf.sign(function.file, settings={"blocked_port": n}) for n in (22, 23)])
    with _under_traffic(run, function) as pipeline:
        taken = [_replace(pipeline, bundles, "native") for _ in range(count + 1)][1:]
    for metric in (WAIT, PAUSE, NOISE):
        run.record(metric, "native", [each[metric] for each in taken])


def measure(run: Run, rounds: int = 31, replaces: int = 1000) -> None:
    run.need_qemu()
    for case in run.cases([*FUNCTIONS, MANY]):
        function = FUNCTIONS.get(case, functions.TARGET_PORT)
        if case == MANY:
            _many(run, max(run.pick(replaces, quick=min(replaces, 100)), 2))
        else:
            bundles = cycle([unibpf.sign(function.file, settings=function.settings)])
            with _under_traffic(run, function) as pipeline:
                contenders = {each: partial(_replace, pipeline, bundles, each) for each in ENGINES}
                run.compare(WAIT, contenders, rounds)
        restart = partial(_restart, functions.configuration([function]))
        run.compare(RESTART, {"restart": restart}, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    waits, pauses, restarts = (
        {case: results[metric][case] for case in FUNCTIONS} for metric in (WAIT, PAUSE, RESTART)
    )
    for name, title, metric, grid in (
        ("pause", "How long a replace holds packets up, in a VM", PAUSE, pauses),
        ("wait", "A replace by a signed bundle, in a VM", WAIT, waits),
    ):
        yield Bars(name, title, metric, grid)
        yield Table.of(name, metric, "Program", grid)
    both = {case: waits[case] | restarts[case] for case in FUNCTIONS}
    yield Bars("restart", "A replace beside a restart of the VM", "Time, ms", both, log=True)

    rows = [
        [metric, spread(ms), number(quantiles(ms, n=100, method="inclusive")[-1]), number(max(ms))]
        for metric, ms in ((each, results[each][MANY]["native"]) for each in (WAIT, PAUSE, NOISE))
    ]
    count, restart = len(results[WAIT][MANY]["native"]), results[RESTART][MANY]["restart"]
    heading = ["Time", "Median", "99th percentile", "Longest"]
    yield Table("many", f"{count:,} replaces of a port filter on native", heading, rows)
    yield (
        f"A pause is the time between two polls of the devices, as the guest sees it. All "
        f"{sum(each['frames'] for each in results.facts.values()):,} frames, sent at {RATE:,} a "
        f"second, came back in order. A restart with the port filter takes {spread(restart)} ms."
    )

    source, first = f"{THESIS}, figure 15", next(iter(FUNCTIONS))
    says = "A live change holds packets up for about 21 ms."
    yield Claim.of(source, says, pauses[first]["native"], "ms for pass on native", high=21)
    says = "The JIT adds no more than a few milliseconds."
    yield Claim.of(source, says, differences(waits[first], "jit", "interp"), "ms more", high=5)
    says = "A live change interrupts up to two orders of magnitude less than a restart."
    paused = zip(restarts[first]["restart"], pauses[first]["native"], strict=True)
    gains = [restart / pause for restart, pause in paused if pause]
    yield Claim.of(f"{THESIS}, figure 16", says, gains, "times less", low=100 / 2)
