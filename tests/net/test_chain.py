"""The chain of programs/net/chain: a firewall, a balancer and two servers, each in a VM."""

import os
import socket

import pytest
from scapy.layers.inet import ICMP, IP

import unibpf
from programs.net.chain import run
from tests.support import eventually

PATIENCE = 30


@pytest.fixture
def chain(topology, held):
    return held(run.running())


def test_requests_are_filtered_and_balanced(chain):
    assert run.ask(chain.client, 7, 200, PATIENCE) == "12" * 100
    assert run.ask(chain.client, 23, 3, 0.01) == "---"
    eventually(lambda: chain.firewall.pipeline[1].counters.drops == {"filtered": 3})
    assert chain.balancer.pipeline[1].counters.packets == 200


def test_the_kernel_accepts_the_answers(chain):
    with chain.client.socket(kind=socket.SOCK_DGRAM) as udp:
        udp.settimeout(PATIENCE)
        for size in (1, 2, 99, 1472):
            udp.sendto(data := os.urandom(size), (run.SERVICE, 7))
            answer, sender = udp.recvfrom(2000)
            assert (answer[1:], sender) == (data[1:], (run.SERVICE, 7))
    with chain.client.socket(kind=socket.SOCK_RAW, protocol=socket.IPPROTO_ICMP) as ping:
        ping.settimeout(PATIENCE)
        ping.sendto(bytes(ICMP(seq=5) / b"ping"), (run.SERVICE, 0))
        answer = IP(ping.recv(2000))
        assert (answer.src, answer[ICMP].type, answer[ICMP].seq) == (run.SERVICE, 0, 5)


def test_it_changes_while_it_runs(chain):
    (chain.share / "open").write_bytes(bytes(unibpf.sign("programs/net/port_filter.c")))
    unibpf.reconfigure(run.FIREWALL, 1, "open", namespace=chain.operator, timeout=PATIENCE)
    assert run.ask(chain.client, 23, 2, PATIENCE) == "12"
    chain.balancer.pipeline[1].replace("programs/net/consistent_hash.c")
    assert {run.ask(chain.client, 7, 3, PATIENCE) for _ in range(40)} == {"111", "222"}


@pytest.mark.usefixtures("topology")
def test_the_example(capsys):
    run.main()
    *answers, kept = (line.split()[-1] for line in capsys.readouterr().out.splitlines())
    assert answers == ["12121212", "--", "12"]
    assert kept in ("1" * 8, "2" * 8)
