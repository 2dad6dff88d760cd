"""For `interfaces`: each feature at one size, through the API, the shell and commands."""

from __future__ import annotations

import io
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import closing, redirect_stdout
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import unibpf
from unibpf.cli.shell import Shell
from unibpf.experiments import PROGRAMS, rules, timed
from unibpf.net import pcap

Steps = dict[str, Callable[[], float]]
"""Each gives its seconds. They can run in any order, and again."""

UNIBPF = (sys.executable, "-m", "unibpf")
COPY = "FromDump($IN, STOP true) -> Counter -> ToDump($OUT)"
_SCALED = Path(__file__).with_name("bpf") / "scaled.c"


def command(words: Sequence[object], folder: Path, script: str = "") -> float:
    """Python keeps its bytecode, as it does for an installed wheel."""
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    environment.pop("PYTHONDONTWRITEBYTECODE", None)

    def execute() -> None:
        done = subprocess.run(
            list(map(str, words)), input=script, capture_output=True, text=True, env=environment
        )
        if done.returncode:
            raise unibpf.Error(f"{' '.join(done.args)} has failed:\n{done.stderr[-2000:]}")

    return timed(execute)


def uncached(step: Callable[[], float]) -> float:
    with patch.dict(os.environ, UNIBPF_NO_CACHE="1"):
        return step()


def expect(found: object, wanted: object) -> None:
    if found != wanted:
        raise unibpf.Error(f"a step gave {found!r:.60} in place of {wanted!r:.60}")


def capture(path: Path, count: int) -> Path:
    frames = rules.frames(1000, 10)
    with closing(pcap.Writer(path)) as writer:
        for first in range(0, count, len(frames)):
            writer.write(pcap.Packet(each, 10**9 + first) for each in frames[: count - first])
    return path


@dataclass
class Stage:
    """One size of one feature, in this process or in a VM."""

    size: int
    in_vm: bool
    folder: Path

    def start(self) -> unibpf.Guest:
        return unibpf.boot() if self.in_vm else unibpf.local()

    @cached_property
    def guest(self) -> unibpf.Guest:
        return self.start()

    def close(self) -> None:
        if "guest" in vars(self):
            self.guest.close()

    def file(self, suffix: str) -> Path:
        return self.folder / f"{self.size}{suffix}"

    def shell(self, *lines: str) -> float:
        shell = Shell(self.guest)
        with redirect_stdout(io.StringIO()):
            return timed(lambda: list(map(shell.execute, lines)))

    def cli(self, *words: object, script: str = "") -> float:
        """It starts a guest of its own."""
        place = "--memory=256" if self.in_vm else "--local"
        return command([*UNIBPF, *words, place], self.folder, script)


def _long_program(stage: Stage) -> Steps:
    file = stage.file(".S")
    file.write_text(f'#define SIZE {stage.size}\n#include "{PROGRAMS / "verification/adds.S"}"\n')
    extension = stage.guest.load(file)
    expect(extension.run().value, stage.size)

    def load(engine: str = "native") -> float:
        return timed(lambda: stage.guest.load(file, engine=engine).unload())

    return {
        "first load": partial(uncached, load),
        "cached load": load,
        "cached load on jit": partial(load, "jit"),
        "shell: prog dump xlated": partial(stage.shell, f"prog dump xlated {extension.id}"),
        "unibpf run": partial(stage.cli, "run", file),
    }


def _extensions(stage: Stage) -> Steps:
    file = PROGRAMS / "count_words.c"
    loaded = [stage.guest.load(file) for _ in range(stage.size)]

    def renew() -> None:
        for _ in range(stage.size):
            loaded.pop(0).unload()
            loaded.append(stage.guest.load(file))

    script = f'prog load "{file}"\n' * stage.size
    return {
        "unload and load each": partial(timed, renew),
        "shell: prog list, map list": partial(stage.shell, "prog list", "map list"),
        "shell: prog run, for each": lambda: stage.shell(*(f"prog run {e.id} a" for e in loaded)),
        "unibpf shell: prog load, for each": partial(stage.cli, "shell", script=script),
    }


def _filled(stage: Stage) -> tuple[unibpf.Extension, dict[tuple[int, ...], tuple[int, ...]]]:
    extension = stage.guest.load(_SCALED, cflags=[f"-DENTRIES={stage.size}"])
    entries: dict[tuple[int, ...], tuple[int, ...]] = {
        (n, 80, 6): (n, 60 * n) for n in range(stage.size)
    }
    extension.maps["flows"].update(entries)
    return extension, entries


