"""Runs experiments into a folder, and takes up what an earlier run left there."""

import tempfile
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from time import monotonic

from unibpf.errors import Error
from unibpf.files import PathLike
from unibpf.locks import locked
from unibpf.runner import catalogue, machine
from unibpf.runner.catalogue import Experiment
from unibpf.runner.measuring import Run
from unibpf.runner.progress import Progress
from unibpf.runner.results import Results, make_folder


class Failed(Error):
    """Some experiments have failed. The others were run, and all that was finished is saved."""


def run(
    *names: PathLike,
    out: PathLike = "results",
    quick: bool = False,
    parameters: Mapping[str, object] | None = None,
    cpus: str | Iterable[int] | None = None,
    seed: int = 1,
    overwrite: bool = False,
) -> dict[str, Results]:
    """Measures into `out/NAME.json`. A name is a built-in experiment's, `all`, or a file's path.

    Results that are there are kept, or resumed if they are unfinished or something was skipped. It
    is an error if they were measured in another way, unless `overwrite` is set.
    """
    experiments, given = catalogue.select(names), parameters or {}
    _check_parameters(experiments, given)
    chosen = {each.name: each.chosen(given) for each in experiments}
    make_folder(Path(out))
    with machine.pinned(cpus) as used, locked(Path(out), f"another run is writing to {out}"):
        here, now = machine.describe(), datetime.now(UTC).isoformat(timespec="seconds")
        paths = {each.name: Path(out, f"{each.name}.json") for each in experiments}
        results = {}
        for each in experiments:
            settings = {"quick": quick, "seed": seed, "cpus": used, "parameters": chosen[each.name]}
            settings["source"] = machine.digest(each.module.__file__)
            new, path = Results(each.name, each.summary, settings, here, now), paths[each.name]
            results[each.name] = _earlier(path, new) if path.exists() and not overwrite else new

        due = [each for each in experiments if not results[each.name].settled]
        with closing(Progress({each.name: each.seconds(quick=quick) for each in due})) as progress:
            for name in filter(lambda name: results[name].settled, results):
                progress.say(f"{name}: already in {paths[name]}; --overwrite measures it again")
            errors = [
                _measure(each, results[each.name], paths[each.name], progress, overwrite)
                for each in due
            ]

    if failed := [each.name for each, error in zip(due, errors, strict=True) if error]:
        reasons = (f"{name} has failed: {results[name].failure}" for name in failed)
        raise Failed("\n".join(reasons)) from next(filter(None, errors))
    return results


def _check_parameters(experiments: list[Experiment], given: Mapping[str, object]) -> None:
    if not experiments:
        raise Error(f"name an experiment: all, or any of: {', '.join(catalogue.names())}")
    known = [(each.name, name) for each in experiments for name in each.parameters]
    for name in given:
        if not any(name in (short, f"{owner}.{short}") for owner, short in known):
            listed = ", ".join(map(".".join, known)) or "none"
            raise Error(f"there is no parameter {name}; there are: {listed}")


def _earlier(path: Path, new: Results) -> Results:
    """One file never mixes samples that were taken in different ways."""
    old = Results.load(path)
    if not (old.samples or old.facts):
        return new
    then, now = old.conditions(), new.conditions()
    for name in now | then:
        if then.get(name) != now.get(name):
            raise Error(
                f"{path} was measured with {name} = {then.get(name)}, and this run has "
                f"{now.get(name)}; choose another --out, or give --overwrite"
            )
    return old


def _measure(
    experiment: Experiment, results: Results, path: Path, progress: Progress, overwrite: bool
) -> Exception | None:
    name, start, problem = experiment.name, monotonic() - results.seconds, None
    keep_old = overwrite and path.exists()

    def save() -> None:
        nonlocal keep_old
        results.seconds = round(monotonic() - start, 1)
        if results.samples or (results.facts and (results.finished or results.settled)):
            keep_old = False
        if not keep_old:
            results.save(path)

    progress.begin(name, "resuming" if results.finished else "measuring")
    results.complete, results.failure, results.skipped = False, None, {}
    with tempfile.TemporaryDirectory(prefix="unibpf-") as folder:
        run = Run(results, Path(folder), save, partial(progress.show, name))
        try:
            with run.optional(name):
                experiment.module.measure(run, **results.settings["parameters"])
            results.complete = True
        except Exception as error:
            run.abandon_case()
            results.failure, problem = experiment.explain(error), error
            progress.say(f"{name}: failed: {results.failure}")
    save()
    progress.show(name, 1, "")
    if keep_old:
        progress.say(f"{name}: nothing new was finished, so {path} is as it was")
    for what, why in results.skipped.items():
        progress.say(f"{name}: skipped{'' if what == name else f' {what}'}: {why}")
    return problem
