"""A chain of four VMs, and a client that is an ordinary socket. It needs taps.

client ── firewall ── balancer ─┬─ server 1
             │                  └─ server 2
          operator
"""

import socket
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

import unibpf
from unibpf.net.topology import Namespace

HERE = Path(__file__).parent
SERVICE, FIREWALL = "10.0.0.80", "10.9.0.2"


class Chain(NamedTuple):
    client: Namespace
    operator: Namespace
    share: Path
    firewall: unibpf.Guest
    balancer: unibpf.Guest


@contextmanager
def running() -> Iterator[Chain]:
    with ExitStack() as stack:
        keep = stack.enter_context
        network, share = keep(unibpf.Topology()), Path(keep(tempfile.TemporaryDirectory()))
        client, operator = network.namespace("client"), network.namespace("operator")
        front = client.tap("eth0", "10.0.0.1/24", mac="02:00:00:00:00:01")
        control = operator.tap("eth0", "10.9.0.1/24")
        middle, *backs = (keep(unibpf.Cable()) for _ in range(3))

        for number, cable in enumerate(backs, 1):
            own = {"NUMBER": number, "MAC0": f"02:00:00:00:01:0{number}"}
            keep(unibpf.boot(pipeline=HERE / "server.click", parameters=own, devices=[cable]))
        balancer = keep(unibpf.boot(pipeline=HERE / "balancer.click", devices=[middle, *backs]))
        links = [front, middle, control]
        firewall = keep(unibpf.boot(pipeline=HERE / "firewall.click", devices=links, share=share))
        yield Chain(client, operator, share, firewall, balancer)


def ask(client: Namespace, port: int, count: int, timeout: float = 30) -> str:
    """The number of the server that answers each request of one flow, or a dash."""
    answers = ""
    with client.socket(kind=socket.SOCK_DGRAM) as channel:
        channel.settimeout(timeout)
        channel.connect((SERVICE, port))
        for _ in range(count):
            channel.send(b"?")
            try:
                answers += channel.recv(1).decode()
            except TimeoutError:
                answers += "-"
    return answers


def main() -> None:
    with running() as chain:
        print("The servers take turns:  ", ask(chain.client, 7, 8))
        print("Port 23 is blocked:      ", ask(chain.client, 23, 2, timeout=0.2))

        opened = unibpf.sign(HERE.parent / "port_filter.c")
        (chain.share / "open.bundle").write_bytes(bytes(opened))
        unibpf.reconfigure(FIREWALL, 1, "open.bundle", namespace=chain.operator)
        print("The operator opens it:   ", ask(chain.client, 23, 2))

        chain.balancer.pipeline["balance"].replace(HERE.parent / "consistent_hash.c")
        print("A flow keeps its server: ", ask(chain.client, 7, 8))


if __name__ == "__main__":
    main()
