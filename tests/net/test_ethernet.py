"""The elements for Ethernet and ARP."""

import pytest
from scapy.layers.l2 import ARP, Dot1Q, Ether

import unibpf
from tests.net.packets import EVERYONE, HERE, SECOND, THERE, Bench, arp, frame, raw, udp


def test_encap_and_mirror(click):
    assert Bench(click, f"EtherEncap(0x800, {THERE}, {HERE})")(udp()) == raw(frame(udp()))
    mirror = Bench(click, "EtherMirror")
    assert mirror(frame(udp()), bytes(13)) == raw(frame(udp(), HERE, THERE))
    assert mirror.drops == {"too short": 1}


def test_stripping_a_vlan_header(click):
    frames = frame(Dot1Q(vlan=5) / udp()), frame(udp())
    assert Bench(click, "StripEtherVLANHeader")(*frames) == raw(udp(), udp())
    strict = Bench(click, "StripEtherVLANHeader(-1)", outputs=2)
    assert strict(*frames) == [raw(udp()), raw(frames[1])]


def test_broadcasts_are_known_by_how_they_came(click):
    pipeline = click("FromDevice -> Strip(1) -> it :: DropBroadcasts -> Unstrip(1) -> ToDevice")
    frames = [frame(udp(), dst=each) for each in (HERE, EVERYONE, "01:00:5e:00:00:01")]
    assert pipeline.process(frames) == raw(frames[0])
    assert pipeline["it"].counters.drops == {"broadcast": 2}


@pytest.fixture
def switch(click):
    ports = "".join(f"FromDevice({n}) -> [{n}] it [{n}] -> ToDevice({n});" for n in range(3))
    return click(f"it :: EtherSwitch(TIMEOUT 10); {ports}")


def reached(switch, port, src, dst):
    switch.feed([frame(udp(), src, dst)], port)
    return [n for n in range(3) if switch.collect(n)]


def test_a_switch_learns_and_forgets(switch):
    assert reached(switch, 0, HERE, THERE) == [1, 2]
    assert reached(switch, 2, THERE, HERE) == [0]
    assert reached(switch, 1, THERE, EVERYONE) == [0, 2]
    assert reached(switch, 0, HERE, THERE) == [1]
    assert reached(switch, 1, HERE, THERE) == []
    assert switch["it"].counters.drops == {"for the port it came from": 1}
    switch.guest.clock = 10 * SECOND
    assert reached(switch, 0, HERE, THERE) == [1, 2]


def test_a_full_switch_forgets_the_longest_silent(switch):
    reached(switch, 0, HERE, THERE)
    switch.feed([bytes(6) + b"\6\0" + n.to_bytes(4, "big") + bytes(48) for n in range(8192)], 1)
    assert switch["it"].counters[3] == {"count": 8192, "evictions": 1}
    switch.collect(0), switch.collect(2)
    assert reached(switch, 2, THERE, "06:00:00:00:00:01") == [1]
    assert reached(switch, 2, THERE, HERE) == [0, 1]


def test_the_responder_answers_for_the_longest_prefix(click):
    other = "02:00:00:00:00:09"
    responder = Bench(click, f"ARPResponder(10.0.0.1 11.0.0.1 {HERE}, 10.0.0.0/8 {other})")
    for wanted, answer in (("10.0.0.1", HERE), ("11.0.0.1", HERE), ("10.9.9.9", other)):
        reply = arp("is-at", wanted, "1.1.1.1", answer, THERE, THERE)
        assert responder(arp("who-has", "1.1.1.1", wanted)) == raw(reply)
    request = bytes(arp("who-has", "1.1.1.1", "10.0.0.1"))
    odd_sizes = request[:18] + b"\7" + request[19:]
    assert not responder(arp("who-has", "1.1.1.1", "12.0.0.1"), request[:-1], odd_sizes, reply)
    assert responder.drops == {"for another address": 1, "not an ARP request": 3}


def test_a_name_stands_for_one_address_and_not_its_network(click):
    pipeline = click(f"""AddressInfo(me 10.0.0.1 10.0.0.0/8 {HERE});
        FromDevice -> ARPResponder(me) -> ToDevice;
        FromDevice(1) -> SetIPAddress(10.0.0.2) -> q :: ARPQuerier(me) -> ToDevice(1);
        Idle -> [1] q""")
    assert len(pipeline.process(arp("who-has", "1.1.1.1", f"10.0.0.{n}") for n in range(3))) == 1
    assert pipeline.process([udp()], 1, 1) == raw(arp("who-has", "10.0.0.1", "10.0.0.2", HERE))


