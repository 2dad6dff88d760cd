"""Takes guests back to where they were before a rollout."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from unibpf.errors import Error
from unibpf.fleet.members import Member, each_of
from unibpf.fleet.outcome import Outcome
from unibpf.fleet.record import Record, Undo
from unibpf.guests import names
from unibpf.guests.extension import Extension
from unibpf.state.parts import parts_of
from unibpf.state.snapshot import Snapshot
from unibpf.toolchain.bundle import Bundle


def prepare(member: Member, old: Extension | None, new: Bundle, earlier: Undo | None) -> Undo:
    """If an unfinished rollout has been here, the way back still leads to what came before that."""
    if earlier and earlier.boot != member.boot:
        earlier = None
    versions = [*(earlier.versions if earlier else ()), names.version_of(new)]
    if not old or (earlier and not earlier.bundle):
        return Undo(member.name, member.boot, None, None, "", [], None, versions)
    undo = earlier or Undo(
        member.name, member.boot, old.id, old.bundle, old.engine, old.attached, None, []
    )
    assert undo.bundle
    now, then = ({n: p.shape for n, p in parts_of(each).items()} for each in (old.bundle, new))
    lost = [n for n, p in parts_of(undo.bundle).items() if now.get(n) == p.shape != then.get(n)]
    parts = {**(undo.state.parts if undo.state else {}), **Snapshot.take(old, lost).parts}
    return undo._replace(state=Snapshot(undo.bundle.name, parts), versions=versions)


def _apply(member: Member, undo: Undo) -> Outcome:
    if member.boot != undo.boot:
        return Outcome(member.name, "restarted", None)
    console = member.guest._console
    loaded = {
        each: names.running(console, each.id).version for each in names.extensions(member.guest)
    }
    if not (undo.bundle and undo.state):
        ours = [each for each, version in loaded.items() if version in undo.versions]
        for each in ours:
            each.unload()
        return Outcome(member.name, "rolled back" if ours else "unchanged", None)
    before = names.version_of(undo.bundle)
    extension = next((each for each in loaded if each.id == undo.extension), None)
    if not extension or loaded[extension] not in (before, *undo.versions):
        problem = "someone else has changed it since, so it is left as it is"
        return Outcome(member.name, "unchanged", loaded[extension] if extension else None, problem)
    changed = (loaded[extension], extension.engine) != (before, undo.engine)
    if changed:
        undo.state.revive(extension, undo.bundle, undo.engine)
    if (attached := extension.attached) != undo.attached:  # a fault detaches a probe
        if attached:
            extension.detach()
        if undo.attached:
            extension.attach(*undo.attached)
        changed = True
    return Outcome(member.name, "rolled back" if changed else "unchanged", before)


def roll_back(
    members: list[Member],
    record: Record,
    parallel: int,
    say: Callable[[str], object],
    seen: Mapping[str, str | None],
) -> dict[str, Outcome]:
    """The outcome for each guest that had been touched. `seen` is what each is known to run."""
    facts, undos = record.read(), record.undos()
    facts.wanted, facts.unfinished = facts.earlier, True
    record.write(facts)

    def settle(member: Member) -> Outcome:
        member.disconnect()  # the way to it may be what has failed
        outcome = _apply(member, undos[member.name])
        record.forget(member.name)
        say(f"{member.name}: {outcome.state}")
        return outcome

    outcomes = {}
    for name, result in each_of((m for m in members if m.name in undos), settle, parallel).items():
        if isinstance(result, Error):
            undo = undos[name]
            either = [names.version_of(undo.bundle) if undo.bundle else "nothing", *undo.versions]
            runs = seen.get(name) or " or ".join(dict.fromkeys(either))
            problem = f"it runs {runs}, and cannot be rolled back: {result}"
            result = Outcome(name, "unsettled", seen.get(name), problem)
        outcomes[name] = result
    for name in sorted(undos.keys() - outcomes.keys()):
        problem = "the rollout reached it, but it is not in the fleet now; put it back to undo that"
        outcomes[name] = Outcome(name, "left out", None, problem)
    facts.unfinished = any(each.state == "unsettled" for each in outcomes.values())
    record.write(facts)
    return outcomes
