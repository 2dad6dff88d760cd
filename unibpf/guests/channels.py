"""The ways to a VM's console: its socket, that socket through SSH, or a command that carries it."""

from __future__ import annotations

import fcntl
import os
import re
import select
import shlex
import signal
import socket
import subprocess
import tempfile
import threading
import time
import tty
import weakref
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from urllib.parse import unquote

import pexpect
from pexpect.fdpexpect import fdspawn

from unibpf import files
from unibpf.errors import Error
from unibpf.tools import Tool

Address = files.PathLike | Sequence[str]
"""A socket, `ssh://[USER@]HOST[:PORT]/SOCKET`, `exec:COMMAND`, or a command as a list of words."""

_SSH = Tool("ssh", "reach a guest on another machine", "openssh-client", ("ssh",))
_SETSID = Tool("setsid", "give a command a terminal", "util-linux", ("setsid",))
_PIECE, _LOG_SIZE = 1 << 16, 4096
_GRACE = 1  # seconds for a command to leave the console free
_BUSY = 75
# For the other machine: holds the lock that its own clients take, until ssh's input ends.
_LOCKED = (
    'test -S "$1" || { echo "$1 is not a socket" >&2; exit 1; }; umask 77; '
    f'exec flock -n -E {_BUSY} "$(realpath "$1").lock" sh -c "echo unibpf locked; exec cat"'
)


class Busy(Error):
    """Another client has the guest's console."""


class Stream:
    """A console behind a file descriptor. It takes over all that is `held`. When the other side
    has closed, `ended` gives the cause."""

    def __init__(
        self,
        descriptor: int,
        held: ExitStack,
        log: Callable[[], bytes],
        ended: Callable[[], str] = str,
    ) -> None:
        os.set_blocking(descriptor, False)
        self._descriptor, self._log, self._ended = descriptor, log, ended
        self._spawn: fdspawn[bytes] = fdspawn(descriptor, use_poll=True)
        self._close = weakref.finalize(self, held.pop_all().close)
        self._early = b""

    def send(self, data: bytes, timeout: float) -> None:
        """It reads meanwhile, or an echo or an application's output could block the other side."""
        deadline, rest, poll = time.monotonic() + timeout, memoryview(data), select.poll()
        poll.register(self._descriptor, select.POLLIN | select.POLLOUT)
        while True:
            try:
                rest = rest[os.write(self._descriptor, rest) :]
            except BlockingIOError:
                pass
            except OSError:
                raise EOFError(self._ended()) from None
            if not rest:
                return
            left = deadline - time.monotonic()
            if left <= 0 or not (ready := poll.poll(left * 1000)):
                raise TimeoutError
            if ready[0][1] != select.POLLOUT:
                self._early = (self._early + self._read(0))[-_LOG_SIZE:]

    def receive(self, timeout: float) -> bytes:
        early, self._early = self._early, b""
        return early or self._read(timeout)

    def _read(self, timeout: float) -> bytes:
        try:
            return self._spawn.read_nonblocking(_PIECE, timeout)
        except pexpect.TIMEOUT:
            raise TimeoutError from None
        except (pexpect.EOF, OSError):
            raise EOFError(self._ended()) from None

    def log(self) -> bytes:
        return self._log()

    def close(self) -> None:
        self._close()


