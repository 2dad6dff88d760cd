"""Runs experiments into a folder, and reports from one."""

import tempfile
from pathlib import Path

from unibpf.runner import catalogue
from unibpf.runner.exhibits import Bars, Lines, Table
from unibpf.runner.measuring import Run
from unibpf.runner.results import Results


def run(*names: str, out: str, quick: bool, parameters: dict[str, str]) -> None:
    Path(out).mkdir(parents=True, exist_ok=True)
    for name in names:
        experiment = catalogue.find(name)
        results = Results(name, experiment.summary, {"quick": quick, "seed": 1}, {}, "")
        known = experiment.parameters
        given = {k: v if known[k] is None else type(known[k])(v) for k, v in parameters.items()}
        with tempfile.TemporaryDirectory() as folder:
            state = Run(results, Path(folder), lambda: None, lambda share, case: None)
            with state.optional(name):
                experiment.module.measure(state, **given)
        results.save(Path(out, f"{name}.json"))


def plot(folder: str) -> None:
    for path in sorted(Path(folder).glob("*.json")):
        results = Results.load(path)
        print(results.skipped)
        for each in catalogue.find(results.experiment).module.report(results):
            if isinstance(each, Table):
                print(each.title, *map(" | ".join, (each.heading, *each.rows)), sep="\n")
            elif not isinstance(each, Bars | Lines):
                print(each)
