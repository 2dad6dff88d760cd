"""The host's half of a replace."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from unibpf.errors import Error
from unibpf.guests.console import Console, numbers
from unibpf.guests.globals import Globals
from unibpf.guests.maps import Maps
from unibpf.guests.version import Version
from unibpf.toolchain.bundle import Bundle


class State(NamedTuple):
    """What a migration sees of one program."""

    maps: Mapping[str, Any]
    globals: Globals

    @classmethod
    def of(cls, version: Version) -> State:
        return cls(Maps(lambda: version), Globals(lambda: version))


Migrate = Callable[[State, State], object]


def replace(old: Version, address: str, bundle: Bundle, migrate: Migrate | None) -> Version:
    """`address` is the extension's id and the new engine."""
    console = old.console
    if not migrate:
        reply = console.upload(f"ext-replace {address}", bytes(bundle))
        return Version(console, numbers(reply, 1, "ext-replace")[0], bundle)
    with staged(console, f"ext-stage {address}", bundle) as new:
        migrate(State.of(old._replace(read_only=True)), State.of(new))
    return new._replace(parts=None)


@contextlib.contextmanager
def staged(console: Console, command: str, bundle: Bundle) -> Iterator[Version]:
    """The new version shows what starts afresh. It takes over at the end, unless that fails."""
    try:
        reply = console.upload(command, bytes(bundle))
        serial, *fresh = numbers(reply, len(reply.split()) or 1, command.split()[0])
        yield Version(console, serial, bundle, parts=set(fresh))
        console.request(f"ext-commit {serial}")
    except BaseException:
        with contextlib.suppress(Error):
            console.request("ext-cancel")
        raise
