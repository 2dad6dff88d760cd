"""One experiment's raw samples, and their file."""

from __future__ import annotations

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, get_args, get_origin, get_type_hints

from unibpf import files
from unibpf.errors import Error

FORMAT, VERSION = "unibpf results", 1

Samples = dict[str, list[float]]
"""For each contender, one figure from each round."""
Grid = dict[str, Samples]
"""For each case, its samples."""


@dataclass(repr=False)
class Results:
    """`results[metric][case][contender]` is a list of samples."""

    experiment: str
    summary: str
    settings: dict[str, Any]
    machine: dict[str, Any]
    started: str
    seconds: float = 0
    complete: bool = False
    failure: str | None = None
    finished: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    facts: dict[str, dict[str, Any]] = field(default_factory=dict)
    samples: dict[str, Grid] = field(default_factory=dict)

    def __getitem__(self, metric: str) -> Grid:
        """It is empty if nothing was measured."""
        return self.samples.get(metric, {})

    def __repr__(self) -> str:
        state = "complete" if self.complete else "unfinished"
        return f"<Results of {self.experiment}, {state}: {list(self.samples)}>"

    @property
    def settled(self) -> bool:
        """Another run would have nothing to add."""
        return self.complete and not self.skipped

    def conditions(self) -> dict[str, Any]:
        """All that must be the same for more samples to join these, as JSON would hold it."""
        settings = dict(self.settings)
        parameters = {f"--param {k}": v for k, v in dict(settings.pop("parameters", ())).items()}
        whole = {"experiment": self.experiment, **parameters, **settings, **self.machine}
        return dict(json.loads(json.dumps(whole)))

    def save(self, path: Path) -> None:
        whole = {"format": FORMAT, "version": VERSION, **asdict(self)}
        files.write(path, json.dumps(whole, indent=1, allow_nan=False).encode())

    @classmethod
    def load(cls, path: files.PathLike) -> Results:
        try:
            whole = json.loads(files.read(path, 256 << 20))
        except (ValueError, RecursionError):
            raise Error(f"{path} is cut off, or is not JSON") from None
        if not isinstance(whole, dict) or whole.pop("format", None) != FORMAT:
            raise Error(f"{path} does not hold an experiment's results")
        if (version := whole.pop("version", None)) != VERSION:
            raise Error(f"{path} has results of version {version}; this UniBPF reads {VERSION}")
        kinds = get_type_hints(cls)
        if whole.keys() != kinds.keys() or not all(_is(whole[k], kinds[k]) for k in kinds):
            raise Error(f"{path} is damaged: its fields are not those of version {VERSION}")
        return cls(**whole)


def is_foreign(path: Path) -> bool:
    """Whether it is some other file, as opposed to results that may be damaged."""
    if not path.is_file():
        return True
    try:
        with path.open("rb") as file:
            start = file.read(1 << 20).replace(b"\0", b"")  # as in UTF-16
    except OSError:
        return False  # loading it names the cause
    mark = json.dumps(FORMAT).encode()
    return mark not in start and not (b'{\n "format": ' + mark).startswith(start)


def _is(value: Any, kind: Any) -> bool:
    if get_origin(kind) in (list, dict):
        items = value.values() if isinstance(value, dict) else value
        return isinstance(value, get_origin(kind)) and all(
            _is(v, get_args(kind)[-1]) for v in items
        )
    if kind is float:
        return type(value) in (int, float) and abs(value) < 1e300
    return kind is Any or isinstance(value, kind)


def make_folder(path: Path) -> None:
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {path}: {error.strerror}") from None
