"""Counts, times and logs the calls of a guest's functions."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple, Self

from unibpf.errors import Error, Fault
from unibpf.guests.console import malformed
from unibpf.guests.guest import Guest
from unibpf.notebook import Rows, displayed
from unibpf.progress import Progress
from unibpf.toolchain import elf
from unibpf.tracing import expression, report
from unibpf.tracing.log import Call, Log
from unibpf.tracing.selection import Selection

_PROBE = Path(__file__).with_name("probe.c")
_MAP_TYPES = {"array", "hash", "lru_hash", "ringbuf"}  # of probe.c
_MORE_GROUPS = 4096  # beyond one for each function
_LOG_SIZE = 2 << 20
_MOST_CALLS = _LOG_SIZE // 64  # more than the log can hold


@displayed
class Group(NamedTuple):
    """The calls of one function that have one value of `by`."""

    function: str
    key: int | str | None
    """None without `by`, or if its memory could not be read."""
    calls: int
    total_ns: int
    longest_ns: int
    histogram: dict[int, int]
    """For each power of two, the calls that took fewer nanoseconds than it, and at least half."""


@displayed
class Trace:
    """Attaches to `functions`, which are names or patterns such as `tcp_*`, until it is closed.

    `latency` times each call, and `slower_than`, in seconds, keeps only the slow ones. `by` groups
    them by an argument or one of its fields. `log` keeps each call for `calls`.
    """

    def __init__(
        self,
        guest: Guest,
        *functions: str,
        latency: bool = False,
        slower_than: float | None = None,
        by: str | None = None,
        log: bool = False,
        engine: str = "native",
    ) -> None:
        if not isinstance(guest, Guest):
            raise Error(f"a trace takes a guest first, not {guest!r:.60}")
        if not functions or not all(isinstance(each, str) for each in functions):
            raise Error("a trace takes the names of functions")
        if slower_than is not None and not (
            isinstance(slower_than, int | float) and 0 <= slower_than < 1e9
        ):
            raise Error(f"slower_than is a number of seconds, not {slower_than!r:.60}")
        if by is not None and not (isinstance(by, str) and by.strip()):
            raise Error(f"by is an expression such as 'c->cmd->name', not {by!r:.60}")
        spec = guest.spec
        if "tracer" not in spec.program_types or not set(spec.map_types.values()) >= _MAP_TYPES:
            parts = ("probes", engine, "'bpf_*'", *sorted(_MAP_TYPES))
            hint = " ".join(f"--with {each}" for each in parts)
            raise Error(f"this guest lacks what a trace needs; build its image {hint}")
        self.by = by
        self.timed = bool(latency) or slower_than is not None
        self._image, self._closed = guest.image, False
        with elf.reading(str(guest.image.path)), Progress("Reading debug information"):
            chosen = Selection(guest.image, functions, by, bool(log))
            self._functions = chosen.functions
            plans = {at: each.plan for at, each in self._functions.items()} if by or log else {}
            self.warnings = chosen.warnings()
            """Sentences about the calls that this trace cannot see."""

        self._returns = self.timed or bool(by)
        key_size = expression.LONGEST_TEXT + 1 if by else 8
        self._log = Log(self._functions, guest.image.name_at, key_size, self._returns)
        slots = 1 << len(self._functions).bit_length()  # rounded, so that builds can be reused
        sizes = {
            "FUNCTIONS": slots,
            "GROUPS": slots + _MORE_GROUPS * bool(by),
            "KEY_SIZE": key_size,
            "WAITING": 4096 if plans and self._returns else 1,
            "LOG_SIZE": _LOG_SIZE if log else 4096,
        }
        settings = {
            "awaits_return": self._returns,
            "groups_calls": bool(by),
            "logs_calls": bool(log),
            "slower_than_ns": round((slower_than or 0) * 1e9),
        }
        flags = [f"-D{name}={size}" for name, size in sizes.items()]
        self.extension = guest.load(_PROBE, engine=engine, cflags=flags, settings=settings)
        try:
            self.extension.maps["plans"].update(plans)
            moment = "entry" if not self._returns else "both" if plans else "return"
            self.extension.attach(*functions, at=moment)
            if chosen.left_out:
                self.extension.detach(*chosen.left_out)
        except BaseException:
            self.close()
            raise

    def _identify(self, key: Any) -> tuple[str, int | str | None]:
        if not (function := self._functions.get(key.function)):
            raise malformed("map-dump")
        return function.name, function.key(key.value) if key.readable else None

    def groups(self) -> list[Group]:
        """The totals so far: the most time first if calls are timed, or else the most calls."""
        if fault := self.extension.status.last_fault:
            raise Fault(f"the trace was stopped: {fault}")
        found = [
            Group(
                *self._identify(key),
                *(totals.calls, totals.total_ns, totals.longest_ns),
                histogram={1 << n: calls for n, calls in enumerate(totals.histogram) if calls},
            )
            for key, totals in self.extension.maps["groups"].items()
        ]
        if not self.by:
            seen = {group.function for group in found}
            idle = sorted({each.name for each in self._functions.values()} - seen)
            found += (Group(name, None, 0, 0, 0, {}) for name in idle)
        return Rows(sorted(found, key=lambda g: (-g.total_ns * self.timed, -g.calls, g.function)))

    def calls(self, limit: int = _MOST_CALLS) -> list[Call]:
        """Takes those that were logged since last time, and stops soon after `limit` of them."""
        if not (isinstance(limit, int) and limit > 0):
            raise Error(f"limit must be a positive integer, not {limit!r:.60}")
        records = self.extension.records(limit=limit)
        with elf.reading(str(self._image.path)):
            return Rows(self._log.read(record.data) for record in records)

    @property
    def missed(self) -> dict[str, int]:
        """Calls that were `skipped` because the runtime was busy, left `ungrouped` because there
        were too many groups, or `unlogged` because the log was full."""
        status, ungrouped = self.extension.status, self.extension.globals["ungrouped"]
        return {"skipped": status.skipped, "ungrouped": ungrouped, "unlogged": status.dropped}

    def close(self) -> None:
        """Detaches the probe, and discards what it has counted and logged."""
        if self._closed:
            return
        self._closed = True
        if not self.extension.closed:
            self.extension.unload(discard=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        summary = report.summary(self.groups(), self.by, self.timed, self.missed)
        return "\n".join([summary, *self.warnings])

    def __repr__(self) -> str:
        return f"<Trace of {len(self._functions)} functions, as extension {self.extension.id}>"
