"""Long runs of the fuzzers. Each keeps its corpus, and any input that failed, in its own folder."""

import argparse
import sys
from pathlib import Path

from tests.fuzz import native_programs, runner

TARGETS = [*runner.TARGETS, "native"]

parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
parser.add_argument("targets", nargs="*", metavar="TARGET", help=", ".join(TARGETS))
parser.add_argument("--seconds", type=int, default=600, help="for each target")
parser.add_argument("--folder", type=Path, default=Path("build/fuzz"))
arguments = parser.parse_args()
for name in set(arguments.targets) - set(TARGETS):
    parser.error(f"there is no target {name}")

failed = False
for name in arguments.targets or TARGETS:
    folder = arguments.folder / name
    folder.mkdir(parents=True, exist_ok=True)
    if name == "native":
        print(native_programs.compare_for(arguments.seconds, folder), flush=True)
        continue
    outcome = runner.fuzz(name, folder, f"-max_total_time={arguments.seconds}")
    (folder / "log").write_text(outcome.log)
    failed |= not outcome.passed
    print(
        f"{name}: {outcome.executions} executions in {outcome.seconds:.0f} s "
        f"({outcome.cpu_seconds:.0f} s of CPU), {outcome.coverage} edges, "
        + ("no finding" if outcome.passed else f"FAILED: see {folder}/log"),
        flush=True,
    )
sys.exit(failed)
