"""Starts QEMU, and makes sure that it ends when its owner does, and no sooner."""

from __future__ import annotations

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import weakref
from pathlib import Path

from unibpf.errors import Error
from unibpf.guests.machine import Machine
from unibpf.guests.settings import Settings

IMAGE_LINK = "image"  # beside the socket, for other clients
_LOG_SIZE = 4096

# A watcher waits for a pipe to close, which happens however its holder dies, then removes the
# folder and kills QEMU. PR_SET_PDEATHSIG would fire when the starting thread ends instead. The
# watcher shares QEMU's process group, so the group's number cannot have gone to anyone else.
_WATCHED = """
folder=$1 for_qemu=$2; shift 2
exec 3<&0 </dev/null 4>&2 2>&1
(
    exec >/dev/null 2>&1 4>&-
    for each in $for_qemu; do exec {each}>&-; done
    read -r _ <&3; rm -rf -- "$folder"; kill -KILL 0
) &
exec "$@" 3<&-
"""
_lifelines: set[int] = set()


def _drop_lifelines() -> None:
    """In a forked child, which must not keep its parent's VMs alive."""
    while _lifelines:
        os.close(_lifelines.pop())


os.register_at_fork(after_in_child=_drop_lifelines)


class Vm:
    """A QEMU process, and the private folder that holds its debug socket."""

    def __init__(self, machine: Machine, settings: Settings, *, detach: bool = False) -> None:
        with contextlib.ExitStack() as held:
            plugs = {}
            for number, device in machine.connected.items():
                kind, opened = device.plug()
                held.callback(os.close, opened)
                plugs[number] = kind, _raised(opened, held)
            command = machine.command(settings.command_line(), plugs)
            self._start(machine, command, [each for _, each in plugs.values()], detach)

    def _start(self, machine: Machine, command: list[str], plugs: list[int], detach: bool) -> None:
        folder = Path(tempfile.mkdtemp(prefix="unibpf-"))
        self.socket = folder / "console"
        self._log = bytearray()
        watched, lifeline = os.pipe()
        _lifelines.add(lifeline)
        try:
            with socket.socket(socket.AF_UNIX) as listener, contextlib.ExitStack() as held:
                # Made here, so that a client can connect before QEMU is up.
                listener.bind(str(self.socket))
                listener.listen()
                (folder / IMAGE_LINK).symlink_to(machine.path)
                descriptor = _raised(listener.fileno(), held)
                devices = [
                    *("-chardev", f"socket,id=debug,fd={descriptor},server=on,wait=off"),
                    *machine.device("serial", "max_ports=1"),
                    *("-device", "virtconsole,chardev=debug"),
                ]
                self._process = subprocess.Popen(
                    [
                        "bash",
                        "-pc",
                        _WATCHED,
                        "unibpf",
                        folder,
                        " ".join(map(str, [descriptor, *plugs])),
                        *command,
                        *devices,
                    ],
                    stdin=watched,
                    stdout=subprocess.PIPE,
                    # A detached QEMU holds its own lifeline, which the script moves to 4.
                    stderr=lifeline if detach else subprocess.STDOUT,
                    pass_fds=[descriptor, *plugs],
                    start_new_session=True,  # out of reach of the terminal's Ctrl-C
                )
        except OSError as error:
            _release(lifeline)
            shutil.rmtree(folder)
            raise Error(f"cannot start QEMU with a socket in {folder}: {error}") from None
        finally:
            os.close(watched)
        self.pid = self._process.pid
        self._reader = threading.Thread(
            target=_follow, args=(self._process, self._log), daemon=True
        )
        self._reader.start()
        self._stop = weakref.finalize(self, _stop, self._process, folder, lifeline, os.getpid())

    def log(self) -> bytes:
        """The end of what QEMU and the guest's serial port have printed."""
        self._reader.join(0.2)  # if QEMU is exiting, its last words are on their way
        with contextlib.suppress(ChildProcessError):
            # Once it has exited they are sure to come. It is not reaped, so it keeps its number.
            if os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                self._reader.join(5)
        return bytes(self._log)

    def wait(self) -> None:
        self._reader.join()

    def stop(self) -> None:
        self._stop()

    def disown(self) -> None:
        """Leaves a detached VM running when this process ends."""
        self._stop.detach()


def _raised(descriptor: int, held: contextlib.ExitStack) -> int:
    """A copy, since the script has its own use for the low numbers."""
    copy = fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, 10)
    held.callback(os.close, copy)
    return copy


def _follow(process: subprocess.Popen[bytes], log: bytearray) -> None:
    assert process.stdout
    with process.stdout:
        while chunk := os.read(process.stdout.fileno(), _LOG_SIZE):
            log += chunk
            del log[:-_LOG_SIZE]


def _release(lifeline: int) -> None:
    _lifelines.remove(lifeline)
    os.close(lifeline)


def _stop(process: subprocess.Popen[bytes], folder: Path, lifeline: int, owner: int) -> None:
    if os.getpid() != owner:  # this is a forked child, and the VM is its parent's
        return
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    _release(lifeline)
    shutil.rmtree(folder, ignore_errors=True)