def querier(click, options=""):
    return click(f"""AddressInfo(me 10.0.1.1/24 {HERE});
        in :: FromDump(-) -> GetIPAddress(16)
            -> it :: ARPQuerier(me:ipnet, me {options}) -> ToDevice;
        replies :: FromDump(-) -> [1] it""")


def request_for(address, dst=EVERYONE):
    return arp("who-has", "10.0.1.1", address, HERE, dst=dst)


def answer(pipeline, address="10.0.1.2"):
    return pipeline.process([arp("is-at", address, "10.0.1.1")], "replies")


def test_packets_wait_for_the_reply(click):
    pipeline = querier(click)
    packets = [udp(id=n) for n in range(3)]
    framed = raw(*(frame(each, HERE, THERE) for each in packets))
    assert pipeline.process(packets, "in") == raw(request_for("10.0.1.2"))
    assert not pipeline.process([arp("is-at", "10.0.1.2", "10.0.1.1", EVERYONE)], "replies")
    assert answer(pipeline) == framed
    assert pipeline.process(packets, "in") == framed


def test_groups_need_no_request(click):
    pipeline = querier(click)
    hops = ["255.255.255.255", "10.0.1.255", "239.129.2.3", "0.0.0.0"]
    sent = pipeline.process([udp(dst=hop) for hop in hops], "in")
    assert [Ether(each).dst for each in sent] == [EVERYONE, EVERYONE, "01:00:5e:01:02:03"]
    assert pipeline["it"].counters.drops == {"no next hop": 1}


def test_requests_slow_down_and_waiting_ends(click):
    pipeline = querier(click, ", TIMEOUT 5")
    asked = []
    for tick in range(60):
        pipeline.guest.clock = tick * SECOND // 20
        asked += [tick] * len(pipeline.process([udp()], "in"))
    assert asked == [*range(0, 20, 2), 58]
    pipeline.guest.clock = 5 * SECOND
    pipeline.poll()
    assert pipeline["it"].counters.drops == {"no reply": 60}


def test_an_old_answer_is_checked_and_then_forgotten(click):
    pipeline = querier(click)
    answer(pipeline)
    pipeline.guest.clock = 60 * SECOND
    framed = frame(udp(), HERE, THERE)
    assert pipeline.process([udp()] * 2, "in") == raw(request_for("10.0.1.2", THERE), *[framed] * 2)
    pipeline.guest.clock = 301 * SECOND
    assert pipeline.process([udp()], "in") == raw(request_for("10.0.1.2"))


def test_a_scan_is_bounded_and_spares_known_neighbours(click):
    pipeline = querier(click, ", CAPACITY 10, ENTRY_CAPACITY 2")
    answer(pipeline)
    scan = [udp(dst=f"10.0.1.{n}") for n in range(100, 200)]
    assert [Ether(each)[ARP].pdst for each in pipeline.process(scan, "in")] == [p.dst for p in scan]
    assert pipeline["it"].counters.drops == {"too many waiting": 90}
    assert pipeline.process([udp()], "in") == raw(frame(udp(), HERE, THERE))
    assert (len(answer(pipeline, "10.0.1.189")), len(answer(pipeline, "10.0.1.190"))) == (0, 1)
    assert pipeline.process([udp()], "in") == raw(request_for("10.0.1.2"))


def test_jumbo_packets_do_not_wait(click):
    pipeline = querier(click, ", ENTRY_PACKET_CAPACITY 1")
    pipeline.feed([udp(9000)] * 20 + [udp()] * 2, "in")
    assert pipeline["it"].counters.drops == {"too long to wait": 20, "too many waiting": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Idle -> ARPResponder(10.0.0.1) -> Idle", "one Ethernet address"),
        ("Idle -> q :: ARPQuerier(1.1.1.1) -> Idle; Idle -> [1] q", "needs its argument ETH"),
        (f"Idle -> q :: ARPQuerier(1.1.1.1, {HERE}, TABLE t) -> Idle; Idle -> [1] q", "take TABLE"),
        (
            "Idle [0, 1, 2] => [0, 1, 2] s :: EtherSwitch [0, 1] -> Idle",
            "as many outputs as inputs",
        ),
    ],
)
def test_refused_arguments(text, message):
    with pytest.raises(unibpf.Error, match=message):
        unibpf.Configuration(text)
