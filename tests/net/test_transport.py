"""The elements for UDP and ICMP."""

import pytest
from scapy.layers.inet import ICMP, IP, UDP, IPOption, IPOption_LSRR

from tests.net.packets import Bench, ip, raw, udp


def test_encapsulating(click):
    payloads = [b"", b"odd", bytes(range(256)) * 30]
    expected = [
        ip(id=n, ttl=250) / UDP(sport=123, dport=9) / each for n, each in enumerate(payloads)
    ]
    encap = Bench(click, "UDPIPEncap(10.0.0.2, ntp, 10.0.1.2, 9)")
    assert encap(*payloads, bytes(65507)) == raw(*expected)
    assert encap.drops == {"no room in front": 1}
    (bare,) = Bench(click, "UDPIPEncap(10.0.0.2, 1, 10.0.1.2, 9, false)")(b"x")
    assert IP(bare)[UDP].chksum == 0


def test_setting_a_checksum(click):
    setter = Bench(click, "SetUDPChecksum")
    sums_to_zero = bytes(ip() / UDP() / bytes(2))[26:28]
    for payload in (b"odd", sums_to_zero):
        assert setter(ip() / UDP(chksum=1) / payload) == raw(ip() / UDP() / payload)
    assert not setter(udp(flags="MF"), ip() / UDP(len=9), ip() / UDP(len=7))
    assert setter.drops == {"fragment": 1, "bad length": 2}


def test_checking_a_datagram(click):
    check = Bench(click, "CheckUDPHeader")
    routed = bytes(ip(options=IPOption_LSRR(routers=["9.9.9.9"])) / UDP())[:28]
    good = raw(udp(21), ip() / UDP(chksum=0), routed + bytes(ip(dst="9.9.9.9") / UDP())[20:])
    assert check(*good, ip() / UDP(chksum=1), ip() / UDP(len=9), ip() / ICMP()) == good
    assert check.drops == {"bad checksum": 1, "bad length": 1, "not UDP": 1}


@pytest.mark.parametrize(
    ("arguments", "header", "quoted"),
    [
        ("timeexceeded", ICMP(type=11), 548),
        ("unreachable, needfrag, PMTU 900, MTU 99", ICMP(type=3, code=4, nexthopmtu=900), 71),
        ("redirect, host", ICMP(type=5, code=1, gw="10.0.1.2"), 548),
    ],
)
def test_errors(click, arguments, header, quoted):
    causes = raw(udp(1000), udp(1))
    errors = [
        IP(src="1.1.1.1", dst="10.0.0.2", ttl=200, id=n) / header / cause[:quoted]
        for n, cause in enumerate(causes, 1)
    ]
    assert Bench(click, f"ICMPError(1.1.1.1, {arguments})", "CheckIPHeader")(*causes) == raw(
        *errors
    )


def test_what_causes_no_error(click):
    errors = Bench(click, "ICMPError(1.1.1.1, 3, 0, 10.0.1.255)")
    assert not errors(
        ip() / ICMP(type=11),
        udp(frag=1),
        *(udp(dst=each) for each in ("10.0.1.255", "224.0.0.1", "255.255.255.255")),
        *(udp(src=each) for each in ("10.0.1.255", "0.1.1.1", "127.0.0.1", "240.0.0.1")),
    )
    assert errors.drops == {
        "an ICMP error": 1,
        "a later fragment": 1,
        "broadcast": 3,
        "bad source": 4,
    }


def test_an_error_retraces_a_source_route(click):
    cause = udp(options=IPOption(bytes.fromhex("830f0c01010101020202020303030300")))
    (error,) = Bench(click, "ICMPError(1.1.1.1, 3)")(cause)
    assert error[20:32].hex() == "830b04020202020101010100"
    assert not Bench(click, "ICMPError(1.1.1.1, redirect)")(cause)


def test_pings_are_answered(click):
    responder = Bench(click, "ICMPPingResponder")
    for n, data in ((7, b"hello"), (0, b""), (0, bytes(9))):
        reply = IP(src="10.0.1.2", dst="10.0.0.2", ttl=255) / ICMP(type=0, id=n) / data
        assert responder(ip(flags="DF") / ICMP(id=n) / data) == raw(reply)
    assert not responder(udp(), reply, ip(flags="MF") / ICMP())
    assert responder.drops == {"not an echo request": 2, "fragment": 1}
