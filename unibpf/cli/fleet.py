"""`unibpf fleet`: rollouts, rollbacks and status."""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from argparse import Namespace
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import partial

from unibpf.cli import chosen, complain, values
from unibpf.errors import Error
from unibpf.fleet.fleet import Fleet
from unibpf.fleet.outcome import Outcome, RolloutFailed
from unibpf.guests.channels import words_of
from unibpf.guests.guest import Guest
from unibpf.plain import decode
from unibpf.toolchain.build import Input
from unibpf.toolchain.keys import Key

_LAST_WORDS = 500


def _fleet(arguments: Namespace, key: Key | None = None) -> Fleet:
    return Fleet(
        arguments.fleet,
        record=arguments.record,
        key=key,
        parallel=arguments.parallel,
        timeout=values.parse_duration(arguments.timeout),
        say=lambda line: arguments.json or print(line, flush=True),
    )


def _run_check(words: list[str], timeout: float, name: str, guest: Guest) -> None:
    """The name goes in a variable, where no shell can take it for more than text."""
    with tempfile.TemporaryFile() as output:
        try:
            process = subprocess.Popen(
                words,
                env=os.environ | {"UNIBPF_GUEST": name},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # or Ctrl-C would fail the check, and roll all back
            )
        except OSError as error:
            raise Error(f"cannot run {words[0]}: {error.strerror}") from None
        try:
            status = process.wait(timeout)
        except subprocess.TimeoutExpired:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            raise Error(f"{words[0]} did not end within {timeout:g} s") from None
        if status:
            output.seek(max(output.seek(0, os.SEEK_END) - _LAST_WORDS, 0))
            said = decode(output.read(_LAST_WORDS)).strip()
            raise Error(f"{words[0]} exited with {status}{f': {said}' if said else ''}")


def _conclude(arguments: Namespace, work: Callable[[], list[Outcome]]) -> int:
    failure = None
    try:
        outcomes = work()
    except RolloutFailed as failed:
        failure, outcomes = failed, failed.outcomes
    except KeyboardInterrupt:
        print("\ninterrupted: run it again to finish, or roll back", file=sys.stderr)
        raise
    if arguments.json:
        facts = {"status": "failed", "message": str(failure)} if failure else {"status": "ok"}
        print(json.dumps({**facts, "guests": [each._asdict() for each in outcomes]}))
    else:
        states = Counter(each.state for each in outcomes)
        print(", ".join(f"{count} {state}" for state, count in states.items()) or "0 changed")
        if failure:
            complain(failure)
    return 1 if failure else 0


def rollout(arguments: Namespace) -> int:
    is_signed = Input.read(arguments.program).is_bundle
    fleet, check = _fleet(arguments, None if is_signed else chosen.key(arguments)), None
    if arguments.check is not None:
        timeout = values.parse_duration(arguments.timeout)
        check = partial(_run_check, words_of(arguments.check), timeout)
    return _conclude(
        arguments,
        lambda: fleet.rollout(
            arguments.program,
            arguments.name,
            replace=arguments.replace,
            attach=arguments.attach,
            canaries=arguments.canaries,
            watch=values.parse_duration(arguments.watch),
            check=check,
            engine=arguments.engine,
            **chosen.options(arguments),
        ),
    )


def rollback(arguments: Namespace) -> int:
    return _conclude(arguments, _fleet(arguments).rollback)


def status(arguments: Namespace) -> int:
    found = _fleet(arguments).status(arguments.sum)
    if arguments.prometheus:
        print(found.prometheus(), end="")
        return 0  # what is wrong is in the metrics
    if arguments.json:
        guests = {
            name: asdict(guest) | {"extensions": [each._asdict() for each in guest.extensions]}
            for name, guest in found.guests.items()
        }
        sums = [counted._asdict() | {"sum": total} for counted, total in found.sums.items()]
        facts = {"guests": guests, "sums": sums, "unfinished": found.unfinished}
        print(json.dumps({"status": "ok" if found.in_order else "failed", **facts}))
    else:
        print(found)
    return 0 if found.in_order else 1
