"""Prepares a target's folder, and runs libFuzzer in it."""

import os
import re
import resource
import subprocess
import sys
import time
from functools import cache
from pathlib import Path
from typing import NamedTuple

from tests.fuzz import runtime_targets
from tests.fuzz.runtime_targets import program_bundle, spec
from tests.support import WORDS, compile_object, sections_of
from unibpf.experiments import native

HOST_SEEDS = {
    "spec": lambda: [str(spec()).encode()],
    "click": lambda: [path.read_bytes() for path in sorted(Path("programs/net").rglob("*.click"))],
    "notes": lambda: [sections_of(program_bundle(WORDS))],
}
TARGETS = [*runtime_targets.TARGETS, *HOST_SEEDS]
_fuzzer = cache(lambda: native.build("fuzzer"))


class Outcome(NamedTuple):
    passed: bool
    executions: int
    coverage: int
    seconds: float
    cpu_seconds: float
    log: str


def prepare(name, folder):
    """Returns the command. What an earlier run has left in the folder is used too."""
    if name in HOST_SEEDS:
        seeds, program = HOST_SEEDS[name](), compile_object(WORDS, folder / "program.o")
        command = [sys.executable, "-m", "tests.fuzz.host_targets", name, program]
    else:
        script, seeds = runtime_targets.TARGETS[name]()
        (folder / "script").write_text(script)
        (folder / "shared").write_bytes(runtime_targets.shared_file())
        command = [_fuzzer()]
    (folder / "corpus").mkdir(exist_ok=True)
    for number, seed in enumerate(seeds):
        (folder / "corpus" / f"seed{number}").write_bytes(seed)
    return command


def execute(command, folder, *words, **environment):
    options = [f"-artifact_prefix={folder}/", "-timeout=120", "-print_final_stats=1"]
    environment = os.environ | {"FUZZ_FOLDER": str(folder)} | environment
    # The fuzzer counts the runtime's memory itself.
    environment["ASAN_OPTIONS"] = "detect_leaks=0:detect_stack_use_after_return=0"
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(
        [*command, *options, *words],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )
    after, log = resource.getrusage(resource.RUSAGE_CHILDREN), done.stdout.decode(errors="replace")
    counts = (re.findall(f"{label}: (\\d+)", log) for label in ("executed_units", " cov"))
    return Outcome(
        done.returncode == 0,
        *(int(found[-1]) if found else 0 for found in counts),
        time.monotonic() - start,
        after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime,
        log,
    )


def fuzz(name, folder, *options):
    return execute(prepare(name, folder), folder, *options, folder / "corpus")
