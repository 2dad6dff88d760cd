"""The host's side of the console protocol (docs/console.md). It trusts nothing that it reads."""

from __future__ import annotations

import binascii
import os
import re
import threading
import time
from contextlib import suppress
from typing import Protocol

from unibpf import _native
from unibpf.errors import Error, Fault
from unibpf.plain import plain
from unibpf.progress import Progress

_HEADER = re.compile(rb"([a-z]{1,10}) (\d{1,9})\n")
_ECHO = re.compile(rb"@\d+ \d")
_LONGEST_HEADER = 64
_LAST_WORDS = 1000
_UPLOAD_PIECE = 16 << 10  # packets wait while the guest decodes one
_HELLO_EVERY = 0.5


class Channel(Protocol):
    """Carries a console's bytes. Raises TimeoutError, or EOFError, perhaps with a cause."""

    def send(self, data: bytes, timeout: float) -> None: ...

    def receive(self, timeout: float) -> bytes: ...

    def log(self) -> bytes:
        """The end of what the guest has printed anywhere else."""

    def close(self) -> None: ...


class Console:
    def __init__(self, channel: Channel, timeout: float) -> None:
        self.timeout = timeout
        self.lock = threading.RLock()
        """Hold it across requests that belong together."""
        self._channel: Channel | None = channel
        self._id = int.from_bytes(os.urandom(4)) + 1  # no earlier client used it
        self._noise = b""
        self.boot_id = 0
        try:
            greeting = self.request("hello").split()
            if len(greeting) != 3 or greeting[0] != b"unibpf":
                raise malformed("hello")
            self.boot_id = numbers(greeting[2], 1, "hello")[0]
        except BaseException:
            self.close()
            raise

    @property
    def timeout(self) -> float:
        return self._timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        self._timeout = checked_timeout(seconds)

    @property
    def closed(self) -> bool:
        return self._channel is None

    def close(self) -> None:
        channel, self._channel = self._channel, None
        if channel:
            channel.close()

    def request(self, command: str, data: bytes | memoryview = b"") -> bytes:
        """Runs a command, with `data` in hex as its last word, and returns the reply."""
        line = b"%s %s" % (command.encode(), binascii.hexlify(data)) if data else command.encode()
        with self.lock:
            channel = self._channel
            if not channel:
                raise Error("this guest has been closed")
            self._id += 1
            try:
                status, reply = self._deliver(channel, line)
            except EOFError as end:
                raise self._failure(channel, str(end) or "the guest has stopped") from None
        if status == b"ok":
            return reply
        raise (Fault if status == b"fault" else Error)(reply.decode("ascii", "replace")[:2000])

    def upload(self, command: str, data: bytes) -> bytes:
        """Sends a bundle piece by piece, and returns the reply to the last."""
        view, reply = memoryview(data), b""
        with self.lock, Progress("Sending to the guest", len(data), "bytes") as progress:
            for offset in range(0, len(data), _UPLOAD_PIECE):
                progress.done = offset
                piece = view[offset : offset + _UPLOAD_PIECE]
                reply = self.request(f"{command} {len(data)} {offset}", piece)
        return reply

    def download(self, command: str) -> bytes:
        data = bytearray()
        with self.lock:
            while len(data) <= _native.MAX_BUNDLE:
                piece = unhex(self.request(f"{command} {len(data)}"), command)
                data += piece
                if len(piece) < _native.PIECE:
                    return bytes(data)
        raise malformed(command)

    def _greet(self, channel: Channel, line: bytes) -> tuple[bytes, bytes]:
        """Again and again, since a terminal or a UART drops what comes before it is ready."""
        deadline = time.monotonic() + self._timeout
        while (left := deadline - time.monotonic()) > 0:
            with suppress(TimeoutError):
                return self._exchange(channel, line, min(left, _HELLO_EVERY))
        cause = "it is not a UniBPF guest, has hung, or is busy with another client"
        message = f"the guest did not answer within {self._timeout:g} s: {cause}"
        raise self._failure(channel, message)

    def _deliver(self, channel: Channel, line: bytes) -> tuple[bytes, bytes]:
        if not self.boot_id:
            return self._greet(channel, line)
        with suppress(TimeoutError):
            return self._exchange(channel, line)
        # The guest keeps its last reply. If it has none for us, the request never reached it.
        name = line.partition(b" ")[0].decode()
        try:
            status, reply = self._exchange(channel, b"again")
        except TimeoutError:
            silence = f"the guest has not answered for {2 * self._timeout:g} s"
            message = f"{silence}; whether {name} took effect is not known"
            raise self._failure(channel, message) from None
        if status == b"unknown":
            raise Error(f"{name} never reached the guest, so nothing has changed")
        return status, reply

    def _exchange(self, channel: Channel, line: bytes, wait: float = 0) -> tuple[bytes, bytes]:
        channel.send(b"@%d %d %s;\n" % (self._id, self.boot_id, line), self._timeout)
        deadline = time.monotonic() + (wait or self._timeout)
        start = b"@%d " % self._id
        received = bytearray()
        while True:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            chunk = channel.receive(left).replace(b"\r", b"")  # a terminal on the way adds them
            received += chunk
            # Anything before the last start of our reply is late, cut off, an echo or other output.
            # A search for one byte is far quicker, so that narrows it down.
            skipped = received.rfind(start, 0, received.rfind(b"@") + len(start))
            if skipped < 0 or _ECHO.match(received, skipped):
                self._noise = (self._noise + chunk)[-_LAST_WORDS:]
                del received[:-_LONGEST_HEADER]
                continue
            del received[:skipped]
            header = _HEADER.match(received, len(start))
            if not header and len(received) < _LONGEST_HEADER:
                continue
            if not header or int(header[2]) > _native.MAX_LINE:
                raise malformed("a request")
            end = header.end() + int(header[2])
            if len(received) >= end:
                reply = bytes(received[header.end() : end])
                if b"@" in reply:  # it was cut off, and another reply has run into it
                    raise TimeoutError
                self._noise = b""
                return bytes(header[1]), reply

    def _failure(self, channel: Channel, message: str) -> Error:
        output = (channel.log() or self._noise)[-_LAST_WORDS:]
        text = output.decode(errors="replace").strip()
        return Error(f"{message}. Its last output was:\n{text}" if text else message)


def checked_timeout(seconds: float) -> float:
    if not (isinstance(seconds, int | float) and 0 < seconds < 1e6):
        raise Error(f"the timeout must be a positive number of seconds, not {seconds}")
    return seconds


def malformed(command: str) -> Error:
    return Error(f"the guest's reply to {command} is malformed")


def numbers(text: bytes, count: int, command: str) -> list[int]:
    words = text.split()
    if len(words) != count or not all(word.isdigit() and len(word) <= 20 for word in words):
        raise malformed(command)
    return [int(word) for word in words]


def text_of(reply: bytes, *, lines: bool = False) -> str:
    return plain(reply.decode("ascii", "replace"), lines=lines)


def unhex(text: bytes, command: str, size: int | None = None) -> bytes:
    try:
        data = binascii.unhexlify(text)
    except binascii.Error:
        raise malformed(command) from None
    if size not in (None, len(data)):
        raise malformed(command)
    return data
