"""`unibpf state`: snapshots and replication."""

from __future__ import annotations

import os
import time
from argparse import Namespace
from contextlib import closing

from unibpf.cli import values
from unibpf.cli.output import report
from unibpf.cli.stopping import until_stopped
from unibpf.errors import Error
from unibpf.guests import names
from unibpf.guests.channels import Busy
from unibpf.guests.remote import TIMEOUT, connect_when_free
from unibpf.state.snapshot import Snapshot


def _describe(arguments: Namespace, text: str, snapshot: Snapshot) -> None:
    parts, taken = list(snapshot.parts), snapshot.taken.isoformat()
    facts = {"file": arguments.file, "program": snapshot.program, "taken": taken, "parts": parts}
    report(arguments, f"{text}: {', '.join(parts) or 'no state'}", status="ok", **facts)


def save(arguments: Namespace) -> None:
    with connect_when_free(arguments.socket, TIMEOUT) as guest:
        snapshot = Snapshot.take(names.find(guest, arguments.extension), arguments.names or None)
    snapshot.save(arguments.file)
    _describe(arguments, f"Saved to {arguments.file}", snapshot)


def restore(arguments: Namespace) -> None:
    snapshot = Snapshot.load(arguments.file)
    with connect_when_free(arguments.socket, TIMEOUT) as guest:
        snapshot.restore(names.find(guest, arguments.extension))
    _describe(arguments, f"Restored as of {snapshot.taken}", snapshot)


def _store(arguments: Namespace) -> str:
    url: str | None = arguments.store or os.environ.get("UNIBPF_STORE")
    if not url:
        raise Error("name the store with --store or UNIBPF_STORE, as in redis://HOST")
    return url


def replicate(arguments: Namespace) -> None:
    from unibpf.state.replica import RETRY, Replica
    from unibpf.state.store import Passing

    replica = Replica(
        arguments.socket,
        arguments.extension,
        arguments.maps,
        store=_store(arguments),
        group=arguments.group,
        name=arguments.name,
        interval=values.parse_duration(arguments.interval),
        say=lambda line: report(arguments, line, event=line),
    )
    with closing(replica), until_stopped():
        while not replica.rounds:  # a mistake ends the command; after one round it only stalls
            try:
                replica.sync()
            except (Passing, Busy):
                time.sleep(RETRY)
        replica.run()


def promote(arguments: Namespace) -> None:
    from unibpf.state.lease import check_held
    from unibpf.state.store import Store

    with closing(Store(_store(arguments), arguments.group, TIMEOUT)) as store:
        check_held(store, arguments.name)
        store.promote(arguments.name)
    text = f"{arguments.name} is now the active replica of {arguments.group}"
    report(arguments, text, status="ok", group=arguments.group, active=arguments.name)
