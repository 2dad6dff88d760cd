"""The elements for IP headers, routes and options."""

import random
from ipaddress import IPv4Address, IPv4Network

import pytest
from scapy.layers.inet import ICMP, IP, TCP, IPOption

import unibpf
from tests.net.packets import SECOND, SHOW_NEXT_HOP, Bench, frame, ip, raw, udp

OWN = "0a000001"


def with_option(digits, **fields):
    return udp(options=IPOption(bytes.fromhex(digits)), **fields)


def test_checking_a_header(click):
    check = Bench(click, "CheckIPHeader(14, INTERFACES 10.0.0.1/24)", "Null")
    good = raw(*map(frame, (udp(), with_option("01010100"), udp(src="0.0.0.0", dst="10.0.0.1"))))
    assert check(*(each + bytes(9) for each in good)) == good
    bad = [udp(version=6), udp(ihl=4), udp(len=19), udp(len=49), udp(chksum=1)]
    bad += [udp(src=source) for source in ("10.0.0.255", "0.0.0.0", "255.255.255.255")]
    assert not check(*map(frame, bad), good[0][:33], b"")
    assert check.drops == {
        "bad version": 1,
        "bad header length": 1,
        "bad length": 2,
        "bad checksum": 1,
        "bad source": 3,
        "too short": 2,
    }
    lenient = Bench(click, "CheckIPHeader(CHECKSUM false)", outputs=2)
    assert lenient(udp(chksum=1), udp(ihl=4)) == [raw(udp(chksum=1)), raw(udp(ihl=4))]


@pytest.mark.parametrize(
    ("element", "hop"),
    [
        ("CheckIPHeader", "10.0.1.2"),
        ("GetIPAddress(12)", "10.0.0.2"),
        ("GetIPAddress(IP dst)", "10.0.1.2"),
        ("SetIPAddress(9.9.9.9)", "9.9.9.9"),
        ("StaticIPLookup(0/0 8.8.8.8 0)", "8.8.8.8"),
    ],
)
def test_the_next_hop(click, element, hop):
    assert IP(*Bench(click, element, after=SHOW_NEXT_HOP)(udp())).dst == hop


@pytest.mark.parametrize("count", [3, 200, 10_000])
def test_the_longest_route_wins(click, count):
    chance = random.Random(count)
    anchors = [chance.getrandbits(32) for _ in range(count // 3)]

    def nearby():
        return chance.choice(anchors) ^ chance.getrandbits(chance.randint(0, 24))

    routes = [
        (IPv4Network((nearby(), chance.randint(9, 32)), strict=False), chance.randrange(3))
        for _ in range(count)
    ]
    table, expected = dict(reversed(routes)), [[], [], [], []]
    addresses = [IPv4Address(nearby()) for _ in range(1000)]
    for address in addresses:
        networks = (IPv4Network((address, n), strict=False) for n in range(32, 0, -1))
        expected[next((table[n] for n in networks if n in table), 3)].append(address.packed)
    text = ", ".join(f"{network} {port}" for network, port in routes)
    lookup = Bench(click, f"LinearIPLookup({text})", "GetIPAddress(0)", outputs=3)
    assert lookup(*(address.packed for address in addresses)) == expected[:3]
    assert lookup.drops.get("no route", 0) == len(expected[3])


def test_the_ttl_falls_and_the_checksum_holds(click):
    ids = range(0x6500, 0x6700)  # their checksums pass through 0
    assert Bench(click, "DecIPTTL")(*(ip(id=n) for n in ids)) == raw(
        *(ip(id=n, ttl=63) for n in ids)
    )
    packets = udp(ttl=1, dst="224.0.0.9"), udp(ttl=1), udp(ttl=0)
    sparing = Bench(click, "DecIPTTL(MULTICAST false)", outputs=2)
    assert sparing(*packets) == [raw(packets[0]), raw(*packets[1:])]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("0707040000000000", f"070708{OWN}00"),
        ("0707080909090900", "0707080909090900"),
        ("4408050000000000", "44080900000003e8"),
        ("440c0501" + "00" * 8, f"440c0d01{OWN}000003e8"),
        ("440c05030909090900000000", "440c0d0309090909000003e8"),
        ("440c05030808080800000000", "440c05030808080800000000"),
        ("4408090000000000", "4408091000000000"),
    ],
)
def test_routes_and_times_are_recorded(click, before, after):
    gateway = Bench(click, "IPGWOptions(10.0.0.1, 9.9.9.9)")
    gateway.pipeline.guest.clock = 86401 * SECOND
    assert gateway(with_option(before)) == raw(with_option(after))


