"""The time that a packet spends in a pipeline, in this process, beside user-level Click."""

from __future__ import annotations

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path

import unibpf
from unibpf.experiments import (
    Bars,
    Exhibit,
    Results,
    Run,
    Table,
    rules,
    traffic,
)
from unibpf.experiments.traffic import on_a_trace
from unibpf.net import pcap

SECONDS = 15, 70
RULES = 1000, 10_000
PEER, TIME = "Click", "Time for a packet, ns"
# Click's clones share the file's bytes, so the first write to each makes it copy the packet.
_READING, _COPYING = "trace -> sent", r"trace -> StoreData(0, \<00>) -> sent"


def _filter(count: int, seed: int) -> str:
    check = "trace -> Strip(14) -> MarkIPHeader"
    return f"{check} -> IPFilter({rules.rule_text(count, seed)}) -> sent :: Counter -> Discard"


def _cases(packets: int, seed: int) -> Mapping[str, tuple[str, Callable[[], list[bytes]], str]]:
    router = on_a_trace("router.click", "port0", "port1", "port2", "port3")
    cases = {
        "IP router": (router, partial(traffic.routed, packets, seed), _COPYING),
        "NAT gateway": (
            on_a_trace("gateway.click", "inside", "outside"),
            partial(traffic.translated, packets, seed),
            _COPYING,
        ),
    }
    for count in RULES:
        frames = partial(rules.frames, packets // 4, count, seed)
        cases[f"{count:,} rules"] = (_filter(count, seed), frames, _READING)
    return cases


def _click(binary: str, trace: Path, text: str, counters: list[str]) -> tuple[float, int]:
    """Its seconds once it has started, and the packets that it has sent."""
    total = " ".join(f"$({name}.count)" for name in counters)
    script = f"set t $(now), wait_stop, print $(sub $(now) $t), wait 10ms, print $(add {total})"
    whole = f"trace :: FromDump({trace}, STOP true); {text}; DriverManager({script}, stop)"
    done = subprocess.run([binary], input=whole, capture_output=True, text=True)
    if done.returncode:
        raise unibpf.Error(f"Click has failed:\n{done.stderr[:2000]}")
    seconds, sent = done.stdout.split()
    return float(seconds), int(sent)


def _compare(
    run: Run, text: str, frames: list[bytes], floor: str, click: str | None, rounds: int
) -> None:
    configuration = unibpf.Configuration(f"trace :: FromDump(-); {text}")
    counters = [node.name for node in configuration.nodes if node.kind == "Counter"]
    sent = set()

    def ours() -> float:
        with unibpf.local(pipeline=configuration) as guest:
            guest.pipeline.feed(frames, "trace")
            sent.add(sum(guest.pipeline[name].counters.packets for name in counters))
            return guest.pipeline.timing().busy_ns / len(frames)

    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.pcap")
        with closing(pcap.Writer(trace)) as writer:
            writer.write(pcap.Packet(frame, 10**9) for frame in frames)

        def theirs(binary: str) -> float:
            whole, count = _click(binary, trace, text, counters)
            sent.add(count)
            bare, _ = _click(binary, trace, f"{floor} :: Counter -> Discard", ["sent"])
            return (whole - bare) * 1e9 / len(frames)

        peer: dict[str, Callable[[], float]] = {PEER: partial(theirs, click)} if click else {}
        run.compare(TIME, {"UniBPF": ours, **peer}, rounds)
    if len(sent) != 1 or min(sent) < len(frames) / 3:
        raise unibpf.Error(f"of {len(frames)} packets, these numbers came out: {sorted(sent)}")


def measure(run: Run, click: str | None = None, rounds: int = 9) -> None:
    """`click` is the path of its binary."""
    if click and not shutil.which(click):
        raise unibpf.Error(f"there is no program {click}")
    if not click:
        run.skip(PEER, "give --param click=PATH, with the binary of user-level Click")
    cases = _cases(run.pick(400_000, quick=20_000), run.seed)
    for name in run.cases(cases):
        text, frames, floor = cases[name]
        too_large = click and name.startswith("10,000")
        if too_large:
            run.skip(f"{PEER} on {name}", "it is not asked to compile so many")
        _compare(run, text, frames(), floor, None if too_large else click, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    title = "A packet's time in a pipeline, in this process"
    yield Bars("time", title, TIME, results[TIME])
    yield Table.beside("time", title, "Configuration", results[TIME], "ns", peer=PEER)
