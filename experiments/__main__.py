import argparse
import inspect
import json
from importlib import import_module
from pathlib import Path

from experiments.harness import machine

NAMES = (
    "engines",
    "startup",
    "verification",
    "loading",
    "maps",
    "probes",
    "tracing",
    "pipelines",
    "live",
)

parser = argparse.ArgumentParser(prog="python -m experiments", description="Runs the benchmarks.")
parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of: {', '.join(NAMES)}")
parser.add_argument("--json", type=Path, metavar="FILE", help="also save every sample here")
parser.add_argument(
    "--param", action="append", default=[], metavar="NAME=VALUE", help="of measure()"
)
arguments = parser.parse_args()
parameters = dict(each.partition("=")[::2] for each in arguments.param)
for name in set(arguments.names) - set(NAMES):
    parser.error(f"there is no experiment {name}; there are: {', '.join(NAMES)}")

print(machine())
samples = {}
for name in arguments.names or NAMES:
    experiment = import_module(f"experiments.{name}")
    known = inspect.signature(experiment.measure).parameters
    for unknown in parameters.keys() - known:
        parser.error(f"{name} has no parameter {unknown}; it has: {', '.join(known) or 'none'}")
    print(f"\n## {name}: {experiment.__doc__}\n", flush=True)
    samples[name] = experiment.measure(**parameters)
    print(experiment.report(samples[name]), flush=True)
if arguments.json:
    arguments.json.write_text(json.dumps({"version": 1, "machine": machine(), "samples": samples}))
