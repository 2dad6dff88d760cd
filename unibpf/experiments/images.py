"""Specialised images beside the full one: their size, and the time until they do their work."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from elftools.elf.elffile import ELFFile

import unibpf
from unibpf import images
from unibpf.experiments import PROGRAMS, Bars, Exhibit, Results, Run, Table, resident_mb
from unibpf.guests.machine import Machine
from unibpf.runner.gauges import cpu_percent
from unibpf.tools import QEMU

WORKLOADS: dict[str, dict[str, Any]] = {
    "hash": {"program": PROGRAMS / "hash.c"},
    "firewall": {"pipeline": PROGRAMS / "net/chain/firewall.click"},
    "router": {"pipeline": PROGRAMS / "net/router.click"},
    "httpd": {"app": "httpd"},
}
SECONDS = 15, 40
FILE, LOADED = "File, KiB", "Code and data in it, KiB"
READY, MEMORY = "Time until it works, ms", "QEMU's resident memory, MB"
IDLE = "CPU of an idle VM, % of a core"


def _loaded_kib(image: Path) -> float:
    with image.open("rb") as file:
        segments = ELFFile(file).iter_segments("PT_LOAD")
        return float(sum(each["p_filesz"] for each in segments)) / 1024


def _start(image: Path | None, program: Path | None = None, **options: Any) -> dict[str, float]:
    """The full image must be sent its bundles, which the host has in its cache."""
    start = perf_counter()
    with unibpf.boot(image, **options) as guest:
        if program:
            guest.load(program)
        ms = (perf_counter() - start) * 1e3
        return {READY: ms, MEMORY: resident_mb(guest.pid)}


def _idle_percent(run: Run) -> float:
    """On the board that an orchestrator gives it."""
    machine, pid = Machine(), run.folder / "pid"
    board = "q35" if machine.architecture == "x86_64" else "virt,gic-version=max"
    command = [run.need(QEMU[machine.architecture]), "-machine", board, "-cpu", "max"]
    command += ["-accel", machine.accelerator, "-nodefaults", "-display", "none"]
    command += ["-serial", "stdio", "-pidfile", str(pid), "-kernel", str(machine.path)]
    with unibpf.connect(command):
        return cpu_percent(int(pid.read_text()), run.pick(10, quick=1))


def measure(run: Run, rounds: int = 15) -> None:
    run.need_qemu()
    full = Machine()
    for case in run.cases(WORKLOADS):
        workload, image = WORKLOADS[case], run.folder / case
        options = {name: value for name, value in workload.items() if name != "program"}
        images.build(image, *filter(None, [workload.get("program")]), **options)
        run.note("accelerator", full.accelerator)
        for name, path in (("specialised", image), ("full", full.path)):
            run.record(FILE, name, [path.stat().st_size / 1024])
            run.record(LOADED, name, [_loaded_kib(path)])
        contenders = {
            "specialised": partial(_start, image, app=workload.get("app")),
            "full": partial(_start, None, **workload),
        }
        run.compare(READY, contenders, rounds=rounds)
    for _ in run.cases(["console on a UART"]):
        run.record(IDLE, "full", [_idle_percent(run)])


def report(results: Results) -> Iterator[Exhibit]:
    if any(facts.get("accelerator") == "tcg" for facts in results.facts.values()):
        yield "The guests were emulated."
    yield Bars("size", "Size of an image", LOADED, results[LOADED])
    yield Bars("start", "Start-up", READY, results[READY])
    for name, metric in {"file": FILE, "size": LOADED, "start": READY, "memory": MEMORY}.items():
        yield Table.of(name, metric, "Image", results[metric])
    yield Table.of("idle", IDLE, "Guest", results[IDLE])