def _map(stage: Stage) -> Steps:
    extension, entries = _filled(stage)
    flows = extension.maps["flows"]
    packed = flows.dump_bytes()

    def clear() -> float:
        seconds = timed(flows.clear)
        expect(len(flows), 0)
        flows.update_bytes(packed)
        return seconds

    return {
        "update": partial(timed, lambda: flows.update(entries)),
        "lookup": partial(timed, lambda: flows.lookup(entries)),
        "dump": partial(timed, lambda: expect(len(flows.dump()), stage.size)),
        "clear": clear,
        "shell: map dump": partial(stage.shell, "map dump flows"),
    }


def _snapshot(stage: Stage) -> Steps:
    (extension, _), file = _filled(stage), stage.file(".snapshot")

    def save() -> None:
        unibpf.Snapshot.take(extension).save(file)

    save()
    return {
        "take and save": partial(timed, save),
        "load and restore": partial(timed, lambda: unibpf.Snapshot.load(file).restore(extension)),
    }


def _events(stage: Stage) -> Steps:
    extension = stage.guest.load(_SCALED, cflags=["-DENTRIES=1"])

    def after_runs(step: Callable[[], float]) -> float:
        extension.run(repeat=stage.size)
        return step()

    def take() -> None:
        expect(len(stage.guest.events()), stage.size)

    return {
        "events": partial(after_runs, partial(timed, take)),
        "shell: events": partial(after_runs, partial(stage.shell, "events")),
        "unibpf run": partial(stage.cli, "run", _SCALED, "-DENTRIES=1", "--repeat", stage.size),
    }


def _run_many(stage: Stage) -> Steps:
    extension, frames = stage.guest.load(PROGRAMS / "hash.c"), rules.frames(1000, 10)
    packets = [frames[n % len(frames)] for n in range(stage.size)]
    return {
        "run_many": partial(timed, lambda: expect(extension.run_many(packets).packets, packets))
    }


def _rules(stage: Stage) -> Steps:
    file = stage.file(".click")
    file.write_text(f"Idle -> IPFilter({rules.rule_text(stage.size)}) -> Discard")

    def load() -> float:
        with stage.start() as guest:
            return timed(partial(guest.load_pipeline, file))

    return {
        "first load": partial(uncached, load),
        "cached load": load,
        "unibpf net run": partial(stage.cli, "net", "run", file),
    }


def _capture(stage: Stage) -> Steps:
    file, source, copy = stage.file(".click"), stage.file(".pcap"), stage.file(".copy.pcap")
    file.write_text(COPY)
    capture(source, stage.size)

    def run() -> float:
        with stage.start() as guest:
            seconds = timed(guest.load_pipeline(file, {"IN": source, "OUT": copy}).run)
        expect(copy.stat().st_size, source.stat().st_size)
        return seconds

    return {
        "pipeline.run": run,
        "unibpf net run": partial(stage.cli, "net", "run", file, f"IN={source}", f"OUT={copy}"),
    }


def _probes(stage: Stage) -> Steps:
    names = stage.guest.image.functions[: stage.size]
    probe = stage.guest.load(PROGRAMS / "probes/count.c")
    expect(len(names), stage.size)

    def trace() -> None:
        with unibpf.Trace(stage.guest, *names, latency=True, log=True) as running:
            running.groups()

    lines = f"prog attach {probe.id} {' '.join(names)}", "bpf_list", f"prog detach {probe.id}"
    return {
        "attach and detach": partial(timed, lambda: probe.attach(*names).detach()),
        "Trace": partial(timed, trace),
        "shell: attach, list, detach": partial(stage.shell, *lines),
        "unibpf trace": partial(stage.cli, "trace", *names, "--duration=0"),
    }


class Feature(NamedTuple):
    steps: Callable[[Stage], Steps]
    usual: int
    needs_vm: bool = False


FEATURES = {
    "instructions": Feature(_long_program, 2000),
    "extensions": Feature(_extensions, 50),
    "map entries": Feature(_map, 10_000),
    "snapshot entries": Feature(_snapshot, 10_000),
    "events": Feature(_events, 10_000),
    "packets at once": Feature(_run_many, 10_000),
    "rules": Feature(_rules, 1000),
    "captured packets": Feature(_capture, 20_000),
    "probes": Feature(_probes, 15, needs_vm=True),
}
