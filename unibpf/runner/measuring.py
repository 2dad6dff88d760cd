"""What an experiment's `measure` is given."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from copy import deepcopy
from math import isfinite
from numbers import Real
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from unibpf.errors import Error
from unibpf.guests.machine import default_architecture
from unibpf.runner.results import Results, Samples
from unibpf.tools import QEMU, Tool

T = TypeVar("T")
Contender = Callable[[], float | Mapping[str, float]]
QUICK_ROUNDS = 3


class Skip(Error):
    """A peer, an image or a privilege is missing. The message says which, and how to get it."""


class Run:
    """Takes the samples. `folder` is for what the experiment builds, and is removed afterwards."""

    def __init__(
        self,
        results: Results,
        folder: Path,
        save: Callable[[], None],
        show: Callable[[float, str], None],
    ) -> None:
        self.quick: bool = results.settings["quick"]
        self.seed: int = results.settings["seed"]
        self.folder = folder
        self._results, self._save, self._show = results, save, show
        self._case, self._turn = "", ""  # a turn is a case's entry in `finished`
        self._cases, self._done = Counter[str](), 0
        self._skipped_in_turn, self._lacking = False, set[str]()
        self._writers: dict[tuple[str, ...], str] = {}
        self._saved = deepcopy((results.samples, results.facts))

    def pick(self, full: T, *, quick: T) -> T:
        return quick if self.quick else full

    def cases(self, cases: Iterable[T]) -> Iterator[T]:
        """Those that are still to do. Each is saved, under its text, at the end of its turn."""
        listed = [(str(case), case) for case in cases]
        names = Counter(name for name, _ in listed)
        for name in (name for name in names if names[name] > 1):
            raise Error(f"two cases of one loop are called {name}")
        self._cases += names
        return self._unfinished([(name, self._cases[name], case) for name, case in listed])

    def _unfinished(self, listed: list[tuple[str, int, T]]) -> Iterator[T]:
        if self._turn:
            raise Error("loops over run.cases cannot be nested; use one, with itertools.product")
        for name, count, case in listed:
            # A case that was measured without a peer is another once the peer is there.
            parts = [f"loop {count}"] * (count > 1) + [f"no {w}" for w in sorted(self._lacking)]
            turn = "\n".join([name or "\n", *parts])
            if turn not in self._results.finished:
                self._case, self._turn, self._skipped_in_turn = name, turn, False
                self._advance(0)
                try:
                    yield case
                finally:
                    self._case = self._turn = ""
                if not self._skipped_in_turn:
                    self._results.finished.append(turn)
                self._save()
                self._saved = deepcopy((self._results.samples, self._results.facts))
            self._done += 1

    def _check_new(self, *place: str) -> None:
        """A case that comes again in a later loop must not replace what it has recorded."""
        writer = self._writers.setdefault(place, self._turn)
        if writer != self._turn and self._cases[self._case] > 1:
            if writer in self._results.finished:  # or the next run would not notice
                self._results.finished.remove(writer)
            raise Error(f"two loops record {', '.join(place[1:])} for the case {place[0]}")

    def abandon_case(self) -> None:
        """Forgets what was recorded since the last case ended, since it may be wrong."""
        self._results.samples, self._results.facts = self._saved

    def compare(
        self, metric: str, contenders: Mapping[str, Contender], rounds: int, *, case: object = None
    ) -> Samples:
        """Warms up, and then runs every contender once a round, in a new order each time.

        A contender returns its figure for `metric`, or figures for several metrics by name.
        """
        if rounds < 1:
            raise Error(f"it takes at least one round, not {rounds}")
        rounds = min(rounds, QUICK_ROUNDS) if self.quick else rounds
        chance, taken = Random(f"{self.seed} {self._case}"), dict[str, Samples]()
        for number in range(rounds + 1):
            for turn, name in enumerate(chance.sample(list(contenders), len(contenders))):
                self._advance((number + turn / len(contenders)) / (rounds + 1))
                figure = contenders[name]()
                figures = figure if isinstance(figure, Mapping) else {metric: figure}
                for each in figures if number else ():
                    taken.setdefault(each, {}).setdefault(name, []).append(figures[each])
        for each, samples in taken.items():
            for name in filter(samples.__contains__, contenders):
                self.record(each, name, samples[name], case=case)
        return taken.get(metric, {})

    def record(
        self, metric: str, contender: str, samples: Iterable[float], *, case: object = None
    ) -> None:
        """Keeps samples that were taken in another way."""
        figures = list(samples)
        for each in figures:
            if not (isinstance(each, Real) and isfinite(each)):
                raise Error(f"{contender} gave {each!r:.60} for {metric}, which is not a number")
        self._check_new(self._named(case), metric, str(contender))
        grid = self._results.samples.setdefault(metric, {})
        grid.setdefault(self._named(case), {})[str(contender)] = list(map(float, figures))

    def note(self, name: str, value: Any, *, case: object = None) -> None:
        """Keeps anything that JSON can hold, as `results.facts[case][name]`."""
        stored = json.loads(json.dumps(value, allow_nan=False))
        self._check_new(self._named(case), name)
        self._results.facts.setdefault(self._named(case), {})[name] = stored

    def skip(self, what: str, why: str) -> None:
        self._results.skipped[what] = why
        if self._turn:
            self._skipped_in_turn = True
        else:
            self._lacking.add(what)

    @contextmanager
    def optional(self, what: str) -> Iterator[None]:
        """A `Skip` ends only this block."""
        try:
            yield
        except Skip as skip:
            self.skip(what, str(skip))

    def need(self, tool: Tool) -> str:
        """Its path. Raises `Skip` if it is missing."""
        try:
            return tool.require()
        except Error as error:
            raise Skip(str(error)) from None

    def need_qemu(self) -> None:
        self.need(QEMU[default_architecture()])

    def _named(self, case: object) -> str:
        return self._case if case is None else str(case)

    def _advance(self, share_of_case: float) -> None:
        self._show(
            (self._done + share_of_case) / max(self._cases.total(), self._done + 1), self._case
        )
