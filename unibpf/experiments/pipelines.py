"""The time that a packet spends in a pipeline, in this process, beside user-level Click."""

from __future__ import annotations

import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from statistics import median

import unibpf
from experiments import rules, traffic
from experiments.harness import PROGRAMS, Samples, interleave, ratios, spread, table
from unibpf.net import pcap
from unibpf.net.graph import default_mac

PACKETS = 400_000
PEER = "Click"
# Click's clones share the file's bytes, so the first write to each makes it copy the packet.
_READING, _COPYING = "trace -> sent", r"trace -> StoreData(0, \<00>) -> sent"


def on_a_trace(name: str, *ports: str) -> str:
    """An example, with one trace in place of its devices. A frame's address says whose it is."""
    text = (PROGRAMS / "net" / name).read_text()
    text = re.sub(r"ToDevice\(\$device\)", "sent :: Counter -> Discard", text)
    text = text.replace("FromDevice($device)", "input[1]")
    macs = ", ".join(f"$MAC{n} {default_mac(n)}" for n in range(len(ports)))
    patterns = ", ".join(f"5/{n:02x}" for n in range(len(ports)))
    return f"define({macs}); {text} trace -> Classifier({patterns}) => [1]{', [1]'.join(ports)}"


def _filter(count: int) -> str:
    check = "trace -> Strip(14) -> MarkIPHeader"
    return f"{check} -> IPFilter({rules.rule_text(count)}) -> sent :: Counter -> Discard"


def _cases() -> Mapping[str, tuple[str, Callable[[], list[bytes]], str]]:
    router = on_a_trace("router.click", "port0", "port1", "port2", "port3")
    cases = {
        "IP router": (router, partial(traffic.routed, PACKETS), _COPYING),
        "NAT gateway": (
            on_a_trace("gateway.click", "inside", "outside"),
            partial(traffic.translated, PACKETS),
            _COPYING,
        ),
    }
    for count in (1000, 10_000):
        frames = partial(rules.frames, PACKETS // 4, count)
        cases[f"{count} rules"] = (_filter(count), frames, _READING)
    return cases


def _click(binary: str, trace: Path, text: str, counters: list[str]) -> tuple[float, int]:
    """Its seconds once it has started, and the packets that it has sent."""
    total = " ".join(f"$({name}.count)" for name in counters)
    script = f"set t $(now), wait_stop, print $(sub $(now) $t), wait 10ms, print $(add {total})"
    whole = f"trace :: FromDump({trace}, STOP true); {text}; DriverManager({script}, stop)"
    done = subprocess.run([binary], input=whole, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"Click has failed:\n{done.stderr[:2000]}")
    seconds, sent = done.stdout.split()
    return float(seconds), int(sent)


def _compare(text: str, frames: list[bytes], floor: str, click: str | None, rounds: int) -> Samples:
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
        samples = interleave({"UniBPF": ours, **peer}, rounds)
    if len(sent) != 1 or min(sent) < len(frames) / 3:
        raise SystemExit(f"of {len(frames)} packets, these numbers came out: {sorted(sent)}")
    return samples


def measure(click: str | None = None, rounds: str = "9") -> dict[str, Samples]:
    """`click` is the path of its binary. It is not asked to compile 10,000 rules."""
    return {
        name: _compare(text, frames(), floor, None if "10000" in name else click, int(rounds))
        for name, (text, frames, floor) in _cases().items()
    }


def report(results: dict[str, Samples]) -> str:
    rows = []
    for name, samples in results.items():
        peer = ["", ""]
        if PEER in samples:
            peer = [f"{median(samples[PEER]):.0f}", spread(ratios(samples, PEER, "UniBPF"))]
        rows.append([name, f"{median(samples['UniBPF']):.0f}", *peer])
    skipped = (
        "" if any(row[2] for row in rows) else "\n\nClick was skipped: give --param click=PATH."
    )
    return table(["Configuration", "UniBPF, ns", f"{PEER}, ns", "Times as fast"], rows) + skipped
