"""Asks a pipeline's Control element, over UDP, to replace a program."""

from __future__ import annotations

import os
import socket
import struct
import time
from typing import TYPE_CHECKING, NamedTuple

from unibpf.errors import Error
from unibpf.plain import decode
from unibpf.toolchain.keys import KeyLike, signing_key

if TYPE_CHECKING:
    from unibpf.net.topology import Namespace

PORT = 4444
# As in native/runtime/net/control.h.
_MAGIC = b"UniBPFc1"
_REQUEST = struct.Struct("<8s16sQQ32s")
_REPLY = struct.Struct("<8s16sQQ")
_DONE, _FAILED, _TICKET = range(3)
_LONGEST_PATH = 1023
_RESEND_SECONDS = 0.25
_ATTEMPTS = 8


class _Reply(NamedTuple):
    ticket: bytes
    status: int
    text: str
    resent: bool


def _ask(channel: socket.socket, message: bytes, sequence: int, timeout: float) -> _Reply:
    """Sending it again is safe: the guest then only repeats its reply."""
    deadline, sent, due = time.monotonic() + timeout, 0, 0.0
    while (now := time.monotonic()) < deadline:
        if now >= due:
            channel.send(message)
            sent, due = sent + 1, now + _RESEND_SECONDS
        channel.settimeout(min(deadline, due) - now)
        try:
            reply = channel.recv(2048)
        except TimeoutError:
            continue
        if len(reply) >= _REPLY.size:
            magic, ticket, status, answered = _REPLY.unpack_from(reply)
            if (magic, answered) == (_MAGIC, sequence):
                return _Reply(ticket, status, decode(reply[_REPLY.size :]), sent > 1)
    raise TimeoutError


def reconfigure(
    host: str,
    element: int,
    path: str,
    *,
    port: int = PORT,
    key: KeyLike | None = None,
    timeout: float = 10,
    namespace: Namespace | None = None,
) -> None:
    """Has the BPF element with this ID run the bundle at `path`, in the guest's shared folder.

    `namespace` is one of a `Topology`, to send from.
    """
    signer, name = signing_key(key), os.fsencode(path)
    if not 0 < len(name) <= _LONGEST_PATH or not 0 <= element < 2**64 or not 0 < port < 2**16:
        raise Error(f"a path has 1 to {_LONGEST_PATH} bytes, an ID 64 bits, and a port 16")
    sequence, doubt = int.from_bytes(os.urandom(7)), "nothing has changed"
    try:
        with (namespace or socket).socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
            channel.connect((host, port))
            question = _REQUEST.pack(_MAGIC, b"", element, sequence, signer.public)
            reply = _ask(channel, question, sequence, timeout)
            doubt = "whether the program was replaced is not known"
            for number in range(sequence + 1, sequence + 1 + _ATTEMPTS):
                request = _REQUEST.pack(_MAGIC, reply.ticket, element, number, signer.public) + name
                reply = _ask(channel, request + signer.sign(request), number, timeout)
                if reply.status != _TICKET:
                    break
                if reply.resent:  # the first copy may be what has used the ticket
                    raise Error(f"another request has come between; {doubt}")
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error) or f"no answer in {timeout:g} s"
        raise Error(f"cannot reach Control at {host}:{port} ({cause}); {doubt}") from None
    if reply.status != _DONE:
        raise Error(f"the guest has kept its program: {reply.text or 'others keep it busy'}")
