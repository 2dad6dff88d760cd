"""`unibpf trace`: shows a trace as it grows, and once more at the end."""

from __future__ import annotations

import contextlib
import json
import math
import shutil
import signal
import sys
import time
from argparse import Namespace
from collections.abc import Iterator

from unibpf.cli import chosen, values
from unibpf.tracing.trace import Trace

_POLL = 0.1
_POLLS_A_SUMMARY = 10


def _ticks(seconds: float) -> Iterator[int]:
    """Until the time is up or a signal asks to stop, so that no result is cut off halfway."""
    end, stopped = time.monotonic() + seconds, []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopped.append(True))
    tick = 0
    while not stopped and (left := end - time.monotonic()) > 0:
        time.sleep(min(_POLL, left))
        yield (tick := tick + 1)


def _summary_as_json(trace: Trace, *, final: bool) -> str:
    groups = [group._asdict() for group in trace.groups()]
    return json.dumps({"type": "summary", "final": final, "groups": groups, **trace.missed})


def _print_calls(trace: Trace, as_json: bool) -> None:
    for call in trace.calls():
        print(json.dumps({"type": "call", **call._asdict()}) if as_json else call)
    sys.stdout.flush()


def _redraw(text: str, drawn: int) -> int:
    """Replaces the last `drawn` lines with as much of the text as the terminal holds."""
    columns, rows = shutil.get_terminal_size()
    lines = [line[: columns - 1] for line in text.splitlines()[: rows - 1]]
    print(f"\x1b[{drawn}F\x1b[J" * bool(drawn) + "".join(f"{line}\n" for line in lines), end="")
    sys.stdout.flush()
    return len(lines)


def _follow(trace: Trace, seconds: float, arguments: Namespace) -> None:
    live, drawn = sys.stdout.isatty() and not (arguments.json or arguments.log), 0
    for tick in _ticks(seconds):
        if arguments.log:
            _print_calls(trace, arguments.json)
        if arguments.json and tick % _POLLS_A_SUMMARY == 0:
            print(_summary_as_json(trace, final=False), flush=True)
        elif live and tick % (_POLLS_A_SUMMARY // 2) == 1:
            drawn = _redraw(str(trace), drawn)
    trace.extension.detach()
    _redraw("", drawn)
    if arguments.log:
        _print_calls(trace, arguments.json)
    print(_summary_as_json(trace, final=True) if arguments.json else trace)


def watch(arguments: Namespace) -> None:
    seconds = values.parse_duration(arguments.duration) if arguments.duration else math.inf
    slower_than = values.parse_duration(arguments.slower_than) if arguments.slower_than else None
    if not (arguments.socket or arguments.image or arguments.local):
        arguments.app = arguments.app or "httpd"
    options = {name: getattr(arguments, name) for name in ("latency", "by", "log", "engine")}
    with contextlib.ExitStack() as held:
        guest = held.enter_context(chosen.guest(arguments))
        trace = Trace(guest, *arguments.functions, slower_than=slower_than, **options)
        held.enter_context(trace)
        print(
            *chosen.describe_ports(guest.ports),
            "Tracing. Ctrl-C ends it.",
            sep="\n",
            file=sys.stderr,
        )
        _follow(trace, seconds, arguments)
