"""IPRewriter, IPRewriterPatterns, ICMPPingRewriter and ICMPRewriter."""

import random

import pytest
from scapy.layers.inet import ICMP, TCP, UDP, IPOption_NOP

import unibpf
from tests.net.flows import INSIDE, OUTSIDE, PEER, damaged, ip, numbered_flows
from tests.net.packets import SECOND

HIDE = f"pattern {OUTSIDE} 5000-5999# - - 0 1"
OPTIONS = [IPOption_NOP()] * 4
NAT = f"""
    IPRewriterPatterns(hide {OUTSIDE} 5000-5999# - -);
    FromDevice(0) -> MarkIPHeader -> flows :: IPRewriter(pattern hide 0 1);
    FromDevice(1) -> MarkIPHeader -> pings :: ICMPPingRewriter(pattern hide 0 1);
    FromDevice(2) -> MarkIPHeader -> errors :: ICMPRewriter(%s);
    flows => ToDevice(0), ToDevice(1);
    pings => Discard, Discard;
    errors => ToDevice(2), ToDevice(3);
"""


def data(*arguments, **fields):
    return bytes(ip(*arguments, **fields))


def ports(packets):
    return [int.from_bytes(packet[20:22]) for packet in packets]


def answer(packet):
    return packet[:12] + packet[16:20] + packet[12:16] + packet[22:24] + packet[20:22] + packet[24:]


@pytest.fixture
def rewriter(click):
    def rewriter(arguments=f"{HIDE}, drop", kind="IPRewriter", before=""):
        return click(f"""{before}; rw :: {kind}({arguments}) => ToDevice(0), ToDevice(1);
            FromDevice(0) -> MarkIPHeader -> [0] rw; FromDevice(1) -> MarkIPHeader -> [1] rw""")

    return rewriter


@pytest.mark.parametrize("options", [[], OPTIONS])
@pytest.mark.parametrize("header", [TCP(), UDP(), UDP(chksum=0)], ids=["tcp", "udp", "unsummed"])
@pytest.mark.parametrize(
    ("rule", "becomes"),
    [
        (HIDE, (OUTSIDE, 5000, PEER, 80)),
        ("keep 0 1", (INSIDE, 1234, PEER, 80)),
        ("pattern - - 10.9.9.9 8080 0 1", (INSIDE, 1234, "10.9.9.9", 8080)),
        (f"pattern {OUTSIDE} 1024-65535 - - 0 1", (OUTSIDE, 1234, PEER, 80)),
        (f"pattern {OUTSIDE} 10.9.9.9 77 0 1", (OUTSIDE, 77, "10.9.9.9", 80)),
        ("pattern 192.0.2.8/29# - 0 1", ("192.0.2.9", 1234, PEER, 80)),
    ],
)
def test_a_flow_is_rewritten_both_ways(rewriter, rule, becomes, header, options):
    def packet(source, sport, destination, dport):
        payload = header / b"odd"
        payload.sport, payload.dport = sport, dport
        return data(payload, source, destination, options=options)

    pipeline = rewriter(f"{rule}, drop")
    reply = packet(*becomes[2:], *becomes[:2])
    assert pipeline.process([reply], 1, 1) == []
    assert pipeline.process([packet(INSIDE, 1234, PEER, 80)] * 2) == [packet(*becomes)] * 2
    assert pipeline.process([reply], 1, 1) == [packet(PEER, 80, INSIDE, 1234)]
    assert pipeline["rw"].counters.drops == {"no such flow": 1}


def test_a_nat_in_every_guest(guest):
    pipeline = guest.load_pipeline(unibpf.Configuration(NAT % "flows"))
    packets = numbered_flows(1000)
    out = pipeline.process(packets)
    assert pipeline.process(map(answer, out), 0, 1) == [answer(packet) for packet in packets]


def test_a_udp_checksum_never_becomes_zero(rewriter):
    filler = data(UDP(sport=5000) / bytes(2), OUTSIDE)[26:28]
    assert rewriter().process([data(UDP() / filler)])[0][26:28] == b"\xff\xff"


def test_only_pass_lets_through_what_has_no_ports(rewriter):
    others = [data(ICMP()), data(UDP(), frag=1), data(TCP())[:37], data(UDP(), ihl=15), b"E" * 19]
    pipeline = rewriter(f"{HIDE}, pass 1")
    assert pipeline.process(others) == []
    assert pipeline["rw"].counters.drops == {"no TCP or UDP header": 5}
    assert pipeline.process([*others, data(UDP())], 1, 1) == [*others, data(UDP())]


