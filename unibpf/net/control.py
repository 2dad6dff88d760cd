"""Asks a pipeline's Control element, over UDP, to replace a program."""

from __future__ import annotations

import os
import socket
import struct
import time

from unibpf.errors import Error
from unibpf.plain import decode
from unibpf.toolchain.keys import KeyLike, signing_key

PORT = 4444
# As in native/runtime/net/control.h.
_MAGIC = b"UniBPFc1"
_REQUEST = struct.Struct("<8s16sQQ32s")
_REPLY = struct.Struct("<8s16sQQ")
_DONE, _FAILED, _TICKET = range(3)
_LONGEST_PATH = 1023
_RESEND_SECONDS = 0.25


def _ask(
    channel: socket.socket, message: bytes, sequence: int, timeout: float
) -> tuple[bytes, int, str]:
    """Sending it again is safe: the guest then only repeats its reply."""
    deadline = time.monotonic() + timeout
    while (left := deadline - time.monotonic()) > 0:
        channel.send(message)
        channel.settimeout(min(left, _RESEND_SECONDS))
        try:
            reply = channel.recv(2048)
        except TimeoutError:
            continue
        if len(reply) >= _REPLY.size:
            magic, ticket, status, answered = _REPLY.unpack_from(reply)
            if (magic, answered) == (_MAGIC, sequence):
                return ticket, status, decode(reply[_REPLY.size :])
    raise TimeoutError


def reconfigure(
    host: str,
    element: int,
    path: str,
    *,
    port: int = PORT,
    key: KeyLike | None = None,
    timeout: float = 10,
) -> None:
    """Has the BPF element with this ID run the bundle at `path`, in the guest's shared folder."""
    signer, name = signing_key(key), os.fsencode(path)
    if not 0 < len(name) <= _LONGEST_PATH or not 0 <= element < 2**64 or not 0 < port < 2**16:
        raise Error(f"a path has 1 to {_LONGEST_PATH} bytes, an ID 64 bits, and a port 16")
    sequence, doubt = int.from_bytes(os.urandom(7)), "nothing has changed"
    try:
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
            channel.connect((host, port))
            question = _REQUEST.pack(_MAGIC, b"", element, sequence, signer.public)
            ticket, _, _ = _ask(channel, question, sequence, timeout)
            doubt = "whether the program was replaced is not known"
            request = _REQUEST.pack(_MAGIC, ticket, element, sequence + 1, signer.public) + name
            _, status, text = _ask(channel, request + signer.sign(request), sequence + 1, timeout)
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", None) or str(error) or f"no answer in {timeout:g} s"
        raise Error(f"cannot reach Control at {host}:{port} ({cause}); {doubt}") from None
    if status != _DONE:
        raise Error(f"the guest has kept its program: {text}")