class _Carrier:
    """A command in a session of its own, out of reach of Ctrl-C, and the end of its messages."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        self._process, self._log, self._owner = process, b"", os.getpid()
        self._reader = threading.Thread(target=self._follow, daemon=True)
        self._reader.start()

    def _follow(self) -> None:
        assert self._process.stderr
        with self._process.stderr as messages:
            while chunk := os.read(messages.fileno(), _LOG_SIZE):
                self._log = (self._log + chunk)[-_LOG_SIZE:]

    def wait(self, timeout: float) -> None:
        """For its last words and its status, which may come well after its output has closed."""
        self._reader.join(timeout)

    def log(self) -> bytes:
        self.wait(0.2)  # it may run on, so this is short
        return self._log.replace(b"\r", b"")

    def stop(self) -> None:
        """Its input has been closed, which asks it to end."""
        if os.getpid() != self._owner or self._process.returncode is not None:
            return
        self.wait(_GRACE)
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


def socket_of(address: Address) -> Path | None:
    """If the address is a socket of this machine."""
    if isinstance(address, str):
        return None if address.startswith(("ssh://", "exec:")) else Path(address)
    return Path(address) if isinstance(address, os.PathLike) else None


def describe(address: Address) -> str:
    if isinstance(address, str | os.PathLike):
        return os.fspath(address)
    if not (isinstance(address, Sequence) and all(isinstance(word, str) for word in address)):
        raise Error(f"an address is a path, text or a list of words, not {address!r:.60}")
    return f"exec:{shlex.join(address)}"


def words_of(command: str) -> list[str]:
    """Quotes work as in a shell, and nothing else does."""
    try:
        words = shlex.split(command)
    except ValueError:
        raise Error(f"a quotation is not closed in: {command}") from None
    if not words:
        raise Error("the command is empty")
    return words


def open_channel(address: Address, timeout: float) -> Stream:
    text = describe(address)
    if "\0" in text:
        raise Error(f"{text} is not an address")
    if path := socket_of(address):
        return open_socket(path)
    if text.startswith("ssh://"):
        return _open_ssh(text, timeout)
    return _open_command(words_of(text.removeprefix("exec:")), timeout)


def _connected(path: Path, held: ExitStack) -> int:
    connection = held.enter_context(socket.socket(socket.AF_UNIX))
    connection.setblocking(False)
    connection.connect(str(path))
    return connection.fileno()


def open_socket(
    path: Path, log: Callable[[], bytes] = bytes, stop: Callable[[], None] | None = None
) -> Stream:
    """QEMU serves one client at a time and lets the others wait in silence. A lock beside the
    socket turns that wait into an error."""
    with ExitStack() as held:
        try:
            if not path.is_socket():
                path.stat()
                raise Error(f"{path} is not a socket")
            lock = os.open(f"{path.resolve()}.lock", os.O_CREAT | os.O_NOFOLLOW, 0o600)
            held.callback(os.close, lock)
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            descriptor = _connected(path, held)
        except BlockingIOError:
            raise Busy(f"the guest at {path} is busy with another client") from None
        except OSError as error:
            output = log().decode(errors="replace").strip()
            raise Error(output or f"cannot connect to {path}: {error.strerror or error}") from None
        if stop:
            held.callback(stop)
        return Stream(descriptor, held, log)


def _open_command(words: list[str], timeout: float) -> Stream:
    """On a raw terminal, which `virsh console` needs and other commands do not mind. When this
    process ends in any way, the terminal hangs up on the command."""
    with ExitStack() as held:
        ours, theirs = os.openpty()
        try:
            tty.setraw(theirs)
            process = subprocess.Popen(
                [_SETSID.require(), "--ctty", "--", *words],
                stdin=theirs,
                stdout=theirs,
                stderr=subprocess.PIPE,
            )
            carrier = _Carrier(process)
            held.callback(carrier.stop)
        finally:
            held.callback(os.close, ours)
            os.close(theirs)

        def ended() -> str:
            carrier.wait(timeout)
            return f"{words[0]} has ended"

        return Stream(ours, held, carrier.log, ended)


def _for_forwarding(path: str) -> str:
    """ssh splits a forwarding at colons, and expands tokens and variables in it."""
    if "${" in path:
        raise Error(f"ssh would expand the variable in {path}")
    return re.sub(r"([\\:])", r"\\\1", path).replace("%", "%%")


def _open_ssh(address: str, timeout: float) -> Stream:
    """Forwards the socket to one in a private folder. The user's ~/.ssh/config applies."""
    match = re.fullmatch(r"(ssh://[^/]+)(/.+)", address)
    if not match or "\0" in (path := unquote(match[2], errors="surrogateescape")):
        raise Error(f"{address} is not of the form ssh://[USER@]HOST[:PORT]/SOCKET")
    with ExitStack() as held:
        near = Path(held.enter_context(tempfile.TemporaryDirectory(prefix="unibpf-")), "console")
        # A shared connection would keep the forwarding, and nobody is there to answer a prompt.
        command = [_SSH.require(), "-T", "-S", "none", "-o", "BatchMode=yes"]
        command += ["-L", f"{_for_forwarding(str(near))}:{_for_forwarding(path)}"]
        command += ["--", match[1], shlex.join(["sh", "-c", _LOCKED, "unibpf", path])]
        pipe = subprocess.PIPE
        process = subprocess.Popen(
            command, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True
        )
        assert process.stdin
        carrier = _Carrier(process)
        held.callback(carrier.stop)
        held.enter_context(process.stdin)
        try:
            assert process.stdout
            output = held.enter_context(process.stdout).fileno()
            _wait_for_lock(fdspawn(output, use_poll=True), timeout)
            descriptor = _connected(near, held)
        except (pexpect.ExceptionPexpect, OSError) as error:
            if isinstance(error, pexpect.EOF):
                carrier.wait(timeout)
            held.close()
            if process.returncode == _BUSY:
                raise Busy(f"the guest at {address} is busy with another client") from None
            late = f"no answer within {timeout:g} s" * isinstance(error, pexpect.TIMEOUT)
            cause = f"{late}\n{carrier.log().decode(errors='replace')}".strip()
            raise Error(f"cannot connect to {address}: {cause or 'ssh has ended'}") from None
        cause = "the guest or the way to it has stopped"
        return Stream(descriptor, held, carrier.log, lambda: cause)


def _wait_for_lock(output: fdspawn[bytes], timeout: float) -> None:
    """A login script may print something first."""
    deadline, seen = time.monotonic() + timeout, b""
    while b"unibpf locked" not in seen:
        if (left := deadline - time.monotonic()) <= 0:
            raise pexpect.TIMEOUT("")
        seen = seen[-_LOG_SIZE:] + output.read_nonblocking(_LOG_SIZE, left)