@pytest.mark.parametrize("order", ["", "?", "#"])
def test_each_port_is_given_once_for_a_peer(rewriter, order):
    pipeline = rewriter(f"pattern {OUTSIDE} 1-500{order} - - 0 1, drop")
    given = ports(pipeline.process(numbered_flows(503)))
    assert sorted(given) == list(range(1, 501))
    assert (given == sorted(given)) == (order != "?")
    assert pipeline["rw"].counters.drops == {"no free port": 3}
    assert len(pipeline.process([data(UDP(dport=8)), data(TCP(dport=7))])) == 2


def test_inputs_share_the_turn_of_a_named_pattern(rewriter):
    pipeline = rewriter(
        "pattern p 0 1, pattern p 0 1", before="IPRewriterPatterns(p 1.1.1.1 7-9# - -)"
    )
    assert ports(pipeline.process([data(UDP())], 0) + pipeline.process([data(TCP())], 1)) == [7, 8]


def test_a_pattern_may_name_an_address(rewriter):
    before = f"p :: IPRewriterPatterns(hide way-out -); AddressInfo(way-out {OUTSIDE})"
    pipeline = rewriter("pattern hide 0 1, drop", before=before)
    assert pipeline.process([data(UDP())]) == [data(UDP(), OUTSIDE)]


def test_a_new_flow_never_takes_over_the_replies_of_another(rewriter):
    pipeline, (first, second) = rewriter(f"pattern {OUTSIDE} 9 - - 0 1, drop"), numbered_flows(2)
    (out,) = pipeline.process([first, second])
    assert pipeline.process([answer(out)], 1, 1) == [answer(first)]


def test_a_full_table_keeps_its_flows_until_they_time_out(rewriter):
    pipeline = rewriter(f"pattern {OUTSIDE} - - - 0 1, drop, MAPPING_CAPACITY 3000")
    packets = numbered_flows(9000)
    out = pipeline.process(packets[:3000])
    pipeline.guest.clock += 200 * SECOND
    assert pipeline.process(packets[3000:3010] + packets[:3000:2]) == out[::2]
    assert pipeline["rw"].counters.drops == {"the table is full": 10}
    pipeline.guest.clock += 200 * SECOND
    assert len(pipeline.process(packets[3000:6000])) == 1500
    assert len(pipeline.process(map(answer, out), 1, 1)) == 1500
    assert pipeline["rw"].counters.own == {
        "table_size": 3000,
        "capacity": 3000,
        "mapping_failures": 1510,
    }


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    ("talk", "seconds"),
    [
        (">S <SA >A", 20),
        (">PA >PA", 20),
        (">PA <PA", 30),
        (">PA <PA >FA", 30),
        (">PA <PA >FA <FA >A", 10),
        (">PA <PA <R", 10),
        (">PA <PA <R >S", 30),
        ("> <", 7),
        ("> > >", 7),
        ("> < >", 50),
    ],
)
def test_a_timeout_depends_on_what_was_said(rewriter, talk, seconds, late):
    """Each word is a direction and TCP's flags, or a direction alone for UDP."""

    def say(way, flags):
        header = TCP(flags=flags) / (b"data" * ("P" in flags)) if flags else UDP()
        packet = data(header)
        return (
            pipeline.process([answer(packet)], 1, 1) if way == "<" else pipeline.process([packet])
        )

    pipeline = rewriter("""keep 0 1, drop, TCP_DONE_TIMEOUT 10, TCP_NODATA_TIMEOUT 20s,
        TCP_TIMEOUT 30, UDP_TIMEOUT 1, UDP_GUARANTEE 7, UDP_STREAMING_TIMEOUT 50""")
    for word in talk.split():
        assert say(word[0], word[1:])
    pipeline.guest.clock += seconds * SECOND - (not late)
    assert len(say("<", word[1:])) == (not late)


@pytest.mark.parametrize(("annotates", "output"), [("true", 1), ("false", 0)])
def test_the_annotation_follows_the_destination(click, annotates, output):
    pipeline = click(f"""FromDevice -> CheckIPHeader
        -> IPRewriter(pattern - 10.9.9.9 0 0, DST_ANNO {annotates})
        -> StaticIPLookup({PEER}/32 0, 10.9.9.9/32 1) => ToDevice(0), ToDevice(1)""")
    assert len(pipeline.process([data(UDP())], 0, output)) == 1


