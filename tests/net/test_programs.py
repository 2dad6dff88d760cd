"""The network functions under programs/net."""

import random
from collections import Counter

import pytest
from scapy.layers.dns import DNS, DNSQR
from scapy.layers.inet import ICMP, TCP, UDP, IPOption_NOP, fragment
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import ARP, Dot1AD, Dot1Q, Ether

import unibpf
from tests.net.flows import INSIDE, OUTSIDE, PEER, damaged, ip, numbered_flows
from tests.net.packets import SECOND

ETHER = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02")
OPTIONS = [IPOption_NOP()] * 8
ASK = bytes(ETHER / ARP(hwsrc=ETHER.src, psrc=INSIDE, pdst=PEER))


def frame(payload, *addresses, **fields):
    return bytes(ETHER / ip(payload, *addresses, **fields))


def fragments(payload, **fields):
    return [bytes(ETHER / piece) for piece in fragment(ip(payload / bytes(99), **fields), 48)]


def flows(count):
    return [bytes(ETHER)[:12] + b"\x08\0" + packet for packet in numbered_flows(count)]


@pytest.fixture
def start(click):
    def start(program, settings="", kind="BPFFilter", inputs=1, outputs=1):
        settings = settings and f", SET {settings}"
        lines = [f"f :: {kind}(programs/net/{program}.c{settings})"]
        lines += [f"FromDevice({n}) -> [{n}]f" for n in range(inputs)]
        lines += [f"f[{n}] -> ToDevice({n})" for n in range(outputs)]
        return click(";".join(lines))

    return start


@pytest.fixture
def spread(start):
    """Gives the output of each packet that a balancer has sent on."""

    def spread(program, outputs, packets, settings=""):
        pipeline = start(program, f"outputs={outputs} {settings}", "BPFClassifier", 1, outputs)
        pipeline.feed(packets)
        where = {each.data: n for n in range(outputs) for each in pipeline.collect(n)}
        return [where.get(packet) for packet in packets]

    return spread


@pytest.mark.parametrize("program", ["port_filter", "rate_limiter", "dns_filter"])
def test_a_filter_drops_what_it_cannot_judge(start, program):
    whole = frame(TCP(dport=80), options=OPTIONS)
    unknown = [
        *(whole[:size] for size in range(1, len(whole))),
        *(frame(TCP(), **bad) for bad in ({"ihl": 4}, {"version": 6}, {"len": 19}, {"len": 22})),
        frame(bytes(8), proto=6, flags="MF"),
        bytes(ETHER / IPv6(src="::1", dst="::2") / TCP()),
        bytes(ETHER / Dot1Q() / Dot1Q() / Dot1Q() / ip(TCP())),
    ]
    assert start(program).process([*unknown, ASK, whole]) == [ASK, whole]


def test_ports_are_blocked_by_setting_and_by_map(start):
    pipeline = start("port_filter", "blocked_port=23")
    pipeline["f"].maps["blocked"][8080] = 0
    allowed = [frame(TCP(sport=23, dport=80)), frame(ICMP())]
    blocked = [
        frame(TCP(dport=23)),
        frame(UDP(dport=8080), options=OPTIONS),
        bytes(ETHER / Dot1AD() / Dot1Q() / ip(TCP(dport=8080))),
    ]
    first, *later = fragments(UDP(dport=23))
    assert pipeline.process([*blocked, *allowed, first, *later]) == allowed + later
    assert pipeline["f"].maps["blocked"][8080] == 2


def test_each_source_has_its_own_rate(start):
    pipeline = start("rate_limiter", "rate=10 burst=5")
    one, other = frame(UDP()), frame(UDP(), "10.0.0.3")
    assert pipeline.process([one] * 9 + [other] * 9) == [one] * 5 + [other] * 5
    for seconds, passed in ((0.25, 2), (0.05, 1), (60, 5)):
        pipeline.guest.clock += int(seconds * SECOND)
        assert len(pipeline.process([one] * 9)) == passed


@pytest.mark.parametrize("settings", ["rate=0", "burst=0"])
def test_a_limit_of_zero_passes_nothing(start, settings):
    assert start("rate_limiter", settings).process(flows(3)) == []


def test_round_robin_takes_turns(spread):
    assert spread("round_robin", 3, flows(7)) == [0, 1, 2, 0, 1, 2, 0]


@pytest.mark.parametrize("program", ["round_robin", "consistent_hash"])
def test_a_balancer_keeps_fragments_together(spread, program):
    packets = [ASK, frame(UDP())[:-1], *fragments(UDP(), id=7)]
    arp, short, *pieces = spread(program, 5, packets)
    assert (arp, short, len(pieces), len(set(pieces))) == (0, None, 3, 1)


def test_a_new_output_takes_its_share_and_no_other_flow_moves(spread):
    before, after = (spread("consistent_hash", outputs, flows(4000)) for outputs in (4, 5))
    assert {new for old, new in zip(before, after, strict=True) if old != new} == {4}
    assert all(700 < count < 900 for count in Counter(after).values())


def test_a_flow_stays_on_its_output(spread):
    packets = [frame(TCP(seq=n) / bytes(n), id=n, options=OPTIONS[:n]) for n in range(9)]
    assert len(set(spread("consistent_hash", 5, packets))) == 1
    assert len(set(spread("consistent_hash", 5, packets + fragments(TCP()), "by_ports=0"))) == 1


