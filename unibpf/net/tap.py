"""Opens a tap of the calling thread's network namespace."""

from __future__ import annotations

import fcntl
import os
import socket
import struct

from unibpf.errors import Error

_REQUEST = struct.Struct("16sH22x")  # struct ifreq
_ATTACH, _PERSIST = 0x400454CA, 0x400454CB
_PLAIN_TAP = 0x0002 | 0x1000  # IFF_TAP and IFF_NO_PI


def exists(name: str) -> bool:
    """Whether any interface has this name."""
    return name in (each for _, each in socket.if_nameindex())


def attach(name: str, *, create: bool = False) -> int:
    """Returns a descriptor. Linux would make a tap that is missing, so this looks first."""
    if not create and not exists(name):
        raise Error(f"there is no tap {name}; make it with: sudo ip tuntap add {name} mode tap")
    try:
        descriptor = os.open("/dev/net/tun", os.O_RDWR)
    except OSError as error:
        raise Error(f"a tap needs /dev/net/tun: {error.strerror}") from None
    try:
        fcntl.ioctl(descriptor, _ATTACH, _REQUEST.pack(os.fsencode(name), _PLAIN_TAP))
        if create:
            fcntl.ioctl(descriptor, _PERSIST, 1)
    except OSError as error:
        os.close(descriptor)
        hint = "it must be a tap with one queue, that you may use and that nothing else has open"
        raise Error(f"cannot use {name} ({error.strerror}): {hint}") from None
    return descriptor
