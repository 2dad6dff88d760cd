"""`unibpf trace`: shows a trace as it grows, and once more at the end."""

from __future__ import annotations

import contextlib
import json
import math
import shutil
import sys
import time
from argparse import Namespace

from unibpf.cli import chosen, values
from unibpf.errors import Error
from unibpf.guests.guest import Guest
from unibpf.tracing import report
from unibpf.tracing.patience import GaveUp, Patience
from unibpf.tracing.trace import Group, Trace

_POLL = 0.1
_CALLS_A_POLL = 500


class _View:
    """Keeps the latest totals, since the guest may not live to give the last."""

    def __init__(self, guest: Guest, trace: Trace, arguments: Namespace) -> None:
        self._trace, self._json, self._log = trace, arguments.json, arguments.log
        self._live = sys.stdout.isatty() and not (self._json or self._log)
        self._drawn = 0
        self._totals: tuple[list[Group], dict[str, int]] | None = None
        self._patience = Patience(guest, self._say)

    def _say(self, message: str) -> None:
        print(message, file=sys.stderr)
        self._drawn += bool(self._drawn and sys.stderr.isatty())

    def _redraw(self, text: str) -> None:
        """Replaces what was drawn with as much of the text as the terminal holds."""
        columns, rows = shutil.get_terminal_size()
        lines = [line[: columns - 1] for line in text.splitlines()[: rows - 2]]
        erase = f"\x1b[{self._drawn}F\x1b[J" * bool(self._drawn)
        print(erase + "".join(f"{line}\n" for line in lines), end="", flush=True)
        self._drawn = len(lines)

    def _take_totals(self) -> None:
        with self._patience.asking():
            self._totals = self._trace.groups(), self._trace.missed

    def _summary(self, *, final: bool) -> str:
        if not self._totals:
            return ""
        groups, missed = self._totals
        if not self._json:
            return report.summary(groups, self._trace.by, self._trace.timed, missed) + "\n"
        rows = [group._asdict() for group in groups]
        return json.dumps({"type": "summary", "final": final, "groups": rows, **missed}) + "\n"

    def _print_calls(self) -> bool:
        """Returns whether more may be waiting."""
        if not self._log:
            return False
        with self._patience.asking():
            calls = self._trace.calls(_CALLS_A_POLL)
        lines = (json.dumps({"type": "call", **c._asdict()}) if self._json else c for c in calls)
        print("".join(f"{line}\n" for line in lines), end="", flush=True)
        return len(calls) >= _CALLS_A_POLL

    def _poll(self, end: float) -> None:
        due = 0.0
        while not self._patience.stopped and time.monotonic() < end:
            if time.monotonic() >= due:
                self._take_totals()
                if self._live:
                    self._redraw(self._summary(final=False))
                elif self._json and due:
                    print(self._summary(final=False), end="", flush=True)
                due = time.monotonic() + (0.5 if self._live else 1)
            if not self._print_calls():
                time.sleep(max(0, min(_POLL, end - time.monotonic())))

    def follow(self, seconds: float) -> None:
        try:
            self._poll(time.monotonic() + seconds)
            with self._patience.asking():
                self._trace.extension.detach()
            self._take_totals()
            while self._print_calls():
                pass
        finally:
            self._redraw("")
            print(self._summary(final=True), end="", flush=True)

    def close(self) -> None:
        with self._patience.asking():
            self._trace.close()


def _threshold(text: str) -> float:
    seconds = values.parse_duration(text)
    if seconds and text.strip()[-1].isdigit():
        raise Error(f"--slower-than {text} needs a unit, as in {text}us, {text}ms or {text}s")
    return seconds


def watch(arguments: Namespace) -> None:
    seconds = math.inf if arguments.duration is None else values.parse_duration(arguments.duration)
    slower_than = None if arguments.slower_than is None else _threshold(arguments.slower_than)
    if not (arguments.socket or arguments.image or arguments.local):
        arguments.app = arguments.app or "httpd"
    options = {name: getattr(arguments, name) for name in ("latency", "by", "log", "engine")}
    with chosen.guest(arguments) as guest:
        trace = Trace(guest, *arguments.functions, slower_than=slower_than, **options)
        view = _View(guest, trace, arguments)
        try:
            lines = [*chosen.describe_ports(guest.ports), *trace.warnings]
            print(*lines, "Tracing. Ctrl-C ends it.", sep="\n", file=sys.stderr)
            view.follow(seconds)
        except BaseException as error:
            with contextlib.suppress(Error):  # it would hide the cause
                view.close()
            if isinstance(error, GaveUp) and arguments.socket:
                raise Error(
                    f"{error}. Extension {trace.extension.id} may still be loaded"
                ) from None
            raise
        view.close()
