"""One rollout: look at every guest, build for each spec, then the canaries, then the rest."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from unibpf.errors import Error, MissingKey
from unibpf.fleet import undo
from unibpf.fleet.members import Member, each_of
from unibpf.fleet.outcome import Outcome, RolloutFailed
from unibpf.fleet.record import Record
from unibpf.guests import names
from unibpf.guests.connection import check_engine
from unibpf.guests.element import BPFElement
from unibpf.guests.extension import Extension
from unibpf.guests.guest import Guest
from unibpf.guests.replace import Migrate
from unibpf.progress import Progress
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.spec import Spec

Check = Callable[[str, Guest], object]
_LOOK_EVERY = 0.2


@dataclass(frozen=True)
class Plan:
    replace: str | None
    attach: Sequence[str]
    engine: str
    migrate: Migrate | None
    canaries: int
    watch: float
    check: Check | None

    def __post_init__(self) -> None:
        check_engine(self.engine)
        if isinstance(self.attach, str):
            raise Error(f"attach is a list of functions or hooks; for one, write [{self.attach!r}]")
        if not (isinstance(self.canaries, int) and self.canaries >= 0):
            raise Error(f"canaries must be 0 or more, not {self.canaries!r}")
        if not (isinstance(self.watch, int | float) and 0 <= self.watch < 1e6):
            raise Error(f"watch must be 0 or more seconds, not {self.watch!r}")
        if not all(each is None or callable(each) for each in (self.check, self.migrate)):
            raise Error("check and migrate are functions")


class Rollout:
    def __init__(
        self,
        members: list[Member],
        record: Record,
        plan: Plan,
        parallel: int,
        say: Callable[[str], object],
    ) -> None:
        self._members, self._record, self._plan = members, record, plan
        self._parallel, self._say = parallel, say
        self._facts = record.read()
        self._undos = record.undos() if self._facts.unfinished else {}
        self._specs: dict[str, Spec] = {}
        self._bundles: dict[str, Bundle] = {}
        self._extensions: dict[str, Extension | None] = {}
        self._seen: dict[str, str | None] = {}
        self._runs: dict[str, int] = {}  # of those that are changed, as they were before
        self._problems: dict[str, str] = {}

    def run(self, build: Callable[[Spec], Bundle]) -> list[Outcome]:
        self._require(self._reach)
        groups = defaultdict(list)
        for member in self._members:
            groups[self._specs[member.name]].append(member)
        for spec, group in groups.items():
            bundle = build(spec)
            self._bundles |= {member.name: bundle for member in group}
            count = f"{len(group)} guest{'s' * (len(group) > 1)}"
            self._say(f"{bundle.name} {names.version_of(bundle)} for {count} ({spec.architecture})")
        self._require(self._survey)

        target = self._plan.replace or bundle.name
        if self._facts.unfinished and self._facts.target != target:
            raise Error(f"finish the rollout to {self._facts.target} first, or roll it back")
        if self._facts.unfinished or any(map(self._needs_change, self._members)):
            self._begin(target)
            # On a second try, a guest that has the program has yet to pass its watch.
            due = [m for m in self._members if self._needs_change(m) or m.name in self._undos]
            first = [
                member
                for group in groups.values()
                for member in [each for each in group if each in due][: self._plan.canaries]
            ]
            for wave, label in ((first, "canary "), ([m for m in due if m not in first], "")):
                if wave and not self._wave(wave, label, due if not label else wave):
                    raise self._give_up()
        self._finish()
        return [
            Outcome(name, "updated" if name in self._runs else "unchanged", self._seen[name])
            for name in (member.name for member in self._members)
        ]

    def _on_each(self, members: list[Member], work: Callable[[Member], object]) -> bool:
        """After one failure, no more work begins."""

        def attempt(member: Member) -> None:
            try:
                if not self._problems:
                    work(member)
            except Error as error:
                self._problems[member.name] = str(error)

        each_of(members, attempt, self._parallel)
        return not self._problems

    def _require(self, work: Callable[[Member], object]) -> None:
        """Tries all, so that one run names every guest that is in the way."""
        with Progress("Asking the guests"):
            results = each_of(self._members, work, self._parallel)
        for name, result in results.items():
            if isinstance(result, Error):
                self._problems[name] = str(result)
        if self._problems:
            raise RolloutFailed(
                "the rollout did not start, and changed nothing", self._outcomes({})
            )

    def _reach(self, member: Member) -> None:
        self._specs[member.name] = member.guest.spec

    def _survey(self, member: Member) -> None:
        """A rollout that changes the program's name finds the new name on its second try."""
        own, replace, found = self._bundles[member.name].name, self._plan.replace, None
        try:
            found = names.find(member.guest, replace or own)
        except MissingKey:
            others = [e for e in names.extensions(member.guest) if names.name_of(e) == own]
            if replace and not others:
                raise
            found = names.find(member.guest, own) if replace else None
        self._extensions[member.name] = found
        self._seen[member.name] = names.running(found._console, found.id).version if found else None

    def _needs_change(self, member: Member) -> bool:
        extension = self._extensions[member.name]
        return not extension or self._differs(member, extension) or self._is_loose(extension)

    def _differs(self, member: Member, extension: Extension) -> bool:
        wanted = names.version_of(self._bundles[member.name]), self._plan.engine
        return (self._seen[member.name], extension.engine) != wanted

    def _is_loose(self, extension: Extension) -> bool:
        return bool(self._plan.attach and not extension.attached)

    def _begin(self, target: str) -> None:
        if not self._facts.unfinished:
            self._record.forget()
            self._facts.earlier = dict(self._facts.wanted)
        self._facts.target, self._facts.unfinished = target, True
        self._record.write(self._facts)

    def _wave(self, wave: list[Member], label: str, watched: list[Member]) -> bool:
        if not self._on_each(wave, lambda member: self._change(member, label)):
            return False
        end = time.monotonic() + self._plan.watch
        with Progress(f"Watching for faults, for {self._plan.watch:g} s"):
            while (left := end - time.monotonic()) > 0 and self._on_each(watched, self._look):
                time.sleep(min(left, _LOOK_EVERY))
        return self._on_each(wave, self._check) and self._on_each(watched, self._look)

    def _change(self, member: Member, label: str) -> None:
        name, plan = member.name, self._plan
        bundle, extension, before = self._bundles[name], self._extensions[name], self._seen[name]
        runs = extension.status.runs if extension else 0
        if self._needs_change(member):
            self._record.keep(undo.prepare(member, extension, bundle, self._undos.get(name)))
        if not extension or self._differs(member, extension):
            self._seen[name] = None  # until the guest has answered
            if extension:
                extension.replace(bundle, migrate=plan.migrate, engine=plan.engine)
            else:
                extension = member.guest.load(bundle, engine=plan.engine)
        self._extensions[name], self._seen[name] = extension, names.version_of(bundle)
        self._runs[name] = runs
        self._look(member)
        if self._is_loose(extension):
            extension.attach(*plan.attach)
        self._say(f"{label}{name}: {before or 'nothing'} -> {self._seen[name]}")

    def _look(self, member: Member) -> None:
        extension = self._extensions[member.name]
        assert extension
        running = names.running(extension._console, extension.id)
        if running.version != self._seen[member.name]:
            self._seen[member.name] = running.version
            raise Error(f"someone else has replaced it by {running.version}")
        if running.faults:
            raise Error(f"the new program faulted: {extension.status.last_fault}")

    def _check(self, member: Member) -> None:
        try:
            if self._plan.check and self._plan.check(member.name, member.guest) is False:
                raise Error("it returned False")
        except Exception as error:
            cause = str(error) if isinstance(error, Error) else f"{type(error).__name__}: {error}"
            raise Error(f"the health check failed: {cause}") from None
        self._look(member)
        extension = self._extensions[member.name]
        assert extension
        runs = extension.status.runs - self._runs[member.name]
        self._say(f"{member.name}: healthy after {runs} run{'s' * (runs != 1)}")

    def _give_up(self) -> RolloutFailed:
        self._say(f"{', '.join(self._problems)} failed; rolling back")
        undone = undo.roll_back(self._members, self._record, self._parallel, self._say, self._seen)
        summary = "the rollout failed, and was rolled back"
        if any(each.state in ("unsettled", "left out") for each in undone.values()):
            summary += " where possible; roll back again to settle the rest"
        return RolloutFailed(summary, self._outcomes(undone))

    def _outcomes(self, undone: dict[str, Outcome]) -> list[Outcome]:
        outcomes = []
        for name in dict.fromkeys([*(member.name for member in self._members), *undone]):
            each = undone.get(name) or Outcome(name, "unchanged", self._seen.get(name))
            problems = filter(None, (self._problems.get(name), each.problem))
            outcomes.append(each._replace(problem="; ".join(problems) or None))
        return outcomes

    def _finish(self) -> None:
        wanted = defaultdict(set)
        for name, extension in self._extensions.items():
            bundle = self._bundles[name]
            place = extension.element_name if isinstance(extension, BPFElement) else bundle.name
            wanted[place].add(names.version_of(bundle))
        self._facts.wanted.pop(self._plan.replace or "", None)
        self._facts.wanted |= {place: sorted(versions) for place, versions in wanted.items()}
        self._facts.boots = {member.name: member.boot for member in self._members}
        self._facts.unfinished = False
        self._record.write(self._facts)