@pytest.mark.parametrize(
    ("option", "pointer"),
    [("01820900", 22), ("01010182", 24), ("07030300", 22), ("01010702", 24), ("440405f0", 23)],
)
def test_a_bad_option_is_pointed_at(click, option, pointer):
    gateway = Bench(click, "IPGWOptions(10.0.0.1)", after="ICMPError(10.0.0.1, 12)", outputs=2)
    packet = bytes(ip(ihl=6, proto=17) / bytes.fromhex(option + "ff" * 8))
    passed, (error,) = gateway(packet)
    assert (passed, IP(error)[ICMP].ptr) == ([], pointer)


def test_only_the_source_of_an_error_is_fixed(click):
    fixed = Bench(click, "FixIPSrc(7.7.7.7)", "MarkIPHeader -> ICMPError(1.1.1.1, 3)")
    assert Bench(click, "CheckIPHeader")(*fixed(udp()))[0][12:16] == bytes([7] * 4)
    assert Bench(click, "FixIPSrc(7.7.7.7)")(udp()) == raw(udp())


def test_the_output_combo(click):
    packets = udp(), with_option("07030300"), udp(ttl=1), udp(100)
    results = [raw(udp(ttl=63)), [], raw(packets[1]), raw(packets[2]), raw(udp(100, ttl=63))]
    assert Bench(click, "IPOutputCombo(1, 10.0.0.1, 100)", outputs=5)(*packets) == results
    results[1] = raw(*packets)
    assert Bench(click, "IPOutputCombo(0, 10.0.0.1, 100)", outputs=5)(*packets) == results


ENDS, PORTS = "10.0.0.2 > 10.0.1.2:", "10.0.0.2.1000 > 10.0.1.2.2000:"


@pytest.mark.parametrize(
    ("packet", "line"),
    [
        (udp(), f"{PORTS} udp 28"),
        (bytes(udp())[:25], f"{PORTS} truncated-udp"),
        (udp(frag=2, flags="MF"), f"{ENDS} udp (frag 1:28@16+)"),
        (ip() / TCP(sport=1000, dport=2000, flags="SA"), f"{PORTS} S 0:1(1,40,40) ack 0 win 8192"),
        (ip() / ICMP(id=7, seq=8), f"{ENDS} icmp echo (7, 8)"),
        (ip() / ICMP(type=3, code=3) / udp(), f"{ENDS} icmp 10.0.1.2 unreachable port udp/2000"),
        (ip() / ICMP(type=11) / udp(), f"{ENDS} icmp timeexceeded transit"),
        (ip(proto=99), f"{ENDS} ip-proto-99"),
        (bytes(19), "truncated-ip"),
    ],
    ids=range(9),
)
def test_printing(click, packet, line):
    printer = Bench(click, "IPPrint(TIMESTAMP false)")
    assert printer(packet) == raw(packet)
    assert printer.pipeline.printed() == [line]


def test_printing_details(click):
    printer = Bench(click, "IPPrint(in, TTL true, PAINT true, PAYLOAD hex, MAXLENGTH 26)")
    printer(udp(40))
    assert printer.pipeline.printed() == [
        f"in: 0.000000: paint 0: ttl 64 {PORTS} udp 48",
        "  00010203 04050607 08090a0b 0c0d0e0f 10111213 14151617",
        "  1819",
    ]


@pytest.mark.parametrize(
    ("element", "message"),
    [
        ("CheckIPHeader(INTERFACES 1.1.1.1/8, BADSRC 2.2.2.2)", "not both"),
        ("GetIPAddress", "either OFFSET or IP"),
        ("SetIPAddress(1.1.1.1, ANNO 4)", "does not take ANNO"),
        ("LinearIPLookup(1.0.0.0/8 1)", "for one of its 1 outputs"),
        ("LinearIPLookup(1.0.0.0/255.0.255.0 0)", "an IP address or network"),
        ("IPPrint(OUTFILE x)", "does not take OUTFILE"),
        ("ICMPError(1.1.1.1, echo)", "TYPE must be one of"),
        ("ICMPError(1.1.1.1, unreachable, needfarg)", "needfrag"),
    ],
)
def test_refused_arguments(element, message):
    with pytest.raises(unibpf.Error, match=message):
        unibpf.Configuration(f"Idle -> {element} -> Discard")
