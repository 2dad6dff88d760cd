"""Cables that need no root: a pair of sockets, on which each frame follows its length."""

from __future__ import annotations

import contextlib
import os
import select
import socket
import struct
import threading
import time
import weakref
from collections.abc import Iterable
from functools import cache
from typing import Any, Self

from unibpf.errors import Error
from unibpf.net.pcap import bytes_of

_LENGTH = struct.Struct(">I")
_LONGEST_FRAME = 65535
_KEPT_BYTES = 64 << 20
_PIECE = 1 << 20
_AT_ONCE = int(socket.MSG_DONTWAIT | socket.MSG_NOSIGNAL)
# Whenever its guest gives it buffers, QEMU reads all that it can, and queues the excess without a
# limit. So one read must bring fewer frames than the guest gives at a time, which is REFILL in
# native/runtime/net/devices.c.
_FRAMES_A_READ = 120
_COST_OF_A_WRITE = 768  # about what Linux charges for a short one, and QEMU writes frame by frame


class Cable:
    """Joins two VMs: give it to each as a device. Frames are lost until its pipeline is up."""

    def __init__(self) -> None:
        self._ends = list(socket.socketpair())
        for end in self._ends:
            _hold(end, _FRAMES_A_READ * _COST_OF_A_WRITE)
        self._close = weakref.finalize(self, _close_all, self._ends)

    def take_end(self) -> socket.socket:
        """The caller must close it."""
        try:
            return self._ends.pop()
        except IndexError:
            raise Error("this cable has no free end") from None

    def close(self) -> None:
        """Closes the ends that no VM has."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {len(self._ends)} free for a VM>"


class HostCable(Cable):
    """Joins a VM and this process. A thread keeps up to 64 MiB of frames until they are received.

    One thread can send while another receives.
    """

    def __init__(self) -> None:
        super().__init__()
        self._socket = self.take_end()
        _hold(self._ends[0], 8 * _PIECE)  # the inbox has a limit of its own
        _hold(self._socket, _PIECE // 2)
        self._sending = threading.Lock()
        self._unsent = b""
        self._inbox = _Inbox(self._socket)
        self._hang_up = weakref.finalize(self, self._inbox.close)

    def send(self, frames: Iterable[Any], timeout: float = 10) -> None:
        """Each is bytes, or anything that `bytes()` takes. It waits while the VM is behind.

        It is an error if the VM takes nothing for `timeout` seconds. Some may then still arrive.
        """
        if isinstance(frames, str | bytes | bytearray):
            raise Error("send takes a list of frames; for one, write [frame]")
        whole = [each if type(each) is bytes else bytes_of(each, "frame") for each in frames]
        sizes = set(map(len, whole))
        if not sizes:
            return
        if min(sizes) < 1 or max(sizes) > _LONGEST_FRAME:
            raise Error(f"a frame has 1 to {_LONGEST_FRAME} bytes")
        heads = {size: _LENGTH.pack(size) for size in sizes}
        with self._sending:
            try:
                self._flush(timeout)  # or a frame that was cut off would garble the rest
                for at in range(0, len(whole), _FRAMES_A_READ):
                    batch = whole[at : at + _FRAMES_A_READ]
                    self._unsent = b"".join([heads[len(each)] + each for each in batch])
                    self._flush(timeout)
            except (OSError, ValueError):
                raise Error("the cable is closed, or its VM has stopped") from None

    def _flush(self, timeout: float) -> None:
        """A read ends at bytes that came with a descriptor, as unix(7) says. QEMU ignores it."""
        barrier = [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", _any_descriptor()))]
        while self._unsent:
            try:
                sent = self._socket.sendmsg([self._unsent], barrier, _AT_ONCE)
                self._unsent = self._unsent[sent:]
            except BlockingIOError:
                room = select.poll()
                room.register(self._socket, select.POLLOUT)
                if not room.poll(max(timeout, 0) * 1000):
                    raise Error(f"the VM has taken no frame for {timeout:g} s") from None

    def receive(self, count: int | None = None, timeout: float = 10) -> list[bytes]:
        """Waits for `count` frames, and returns fewer if none comes for `timeout` seconds or the
        VM has stopped. Without a count, it returns at once with those that have come."""
        frames: list[bytes] = []
        inbox = self._inbox
        with inbox.changed:
            inbox.take(frames, count)
            while len(frames) < (count or 0) and not inbox.ended and inbox.changed.wait(timeout):
                inbox.take(frames, count)
            inbox.take(frames, count)
        return frames

    def close(self) -> None:
        super().close()
        self._hang_up()


class _Inbox:
    """Reads all the time, so that a VM never waits for a process that is busy sending to it."""

    def __init__(self, end: socket.socket) -> None:
        self._socket, self._bytes, self._owner = end, bytearray(), os.getpid()
        self.changed, self.ended = threading.Condition(), False
        threading.Thread(target=self._fill, daemon=True).start()

    def _fill(self) -> None:
        piece = memoryview(bytearray(_PIECE))
        with contextlib.suppress(OSError):
            while not self.ended and (size := self._socket.recv_into(piece)):
                with self.changed:
                    self._bytes += piece[:size]
                    self.changed.notify_all()
                    self.changed.wait_for(lambda: len(self._bytes) < _KEPT_BYTES or self.ended)
                time.sleep(0.0002)  # waking this thread for each frame would slow QEMU down
        self._end()

    def take(self, frames: list[bytes], count: int | None) -> None:
        """Adds whole frames until there are `count`. The caller holds `changed`."""
        add, length_at = frames.append, _LENGTH.unpack_from
        while len(frames) != count:
            data, at = bytes(self._bytes[: _PIECE // 8]), 0
            size = len(data)
            for _ in range(size if count is None else count - len(frames)):
                if at + 4 > size or (end := at + 4 + length_at(data, at)[0]) > size:
                    break
                add(data[at + 4 : end])
                at = end
            if not at:
                break
            del self._bytes[:at]
            self.changed.notify_all()

    def _end(self) -> None:
        with self.changed:
            self.ended = True
            self.changed.notify_all()

    def close(self) -> None:
        if os.getpid() == self._owner:  # a forked child must not cut its parent's cable
            self._end()
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


@cache
def _any_descriptor() -> int:
    return os.open(os.devnull, os.O_RDONLY)


def _hold(end: socket.socket, size: int) -> None:
    """Linux doubles the size that is asked for."""
    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, size // 2)


def _close_all(ends: list[socket.socket]) -> None:
    while ends:
        ends.pop().close()
