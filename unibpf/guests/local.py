"""The runtime in this process. It has the same console as a VM, without the socket."""

from __future__ import annotations

import mmap
from collections.abc import Mapping
from typing import TYPE_CHECKING, Unpack

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.guests.console import Console
from unibpf.guests.guest import Guest
from unibpf.guests.settings import Keywords, Settings
from unibpf.keywords import known_keywords

if TYPE_CHECKING:
    from unibpf.net.graph import Configuration

_PAGE = 4096  # some arm64 kernels have larger ones
# The runtime answers within the call that asks, so there is never anything to wait for.
_TIMEOUT = 3600


class _Channel:
    def __init__(self, settings: str) -> None:
        try:
            self._runtime: _native.Runtime | None = _native.Runtime(settings)
        except ValueError as error:
            raise Error(str(error)) from None
        self._reply = b""
        self.records: bytes | None = None
        """If set, they go in beside the next request, and give way to those that come out."""

    def send(self, data: bytes, timeout: float) -> None:
        runtime = self._runtime
        if not runtime:
            raise EOFError
        if self.records is None:
            self._reply = runtime.exchange(data)
        else:
            self._reply, self.records = runtime.exchange_records(data, self.records)

    def receive(self, timeout: float) -> bytes:
        reply, self._reply = self._reply, b""
        if not reply:
            raise TimeoutError
        return reply

    def log(self) -> bytes:
        return b""

    def close(self) -> None:
        self._runtime = None


class LocalConsole(Console):
    def __init__(self, settings: str) -> None:
        self._local = _Channel(settings)
        super().__init__(self._local, _TIMEOUT)

    def bypass(self, command: str, records: bytes) -> tuple[bytes, bytes]:
        """A request whose records need no hex. Returns those that come out, and the reply."""
        with self.lock:
            self._local.records = records
            try:
                reply = self.request(command)
                return self._local.records, reply
            finally:
                self._local.records = None


def local(
    *,
    pipeline: Configuration | files.PathLike | None = None,
    parameters: Mapping[str, object] | None = None,
    **settings: Unpack[Keywords],
) -> Guest:
    """A guest in this process: the same runtime, boxes and checks as in a VM, at full speed.

    `pipeline` is a Click configuration, and `parameters` are the values of its `$names`.
    """
    chosen = Settings(**known_keywords(settings, Settings))
    if mmap.PAGESIZE != _PAGE and chosen.keys != []:  # with no key, it only gives its spec
        raise Error(f"a guest in this process needs pages of {_PAGE} bytes, not {mmap.PAGESIZE}")
    guest = Guest(LocalConsole(chosen.command_line()), "in this process", chosen.key)
    if pipeline is not None:
        guest.load_pipeline(pipeline, parameters)
    return guest