def test_the_outer_tag_is_stripped(start):
    plain, one, two = (
        bytes(head / ip(UDP()))
        for head in (ETHER, ETHER / Dot1Q(vlan=5), ETHER / Dot1AD() / Dot1Q(vlan=5))
    )
    pipeline = start("strip_vlan", kind="BPFRewriter")
    assert pipeline.process([plain, one, two, one[:17], plain[:13]]) == [plain, plain, one]


def query(*names):
    return UDP(dport=53) / DNS(qd=[DNSQR(qname=name) for name in names])


def test_a_name_is_blocked_with_all_below_it(start):
    pipeline = start("dns_filter")
    pipeline["f"].maps["blocked"]["ads.example"] = 0
    long = ("x" * 59 + ".") * 4
    blocked = ["ads.example", "ADS.Example", "a.b.ads.example", long + "x.ads.example"]
    allowed = ["example", "bads.example", "ads.example.org", long + "x.ads.exampl", "."]
    packets = [frame(query(name), options=OPTIONS) for name in allowed + blocked * 2]
    assert pipeline.process(packets) == packets[: len(allowed)]
    assert pipeline["f"].maps["blocked"]["ads.example"] == 8


def test_a_query_that_could_hide_a_name_is_dropped(start):
    head = bytes(query("a"))[8:20]
    names = [b"\3ads\xc0\4", b"\3ads", b"\x40" + bytes(99), b"\1a" * 128 + b"\0"]
    packets = [frame(UDP(dport=53) / (head + name)) + bytes(9) for name in names]
    packets += [frame(query("a", "b")), frame(TCP(dport=53)), fragments(query("a"))[0]]
    assert start("dns_filter").process(packets) == []


@pytest.fixture
def nat(start):
    return start("nat", "address=0xc0000201 timeout=10 tcp_timeout=100", "BPFClassifier", 2, 2)


@pytest.mark.parametrize("options", [[], OPTIONS])
@pytest.mark.parametrize(
    ("ask", "answer"),
    [
        (lambda port: TCP(sport=port, dport=80), lambda port: TCP(sport=80, dport=port)),
        (lambda port: UDP(sport=port, dport=7), lambda port: UDP(sport=7, dport=port)),
        (lambda port: UDP(sport=port, chksum=0), lambda port: UDP(dport=port, chksum=0)),
        (lambda port: ICMP(id=port), lambda port: ICMP(type=0, id=port)),
    ],
)
def test_the_nat_translates_both_ways(nat, ask, answer, options):
    def data(payload, *addresses):
        return frame(payload / b"odd", *addresses, options=options)

    assert nat.process([data(ask(1234))] * 2) == [data(ask(49152), OUTSIDE)] * 2
    strangers = [
        data(answer(49152), "198.51.100.8", OUTSIDE),
        data(answer(49152), PEER, INSIDE),
        *(data(answer(port), PEER, OUTSIDE) for port in (1234, 49153)),
    ]
    back = nat.process([*strangers, data(answer(49152), PEER, OUTSIDE)], 1, 1)
    assert back == [data(answer(1234), PEER, INSIDE)]


@pytest.mark.parametrize(("flags", "seconds"), [("S", 10), ("A", 100), ("FA", 10), ("R", 10)])
@pytest.mark.parametrize("late", [False, True])
def test_only_an_open_connection_lasts(nat, flags, seconds, late):
    answer = frame(TCP(sport=80, dport=49152, flags="A"), PEER, OUTSIDE)
    nat.feed([frame(TCP(dport=80))])
    nat.process([answer], 1, 1)
    nat.process([frame(TCP(dport=80, flags=flags))])
    nat.guest.clock += seconds * SECOND - (not late)
    assert len(nat.process([answer], 1, 1)) == (not late)


def test_a_full_nat_keeps_its_flows_until_they_time_out(nat):
    packets = flows(16400)
    out = nat.process(packets)
    assert len({packet[34:36] for packet in out}) == len(out) == 16384
    assert nat["f"].globals["no_free_port"] == 16
    assert nat.process(packets[:100]) == out[:100]
    nat.guest.clock += 10 * SECOND
    assert len(nat.process(packets[-16:])) == 16


def test_the_nat_drops_what_it_cannot_translate(nat):
    assert (
        nat.process([ASK, frame(ICMP(type=3)), frame(bytes(9), proto=47), *fragments(UDP())]) == []
    )


@pytest.mark.parametrize("program", ["port_filter", "dns_filter", "consistent_hash", "nat"])
def test_damaged_frames_cause_no_fault(start, program):
    seeds = [frame(each, options=OPTIONS) for each in (query("a.example"), TCP(), ICMP())]
    pipeline = start(program, kind="BPFClassifier", outputs=3)
    pipeline.feed(damaged(random.Random(1), seeds, 3000))
    assert pipeline["f"].counters.packets > 2500
    assert pipeline["f"].status.faults == 0


def test_a_program_migrates_by_itself(start):
    pipeline = start("migration/first")
    pipeline.process(flows(7))
    pipeline["f"].replace("programs/net/migration/in_program.c")
    assert len(pipeline.process(flows(7))) == 3
    assert pipeline["f"].maps["wide_packets"][0] == 14


def test_the_host_migrates_for_a_program(start):
    def widen(old, new):
        new.maps["packets"][0] = old.maps["packets"][0]

    pipeline = start("migration/first")
    pipeline.process(flows(7))
    with pytest.raises(unibpf.Error, match="map packets has changed its layout"):
        pipeline["f"].replace("programs/net/migration/by_host.c")
    pipeline["f"].replace("programs/net/migration/by_host.c", migrate=widen)
    assert len(pipeline.process(flows(7))) == 3
