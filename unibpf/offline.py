"""Verifying and signing without a VM."""

from __future__ import annotations

from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Unpack

from unibpf.errors import Error
from unibpf.files import PathLike
from unibpf.guests.local import local
from unibpf.guests.machine import default_architecture
from unibpf.toolchain import build
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import KeyLike, signing_key
from unibpf.toolchain.spec import Spec
from unibpf.toolchain.verifier import Verdict
from unibpf.tools import HOST


@cache
def own_spec(arch: str) -> Spec:
    """The runtime offers the same on each architecture."""
    with local(keys=[]) as guest:
        return Spec(str(guest.spec).replace(HOST, arch))


def resolve_spec(spec: Spec | PathLike | None) -> Spec:
    if spec is None:
        return own_spec(default_architecture())
    return spec if isinstance(spec, Spec) else Spec.load(spec)


def verify(
    path: PathLike,
    name: str | None = None,
    *,
    spec: Spec | PathLike | None = None,
    **options: Unpack[build.Keywords],
) -> Verdict:
    """Returns the verdict on a safe program, and raises `Denied` for any other.

    `spec` is a guest's spec or a file that holds one; by default, the in-process runtime's.
    """
    return build.verify(build.Input.read(path), name, resolve_spec(spec), build.Options.of(options))


def _moment(given: datetime | timedelta | None) -> datetime | None:
    if not isinstance(given, datetime | timedelta | None):
        raise Error(f"a moment is a datetime, or a timedelta from now; not {given!r:.60}")
    return datetime.now(UTC) + given if isinstance(given, timedelta) else given


def sign(
    path: PathLike,
    name: str | None = None,
    *,
    spec: Spec | PathLike | None = None,
    key: KeyLike | None = None,
    verify: bool = True,
    not_before: datetime | timedelta | None = None,
    not_after: datetime | timedelta | None = None,
    **options: Unpack[build.Keywords],
) -> Bundle:
    """Verifies, compiles and signs a program. The bundle expires only if `not_after` says so."""
    start, end = _moment(not_before), _moment(not_after)
    if end and end.timestamp() < (start or datetime.now(UTC)).timestamp():
        raise Error("the bundle would expire before it can be loaded")
    spec = resolve_spec(spec)
    if spec is resolve_spec(None) and not options.get("architectures"):
        options["architectures"] = [HOST, spec.architecture]  # for both `local` and `boot`
    return build.build(
        build.Input.read(path),
        name,
        spec,
        build.Options.of(options),
        signing_key(key),
        verify=verify,
        not_before=start,
        not_after=end,
    )
