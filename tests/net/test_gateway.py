"""programs/net/gateway.click, between a host on device 0 and a router on device 1."""

import pytest
from scapy.layers.inet import ICMP, IP, TCP, UDP, fragment
from scapy.layers.l2 import ARP, Ether

import unibpf
from tests.net.flows import INSIDE, OUTSIDE, PEER, ip

OWN_MACS = ["02:00:00:00:00:10", "02:00:00:00:00:11"]
NEIGHBOURS = {INSIDE: "02:00:00:00:00:20", "192.0.2.254": "02:00:00:00:00:21"}


@pytest.fixture
def send():
    """Sends IP packets to a device, answers ARP, and gives the IP packets that leave by each."""

    def send(device, *packets):
        head = Ether(src=list(NEIGHBOURS.values())[device], dst=OWN_MACS[device])
        guest.pipeline.feed([head / packet for packet in packets], device)
        return [list(receive(n)) for n in range(2)]

    def receive(device):
        for frame in map(Ether, map(bytes, guest.pipeline.collect(device))):
            if ARP in frame:
                mac = NEIGHBOURS[frame.pdst]
                answer = ARP(op=2, hwsrc=mac, psrc=frame.pdst, hwdst=frame.src, pdst=frame.psrc)
                guest.pipeline.feed([Ether(src=mac, dst=frame.src) / answer], device)
                yield from receive(device)
            else:
                assert (frame.src, frame.dst) == (OWN_MACS[device], [*NEIGHBOURS.values()][device])
                yield bytes(frame[IP])

    macs = {f"MAC{n}": mac for n, mac in enumerate(OWN_MACS)}
    configuration = unibpf.Configuration.read("programs/net/gateway.click", macs)
    with unibpf.local(pipeline=configuration, clock=0) as guest:
        yield send


def routed(*arguments):
    return bytes(ip(*arguments, ttl=63))


@pytest.mark.parametrize(
    ("ask", "answer"),
    [
        (TCP(sport=4000, dport=80), TCP(sport=80, dport=4000)),
        (UDP(sport=4000, dport=7), UDP(sport=7, dport=4000)),
        (ICMP(id=4000), ICMP(type=0, id=4000)),
    ],
    ids=["tcp", "udp", "ping"],
)
def test_only_answers_and_errors_come_in(send, ask, answer):
    assert send(1, ip(answer, PEER, OUTSIDE)) == [[], []]
    assert send(0, ip(ask)) == [[], [routed(ask, OUTSIDE)]]
    assert send(1, ip(answer, PEER, OUTSIDE), ip(answer, PEER, INSIDE)) == [
        [routed(answer, PEER, INSIDE)],
        [],
    ]
    assert send(1, ip(ICMP(type=3) / routed(ask, OUTSIDE), PEER, OUTSIDE)) == [
        [routed(ICMP(type=3) / routed(ask), PEER, INSIDE)],
        [],
    ]


def test_nothing_leaves_untranslated(send):
    forged, local = ip(UDP(), "172.16.0.1"), ip(UDP(), INSIDE, "10.0.0.9")
    assert send(0, forged, local, ip(bytes(9), proto=47), ip(UDP(), chksum=1)) == [[], []]


def test_fragments_are_translated_whole(send):
    datagram = UDP(sport=4000) / bytes(200)
    assert send(0, *fragment(ip(datagram), 64)[::-1]) == [[], [routed(datagram, OUTSIDE)]]


def test_the_gateway_answers_a_ping_and_a_traceroute(send):
    answers, leaked = send(0, ip(ICMP(), INSIDE, "10.0.0.1"), ip(UDP(), ttl=1))
    assert [(IP(each).src, IP(each).type) for each in answers] == [
        ("10.0.0.1", 0),
        ("10.0.0.1", 11),
    ]
    assert leaked == []
