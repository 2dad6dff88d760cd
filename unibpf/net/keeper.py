"""The process that holds a topology's namespaces and works in them.

It leaves the host's network before it does anything. Without root it also enters a user namespace,
which a process with threads cannot do. When its owner ends, so does its process group, and nothing
is then left to hold the namespaces.
"""

from __future__ import annotations

import ctypes
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from unibpf.errors import Error
from unibpf.net import tap

LONGEST = 1 << 16
_NEW_USER, _NEW_NET = 0x10000000, 0x40000000


def _call(name: str, *arguments: int) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _netlink(command: str, action: str, links: dict[str, str], **fields: Any) -> None:
    """`links` are the fields that take an interface's index, with its name."""
    from pyroute2 import IPRoute

    indexes = {field: socket.if_nametoindex(name) for field, name in links.items()}
    with IPRoute() as route:
        getattr(route, command)(action, **fields, **indexes)


def _leave_host() -> bool:
    """Returns whether that took a user namespace."""
    with suppress(PermissionError):
        _call("unshare", _NEW_NET)
        return False
    maps = {"setgroups": "deny", "uid_map": f"0 {os.geteuid()} 1", "gid_map": f"0 {os.getegid()} 1"}
    _call("unshare", _NEW_USER | _NEW_NET)
    for name, text in maps.items():
        Path("/proc/self", name).write_text(text)
    return True


def _namespace() -> int:
    _call("unshare", _NEW_NET)
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _set(name: str, value: str) -> None:
    Path("/proc/sys/net", name).write_text(value)


def _make_tap(name: str) -> None:
    if tap.exists(name):
        raise Error("an interface has that name")
    os.close(tap.attach(name, create=True))


def _socket(family: int, kind: int, protocol: int) -> int:
    return socket.socket(family, kind, protocol).detach()


_JOBS: dict[str, Any] = {"namespace": _namespace, "netlink": _netlink, "set": _set}
_JOBS |= {"start": _leave_host, "make tap": _make_tap}
_OPENERS: dict[str, Any] = {"socket": _socket, "tap": tap.attach}


def _answer(request: bytes, asker: socket.socket) -> None:
    job, namespace, fields = json.loads(request)
    opened = []
    try:
        if namespace is not None:
            _call("setns", namespace, _NEW_NET)
        if job in _OPENERS:
            opened.append(_OPENERS[job](**fields))
        reply = {"value": None if opened else _JOBS[job](**fields)}
    except Exception as error:  # pyroute2 has many kinds, and the owner must hear of each
        reply = {"error": str(error.args[-1] if error.args else error)}
    with suppress(OSError):  # it has given up
        socket.send_fds(asker, [json.dumps(reply).encode()], opened)
    for descriptor in opened:
        os.close(descriptor)


def main(owner: int) -> None:
    """Each request comes on standard input, with a socket for its reply."""
    try:
        requests, ended = socket.socket(fileno=0), os.pidfd_open(owner)
        while ended not in select.select([0, ended], [], [])[0]:
            request, descriptors, _, _ = socket.recv_fds(requests, LONGEST, 1)
            if not request:
                break
            with socket.socket(fileno=descriptors[0]) as asker:
                _answer(request, asker)
    finally:
        os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    main(int(sys.argv[1]))
