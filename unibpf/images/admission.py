"""What would stop an image at boot, found beforehand by the same runtime in this process."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from unibpf import _native
from unibpf.errors import Error
from unibpf.guests.settings import Settings
from unibpf.images import tables
from unibpf.toolchain.bundle import Bundle


class Inside(NamedTuple):
    """A program that is loaded at boot, on its own or in an element."""

    name: str
    bundle: Bundle
    engine: str


def _runtime(policy: Settings) -> _native.Runtime:
    try:
        return _native.Runtime(policy.command_line())
    except ValueError as error:
        raise Error(str(error)) from None


def check_policy(policy: Settings) -> None:
    _runtime(policy)


def check_hook(arch: str, app: str | None, hook: str, bundle: Bundle) -> None:
    if not app:
        raise Error(f"there is no hook {hook} without an app")
    name, kind = tables.whole(arch).hook_of(app)
    if hook != name:
        raise Error(f"there is no hook {hook}; {app} has: {name}")
    if bundle.type != kind:
        raise Error(f"hook {hook} takes the program type {kind}, not {bundle.type}")


def check_bundles(arch: str, policy: Settings, programs: Sequence[Inside], pipeline: bytes) -> None:
    runtime = _runtime(policy)

    def admit(name: str, bundle: bytes, engine: str | None) -> None:
        try:
            runtime.admit(bundle, engine)
        except ValueError as error:
            raise Error(f"the image would refuse {name}: {error}") from None

    if pipeline:
        admit("the pipeline", pipeline, None)
    for name, bundle, engine in programs:
        admit(name, bytes(bundle), engine)
        # The runtime finds this and the next only as it loads, which it cannot for another CPU.
        if engine == "native" and arch not in bundle.architectures:
            raise Error(f"{name} has no native code for {arch}")
    if len(programs) > _native.MAX_EXTENSIONS:
        raise Error(f"a guest has at most {_native.MAX_EXTENSIONS} extensions")
