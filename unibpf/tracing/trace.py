"""Counts, times and logs the calls of a guest's functions."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple, Self

from unibpf.errors import Error, Fault
from unibpf.guests.console import malformed
from unibpf.guests.guest import Guest
from unibpf.toolchain import elf
from unibpf.tracing import expression, report
from unibpf.tracing.dwarf import REGISTERS, DebugInfo, Prototype

_PROBE = Path(__file__).with_name("probe.c")
_MORE_GROUPS = 4096  # beyond one for each function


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


class Call(NamedTuple):
    function: str
    arguments: dict[str, int | str]
    """Text is in double quotes, an address is in hex, and an enumerator has its name."""
    key: int | str | None
    result: int | str | None
    ns: int | None

    def __str__(self) -> str:
        return report.call(self)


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
        if not functions or not all(isinstance(each, str) for each in functions):
            raise Error("a trace takes the names of functions")
        if slower_than is not None and not 0 <= slower_than < 1e9:
            raise Error(f"slower_than is a number of seconds, not {slower_than}")
        self.by = by
        self.timed = latency or slower_than is not None
        self._functions = guest.image.find(functions)
        self._prototypes: dict[int, Prototype | None] = {}
        self._expressions: dict[int, expression.Expression] = {}
        with elf.reading(str(guest.image.path)):
            plans = self._plans(DebugInfo(guest.image)) if by or log else {}

        self._returns = self.timed or bool(by)
        slots = 1 << len(self._functions).bit_length()  # rounded, so that builds can be reused
        sizes = {
            "FUNCTIONS": slots,
            "GROUPS": slots + _MORE_GROUPS * bool(by),
            "KEY_SIZE": expression.LONGEST_TEXT + 1 if by else 8,
            "WAITING": 4096 if plans and self._returns else 1,
            "LOG_SIZE": 4 << 20 if log else 4096,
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
        except BaseException:
            self.close()
            raise

    def _plans(self, info: DebugInfo) -> dict[int, dict[str, Any]]:
        plans = {}
        for address, name in self._functions.items():
            prototype = self._prototypes[address] = info.prototype(address, name)
            parameters = prototype.parameters.values() if prototype else ()
            strings = sum(1 << n for n, kind in parameters if n is not None and kind.is_text)
            plans[address] = {"strings": strings}
            if self.by:
                self._expressions[address] = expression.parse(self.by, name, prototype)
                plans[address] |= self._expressions[address].plan()
        return plans

    def _identify(self, key: Any) -> tuple[str, int | str | None]:
        if key.function not in self._functions:
            raise malformed("map-dump")
        known = self.by and key.readable
        value = self._expressions[key.function].decode(key.value) if known else None
        return self._functions[key.function], value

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
            idle = sorted(set(self._functions.values()) - seen)
            found += (Group(name, None, 0, 0, 0, {}) for name in idle)
        return sorted(found, key=lambda g: (-g.total_ns * self.timed, -g.calls, g.function))

    def calls(self) -> list[Call]:
        """Takes those that were logged since last time."""
        variables = (each.variables for each in self.extension.bundle.maps)
        record = next(each["current"].ctype for each in variables if "current" in each)
        return [self._call(record.decode(event.data)) for event in self.extension.records()]

    def _call(self, record: Any) -> Call:
        function, key = self._identify(record.key)
        prototype, raw = self._prototypes[record.key.function], record.arguments
        arguments: dict[str, int | str] = {f"arg{n + 1}": hex(raw[n]) for n in range(REGISTERS)}
        result: int | str | None = hex(record.result)
        if prototype:
            arguments = {}
            for name, (n, kind) in prototype.parameters.items():
                if n is not None and record.readable >> n & 1:
                    text = record.strings[n]
                    arguments[name] = f'"{expression.read_text(text, len(text) - 1)}"'
                else:
                    arguments[name] = "?" if n is None else kind.decode(raw[n])
            visible = prototype.result.kind in ("integer", "pointer")
            result = prototype.result.decode(record.result) if visible else None
        if not self._returns:
            return Call(function, arguments, key, None, None)
        return Call(function, arguments, key, result, record.elapsed_ns)

    @property
    def missed(self) -> dict[str, int]:
        """Calls that were `skipped` because the runtime was busy, left `ungrouped` because there
        were too many groups, or `unlogged` because the log was full."""
        status, ungrouped = self.extension.status, self.extension.globals["ungrouped"]
        return {"skipped": status.skipped, "ungrouped": ungrouped, "unlogged": status.dropped}

    def close(self) -> None:
        """Detaches the probe and frees what it has counted."""
        self.extension.__exit__()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __str__(self) -> str:
        return report.summary(self.groups(), self.by, self.timed, self.missed)

    def __repr__(self) -> str:
        return f"<Trace of {len(self._functions)} functions, as extension {self.extension.id}>"
