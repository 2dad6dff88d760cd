"""Finds experiments, and reads their parameters."""

from __future__ import annotations

import inspect
import json
import os
import sys
import traceback
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from unibpf import files
from unibpf.errors import Error

_FOLDER = Path(__file__).parent.parent / "experiments"
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_KINDS = {bool: "true or false", int: "a whole number", float: "a number"}


@dataclass(frozen=True, repr=False)
class Experiment:
    name: str
    module: ModuleType

    @property
    def summary(self) -> str:
        return " ".join(inspect.cleandoc(self.module.__doc__ or "").split("\n\n")[0].split())

    @property
    def parameters(self) -> dict[str, Any]:
        """Each with its default."""
        rest = list(inspect.signature(self.module.measure).parameters.values())[1:]
        if bare := [each.name for each in rest if each.default is each.empty]:
            raise Error(f"the parameter {bare[0]} of {self.name} needs a default")
        return {each.name: each.default for each in rest}

    def seconds(self, *, quick: bool) -> float:
        """About how long it takes."""
        return float(getattr(self.module, "SECONDS", (10, 60))[not quick])

    def chosen(self, given: Mapping[str, object]) -> dict[str, Any]:
        """Its parameters, as set by `NAME` or, for it alone, by `EXPERIMENT.NAME`."""
        return {
            name: _typed(name, given.get(f"{self.name}.{name}", given.get(name, default)), default)
            for name, default in self.parameters.items()
        }

    def explain(self, error: Exception) -> str:
        """A mistake in the experiment comes with its line."""
        if isinstance(error, Error):
            return str(error)
        frames = traceback.extract_tb(error.__traceback__)
        own = [f" ({f.filename}:{f.lineno})" for f in frames if f.filename == self.module.__file__]
        return f"{type(error).__name__}: {error}{''.join(own[-1:])}"

    def __repr__(self) -> str:
        return f"<Experiment {self.name}: {self.summary}>"


def _typed(name: str, value: object, default: object) -> Any:
    kind: type[Any] = type(default)
    if value is None or value is default:
        return value
    try:
        if kind is bool:
            return _TRUTHS[str(value).lower()]
        typed = (kind if kind in _KINDS else str)(str(value))
        json.dumps(typed, allow_nan=False)  # as the results will
        return typed
    except (KeyError, ValueError):
        raise Error(f"the parameter {name} takes {_KINDS[kind]}, not {value!r}") from None


def names() -> list[str]:
    paths = sorted(_FOLDER.glob("*.py"))
    return [path.stem for path in paths if b"\ndef measure(" in path.read_bytes()]


def _from_file(path: Path) -> Experiment:
    text = files.read(path, 1 << 20)
    experiment = Experiment(path.stem, ModuleType(f"{__name__}.{path.stem}"))
    module = sys.modules[experiment.module.__name__] = experiment.module
    module.__file__ = str(path.absolute())
    try:
        exec(compile(text, module.__file__, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        raise Error(f"cannot load {path}: {experiment.explain(error)}") from error
    if not callable(getattr(module, "measure", None)):
        raise Error(f"{path} is no experiment: it defines no measure(run)")
    if experiment.name in ("all", *names()):
        raise Error(f"{path} has the name of a built-in experiment; rename it")
    return experiment


def _find(name: str) -> Experiment:
    if name.endswith(".py"):
        return _from_file(Path(name))
    if name not in names():
        raise Error(
            f"there is no experiment {name}; give all, a file's path that ends in .py, "
            f"or any of: {', '.join(names())}"
        )
    return Experiment(name, import_module(f"unibpf.experiments.{name}"))


def select(wanted: Iterable[files.PathLike]) -> list[Experiment]:
    spelled = [n for each in wanted for n in (names() if each == "all" else [os.fspath(each)])]
    found: dict[str, Experiment] = {}
    for experiment in map(_find, dict.fromkeys(spelled)):
        if found.setdefault(experiment.name, experiment) is not experiment:
            raise Error(f"two experiments are called {experiment.name}")
    return list(found.values())


def available() -> list[Experiment]:
    """The built-in experiments."""
    return select(["all"])
