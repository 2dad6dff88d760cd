"""A NAT whose standby keeps its connections when the active VM is killed. It needs redis-server.

          ┌─ active ──┐
clients ──┤  (Redis)  ├── server
          └─ standby ─┘

This process plays the clients, the server, and the switch that turns to the standby.
"""

import os
import signal
import socket
import struct
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import unibpf

PIPELINE = Path(__file__).with_name("nat.click")
MAPS = ["bindings", "slots"]
CLIENT, OUTSIDE, SERVER = bytes([10, 0, 0, 2]), bytes([192, 0, 2, 1]), bytes([198, 51, 100, 7])
_UDP = struct.Struct("!12xH BxH4xBBH4s4s HHH2x 18x")
_PORTS = struct.Struct("!34xHH")


def datagram(source: bytes, source_port: int, destination: bytes, port: int) -> bytes:
    """Without checksums, which the NAT only mends."""
    return _UDP.pack(0x0800, 0x45, 46, 64, 17, 0, source, destination, source_port, port, 26)


class Nat(NamedTuple):
    guest: unibpf.Guest
    inside: unibpf.HostCable
    outside: unibpf.HostCable

    def ask(self, ports: Iterable[int]) -> list[int]:
        """The client sends from each port. Gives the ports that the server sees."""
        frames = [datagram(CLIENT, port, SERVER, 53) for port in ports]
        self.inside.send(frames)
        return [_PORTS.unpack_from(each)[0] for each in self.outside.receive(len(frames))]

    def answer(self, ports: Iterable[int], patience: float = 10) -> list[int]:
        """The server sends to each port. Gives the client's ports that are reached."""
        frames = [datagram(SERVER, 53, OUTSIDE, port) for port in ports]
        self.outside.send(frames)
        return [_PORTS.unpack_from(each)[1] for each in self.inside.receive(len(frames), patience)]

    def kill(self) -> None:
        assert self.guest.pid
        os.kill(self.guest.pid, signal.SIGKILL)


@contextmanager
def nat() -> Iterator[Nat]:
    with (
        unibpf.HostCable() as inside,
        unibpf.HostCable() as outside,
        unibpf.boot(pipeline=PIPELINE, devices=[inside, outside]) as guest,
    ):
        yield Nat(guest, inside, outside)


def listens(path: Path) -> bool:
    """A socket's file is there a moment before its server takes connections."""
    with socket.socket(socket.AF_UNIX) as probe:
        return not probe.connect_ex(str(path))


@contextmanager
def own_store(folder: Path) -> Iterator[str]:
    """A server on a socket in the folder, with no port. Gives its URL."""
    path = folder / "redis"
    command = ["redis-server", "--port", "0", "--unixsocket", str(path), "--save", ""]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as server:
        try:
            while not listens(path):
                if server.poll() is not None:
                    raise SystemExit("redis-server did not start")
                time.sleep(0.005)
            yield f"unix://{path}"
        finally:
            server.kill()
            path.unlink(missing_ok=True)


def replica(of: Nat, name: str, store: str, timeout: float = 10) -> unibpf.Replica:
    return unibpf.Replica(
        of.guest, "nat", MAPS, store=store, group="nat", name=name, timeout=timeout
    )


def main() -> None:
    clients = range(2000, 3000)
    with ExitStack() as stack:
        keep = stack.enter_context
        store = keep(own_store(Path(keep(tempfile.TemporaryDirectory()))))
        active, standby = keep(nat()), keep(nat())
        first, second = keep(replica(active, "a", store)), keep(replica(standby, "b", store))
        first.promote()

        ports = active.ask(clients)
        print("Connections through the active VM:", len(ports))
        first.sync()  # what it has not published when it dies is lost
        active.kill()
        second.promote()
        print("It is killed. Answers that the standby delivers:", len(standby.answer(ports)))
        kept = sum(a == b for a, b in zip(ports, standby.ask(clients), strict=True))
        print("Connections that keep their port:", kept)


if __name__ == "__main__":
    main()
