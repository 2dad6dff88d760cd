"""Finds experiments, and reads their parameters."""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from unibpf.errors import Error

_FOLDER = Path(__file__).parent.parent / "experiments"


@dataclass(frozen=True)
class Experiment:
    name: str
    module: ModuleType

    @property
    def summary(self) -> str:
        return " ".join(inspect.cleandoc(self.module.__doc__ or "").split("\n\n")[0].split())

    @property
    def parameters(self) -> dict[str, Any]:
        """Each with its default."""
        _, *rest = inspect.signature(self.module.measure).parameters.values()
        return {each.name: each.default for each in rest}


def names() -> list[str]:
    paths = sorted(_FOLDER.glob("*.py"))
    return [path.stem for path in paths if b"\ndef measure(" in path.read_bytes()]


def find(name: str) -> Experiment:
    if name not in names():
        raise Error(f"there is no experiment {name}; there are: {', '.join(names())}")
    return Experiment(name, import_module(f"unibpf.experiments.{name}"))


def available() -> list[Experiment]:
    return [find(name) for name in names()]