def test_pings_are_told_apart_by_identifier(rewriter):
    pipeline = rewriter(f"{HIDE}, drop, TIMEOUT 10", "ICMPPingRewriter")
    hosts = {5000: INSIDE, 5001: "10.0.0.3"}
    replies = [data(ICMP(type=0, id=n), PEER, OUTSIDE) for n in (5000, 5001, 5002)]
    assert pipeline.process([*replies, *(data(ICMP(), host) for host in hosts.values())]) == [
        data(ICMP(id=n), OUTSIDE) for n in hosts
    ]
    assert pipeline.process([*replies, data(ICMP(id=5000), PEER, OUTSIDE), data(UDP())], 1, 1) == [
        data(ICMP(type=0), PEER, host) for host in hosts.values()
    ]
    pipeline.guest.clock += 10 * SECOND
    assert pipeline.process(replies, 1, 1) == []


def error(quote, to=OUTSIDE, kind=11):
    return data(ICMP(type=kind) / quote, "203.0.113.1", to)


@pytest.mark.parametrize("size", [32, 35, 99])
@pytest.mark.parametrize(
    ("header", "device"),
    [(lambda n: TCP(sport=n), 0), (lambda n: UDP(sport=n), 0), (lambda n: ICMP(id=n), 1)],
)
def test_an_error_goes_to_the_sender_of_what_it_quotes(click, header, device, size):
    before, after, unknown = (
        data(header(port) / b"words", source, options=OPTIONS)
        for port, source in ((7, INSIDE), (5000, OUTSIDE), (5001, OUTSIDE))
    )
    pipeline = click(NAT % "flows pings")
    pipeline.feed([before], device)
    others = [error(unknown), error(after, kind=13), error(after[:29])]
    assert pipeline.process([error(after[:size]), *others, before[:9]], 2, 2) == [
        error(before[:size], INSIDE)
    ]
    assert [packet.data for packet in pipeline.collect(3)] == others


def test_an_error_may_take_the_output_of_its_flow(click):
    pipeline = click(NAT % "flows:0")
    (out,) = pipeline.process([data(UDP())])
    assert pipeline.process([error(out), error(b"")], 2, 3) == [error(data(UDP()), INSIDE)]


def test_damaged_packets_keep_their_size_and_the_state_of_their_checksum(click):
    def marks(packet):
        return len(packet), int.from_bytes(packet[: max(20, packet[0] % 16 * 4)].ljust(60)) % 0xFFFF

    pipeline = click(NAT.replace("Discard, Discard", "ToDevice(0), ToDevice(1)") % "flows pings")
    seeds = [data(each / b"words", options=OPTIONS) for each in (TCP(), UDP(), ICMP())]
    seeds += [error(each) for each in pipeline.process(seeds) + pipeline.process(seeds, 1)]
    packets = list(damaged(random.Random(1), seeds, 6000))
    for device, name in enumerate(["flows", "pings", "errors"]):
        pipeline.feed(packets, device)
        out = [each.data for n in range(4) for each in pipeline.collect(n)]
        assert len(out) > 500
        assert {marks(each) for each in out} <= {marks(each) for each in packets}
        counters = pipeline[name].counters
        assert sum(counters.outputs) + sum(counters.drops.values()) == counters.packets


@pytest.mark.parametrize(
    ("element", "cause"),
    [
        ("IPRewriter(drop, drop)", "needs a rule for each input: it has 2 for 1"),
        ("IPRewriter(mapper)", "must be drop, pass OUTPUT, keep"),
        ("IPRewriter(keep 0 1)", "each output is a number from 0 to 0"),
        ("IPRewriter(pattern hde 0 0)", "did you mean hide"),
        ("IPRewriter(pattern - 9-1 - - 0 0)", "starts at its lower end"),
        ("IPRewriter(pattern - 1-65536 - - 0 0)", "a number from 1 to 65535"),
        ("IPRewriter(pattern 1.0.0.0/8 1 - - 0 0)", "has no ports"),
        ("IPRewriter(drop, REPLY_ANNO 3)", "does not take REPLY_ANNO"),
        ("IPRewriter(drop, UDP_TIMOUT 3)", "did you mean UDP_TIMEOUT"),
        ("ICMPPingRewriter(drop, MAPPING_CAPACITY other)", "MAPPING_CAPACITY must be a number"),
        ("ICMPRewriter(other)", "names of IPRewriter and ICMPPingRewriter elements"),
        ("Discard; IPRewriterPatterns(hide - -); Idle", "already a pattern hide"),
    ],
)
def test_a_mistake_is_named(element, cause):
    text = f"IPRewriterPatterns(hide - -); other :: Idle -> {element} -> Discard"
    with pytest.raises(unibpf.Error, match=cause):
        unibpf.Configuration(text)
