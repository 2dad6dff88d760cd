"""What runs where, how that differs from the record, and counters summed over the guests."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unibpf.columns import columns
from unibpf.errors import Error
from unibpf.fleet.members import Member, each_of
from unibpf.fleet.record import Facts
from unibpf.guests import names
from unibpf.guests.channels import Busy
from unibpf.guests.extension import Extension
from unibpf.guests.maps import Map
from unibpf.plain import decode, plain
from unibpf.progress import Progress
from unibpf.toolchain.ctype import Struct


class Loaded(NamedTuple):
    name: str
    """Of its element, or else of its program."""
    program: str
    version: str
    engine: str
    runs: int
    faults: int


@dataclass(frozen=True)
class GuestStatus:
    error: str | None = None
    """Why it could not be read. Nothing else is known of it then."""
    restarted: bool = False
    """Since the last rollout."""
    drift: list[str] = field(default_factory=list)
    """Each way in which it differs from what was rolled out."""
    extensions: list[Loaded] = field(default_factory=list)
    busy: bool = False
    """The `error` is only that another client, such as a rollout, has its console."""


class Counted(NamedTuple):
    extension: str
    name: str
    """Of the map or the global."""
    key: str
    field: str
    """Within a value that is a struct or an array."""


@dataclass(frozen=True)
class FleetStatus:
    guests: dict[str, GuestStatus]
    sums: dict[Counted, int]
    """Over the guests that could be read."""
    unfinished: str | None
    """The extension whose rollout or rollback is under way, or was interrupted."""

    @property
    def in_order(self) -> bool:
        return not (self.unfinished or any(g.error or g.drift for g in self.guests.values()))

    def prometheus(self) -> str:
        """In Prometheus's text format."""
        from unibpf.fleet.metrics import exposition

        return exposition(self)

    def __str__(self) -> str:
        rows = [("guest", "extension", "program", "version", "runs", "faults", "")]
        for name, guest in self.guests.items():
            notes = [*["restarted"] * guest.restarted, *(f"drifted: {d}" for d in guest.drift)]
            away = "busy" if guest.busy else "unreachable"
            note = f"{away}: {guest.error}" if guest.error else "; ".join(notes)
            cells = [(*e[:3], str(e.runs), str(e.faults)) for e in guest.extensions] or [("-",) * 5]
            rows += [(name, *each, "" if n else note) for n, each in enumerate(cells)]
        parts = [columns(rows)]
        if self.sums:
            sums = [(f"{c.extension}/{c.name}", *c[2:], str(n)) for c, n in self.sums.items()]
            parts.append(columns([("counter", "key", "field", "sum"), *sums]))
        if self.unfinished:
            parts.append(f"The rollout to {self.unfinished} is not finished.")
        return plain("\n\n".join(parts), lines=True)


def _label(key: Any) -> str:
    """Text if it is text, and different for different keys."""
    if isinstance(key, Struct):
        return ",".join(f"{name}={_label(each)}" for name, each in dict(key).items())
    if isinstance(key, tuple):
        return f"[{','.join(map(_label, key))}]"
    if not isinstance(key, bytes):
        return str(key)
    text = decode(key.rstrip(b"\0"))
    is_text = text.isprintable() and not text.startswith("0x") and "\\" not in text
    return text if is_text else f"0x{key.hex()}"


def _integers(value: Any, path: str = "") -> Iterator[tuple[str, int]]:
    if isinstance(value, int):
        yield path, value
    elif isinstance(value, Struct | tuple):
        for name, each in dict(value).items() if isinstance(value, Struct) else enumerate(value):
            yield from _integers(each, f"{path}.{name}".removeprefix("."))


def _counters(extension: Extension, name: str) -> dict[Any, Any] | None:
    if name in extension.globals:
        return {b"": extension.globals[name]}
    found = extension.maps.get(name)
    return found.dump() if isinstance(found, Map) else None


def _read(
    member: Member, facts: Facts, sums: Sequence[str]
) -> tuple[GuestStatus, Counter[Counted], set[str]]:
    loaded, counts, known = [], Counter[Counted](), set()
    for extension in names.extensions(member.guest):
        version, status = names.running(extension._console, extension.id).version, extension.status
        name, numbers = names.name_of(extension), (status.runs, status.faults)
        loaded.append(Loaded(name, extension.name, version, extension.engine, *numbers))
        for counter in dict.fromkeys(sums):
            if (entries := _counters(extension, counter)) is not None:
                known.add(counter)
                for key, value in entries.items():
                    for path, number in _integers(value):
                        counts[Counted(name, counter, _label(key), path)] += number
    drift = []
    for name, wanted in facts.wanted.items():
        versions = [each.version for each in loaded if each.name == name]
        if not set(versions).intersection(wanted):
            state = f"should be {' or '.join(wanted)}" if versions else "is missing"
            drift.append(f"{name} {state}")
    restarted = facts.boots.get(member.name, member.boot) != member.boot
    return GuestStatus(None, restarted, drift, loaded), counts, known


def survey(members: list[Member], facts: Facts, sums: Sequence[str], parallel: int) -> FleetStatus:
    def visit(member: Member) -> tuple[GuestStatus, Counter[Counted], set[str]]:
        try:
            return _read(member, facts, sums)
        finally:
            member.disconnect()

    if isinstance(sums, str):
        raise Error(f"sums is a list of names; for one, write [{sums!r}]")
    guests, total, known = {}, Counter[Counted](), set()
    with Progress("Asking the guests"):
        results = each_of(members, visit, parallel)
    for name, result in results.items():
        if isinstance(result, Error):
            guests[name] = GuestStatus(str(result), busy=isinstance(result, Busy))
        else:
            guests[name] = result[0]
            total.update(result[1])
            known |= result[2]
    status = FleetStatus(
        guests, dict(sorted(total.items())), facts.target if facts.unfinished else None
    )
    # A guest that is away or has drifted may be the one that has it.
    for name in (name for name in sums if name not in known and status.in_order):
        raise Error(f"no guest has a global, or a map with keys, named {name}")
    return status
