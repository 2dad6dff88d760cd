"""The configurations under programs/net that have no program of their own."""

from pathlib import Path

import pytest
from scapy.layers.inet import ICMP, IP, IPOption, defragment, fragment
from scapy.layers.l2 import Ether

import unibpf
from tests.net.packets import EVERYONE, HERE, THERE, arp, frame, ip, raw, udp
from unibpf.net.graph import default_mac


def source(name):
    return Path(f"programs/net/{name}.click").read_text()


def test_minimal(click):
    pipeline = click(source("minimal"))
    pipeline.feed([bytes(14)])
    assert pipeline.printed() == ["frame:   14 | 00000000 00000000 00000000 0000"]


def test_print_pings(click):
    pipeline = click(source("print_pings"))
    pipeline.feed(map(frame, [udp(), ip() / ICMP(id=1, seq=2), ip() / ICMP(type=0)]))
    assert pipeline.printed() == ["ping: 0.000000: 10.0.0.2 > 10.0.1.2: icmp echo (1, 2)"]


def test_switch(click):
    pipeline = click(source("switch"))
    there, back = raw(frame(udp(), HERE, THERE)), raw(frame(udp()))
    assert (pipeline.process(there, 0, 1), pipeline.process(back, 1, 0)) == (there, back)
    assert not pipeline.process(back, 0, 1)


def test_the_router_finds_a_neighbour_in_every_guest(guest):
    router = guest.load_pipeline(unibpf.Configuration(source("router")))
    mac = default_mac(3)
    request = arp("who-has", "10.0.3.1", "10.0.3.2", mac)
    assert router.process([frame(udp(dst="10.0.3.2"))], 0, 3) == raw(request)
    forwarded = frame(udp(dst="10.0.3.2", ttl=63), mac, THERE)
    assert router.process([arp("is-at", "10.0.3.2", "10.0.3.1")], 3, 3) == raw(forwarded)
    reply = arp("is-at", "10.0.3.1", "10.0.3.2", mac, THERE, THERE)
    assert router.process([arp("who-has", "10.0.3.2", "10.0.3.1")], 3, 3) == raw(reply)


@pytest.fixture
def router(click):
    """It knows a neighbour on each port."""
    pipeline = click(source("router"))
    for n in range(4):
        pipeline.feed([arp("is-at", f"10.0.{n}.2", f"10.0.{n}.1")], n)
    return pipeline


@pytest.mark.parametrize(
    ("cause", "kind"),
    [
        (udp(ttl=1), (11, 0)),
        (udp(1500, flags="DF"), (3, 4)),
        (udp(dst="8.8.8.8"), (3, 0)),
        (udp(dst="10.0.2.1"), (3, 3)),
        (udp(dst="10.0.0.2"), (5, 1)),
        (udp(options=IPOption(b"\7\3\0\0")), (12, 0)),
    ],
    ids=["ttl", "size", "route", "port", "redirect", "option"],
)
def test_the_router_reports_errors(router, cause, kind):
    error = Ether(router.process([frame(cause)], 0, 0)[0])
    assert (error[IP].src, error[IP].dst) == ("10.0.0.1", "10.0.0.2")
    assert (error[ICMP].type, error[ICMP].code) == kind


def test_the_router_fragments(router):
    pieces = fragment(udp(1500, ttl=63), 1480)
    expected = raw(*(frame(each, default_mac(1), THERE) for each in pieces))
    assert router.process([frame(udp(1500))], 0, 1) == expected


def test_the_router_answers_a_long_ping(router):
    ping = ip(dst="10.0.0.1") / ICMP(id=5) / (b"x" * 4000)
    pieces = router.process(map(frame, fragment(ping, 1480)), 0, 0)
    (reply,) = defragment([IP(each[14:]) for each in pieces])
    assert bytes(reply[ICMP]) == bytes(ICMP(type=0, id=5) / (b"x" * 4000))


def test_the_router_keeps_broadcasts_to_their_link(router):
    groups = [frame(udp(dst=each)) for each in ("10.0.1.255", "224.0.0.9", "255.255.255.255")]
    router.feed([*groups, frame(udp(), dst=EVERYONE)], 0)
    assert not any(router.collect(n) for n in range(4))
