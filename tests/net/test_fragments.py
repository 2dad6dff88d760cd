"""IPFragmenter and IPReassembler."""

import random

import pytest
from scapy.layers.inet import IP, IPOption, fragment

from tests.net.packets import SECOND, Bench, frame, ip, raw, udp


def piece(start, size, flags="MF", **fields):
    return ip(frag=start // 8, flags=flags, **fields) / bytes(size)


@pytest.mark.parametrize(("size", "mtu"), [(553, 576), (3000, 68), (65000, 1500), (65000, 9000)])
def test_fragments_fit_the_mtu(click, size, mtu):
    packet = udp(size)
    assert Bench(click, f"IPFragmenter({mtu})")(packet) == raw(*fragment(packet, mtu - 20 & ~7))


def test_a_fragment_is_cut_again(click):
    cut = Bench(click, "IPFragmenter(100)")
    assert cut(piece(800, 160)) == raw(piece(800, 80), piece(880, 80))
    assert not cut(piece(65528, 160), bytes(udp(200))[:150])
    assert cut.drops == {"bad length": 2}


def test_only_copied_options_are_repeated(click):
    options = IPOption(bytes.fromhex("0703040194040000"))
    first, second = Bench(click, "IPFragmenter(100)")(udp(100, options=options))
    assert (first[20:28], second[0], second[20:24]) == (bytes(options), 0x46, bytes(options)[4:])


def test_dont_fragment(click):
    fits, too_long = udp(72, flags="DF"), udp(73, flags="DF")
    assert Bench(click, "IPFragmenter(100)", outputs=2)(fits, too_long) == [
        raw(fits),
        raw(too_long),
    ]
    forced = Bench(click, "IPFragmenter(100, HONOR_DF false)")(too_long)
    assert [int(IP(each).flags) for each in forced] == [1, 0]


def test_reassembly_in_any_order(click):
    packets = [udp(size, id=n) for n, size in enumerate([10, 900, 3000, 9000, 65000] * 2)]
    pieces = [each for packet in packets for each in fragment(packet, 800)]
    random.Random(1).shuffle(pieces)
    join = Bench(click, "IPReassembler")
    assert sorted(join(*pieces)) == sorted(raw(*packets))
    assert join.pipeline["it"].counters[2:] == ({}, {"reassembled": 8, "incomplete": 0})


@pytest.mark.parametrize(
    ("before", "after"),
    [("Strip(14) -> CheckIPHeader", "Unstrip(14)"), ("CheckIPHeader(14)", "Null")],
)
def test_the_ethernet_header_is_kept(click, before, after):
    pieces = map(frame, reversed(fragment(udp(3000), 1000)))
    assert Bench(click, "IPReassembler", before, after)(*pieces) == raw(frame(udp(3000)))


def test_control_replies_to_a_reassembled_message(click):
    pipeline = click("""FromDevice(1) -> Strip(14) -> CheckIPHeader -> IPReassembler
        -> Control(UNAUTHENTICATED true); Idle -> ToDevice(1)""")
    names = b"".join(len(name).to_bytes(8, "little") + name for name in (b"a" * 99, b"b"))
    message = udp(0) / (b"control" + bytes(8) + names)
    pipeline.feed(map(frame, fragment(message, 64)), 1)
    pipeline.poll()
    (reply,) = pipeline.collect(1)
    assert reply.data[:6] == bytes(frame(message))[6:12]


@pytest.mark.parametrize(
    ("pieces", "drops"),
    [
        ([piece(0, 16), piece(8, 16)], {"overlapping fragments": 2}),
        ([piece(8, 8), piece(0, 24)], {"overlapping fragments": 2}),
        ([piece(8, 8, 0), piece(16, 8)], {"fragment past the end": 2}),
        ([piece(16, 8), piece(8, 8, 0)], {"fragment past the end": 2}),
        ([piece(0, 7), piece(8, 0), piece(65528, 8), bytes(piece(0, 8))[:-1]], {"bad fragment": 4}),
        ([piece(0, 32760), piece(32760, 32760, 0)], {"too long": 2}),
    ],
)
def test_bad_fragments(click, pieces, drops):
    join = Bench(click, "IPReassembler")
    assert not join(*pieces)
    assert join.pipeline["it"].counters[2:] == (drops, {"reassembled": 0, "incomplete": 0})


def test_a_repeated_fragment_does_no_harm(click):
    join = Bench(click, "IPReassembler")
    first, last = fragment(udp(100), 64)
    assert join(first, first, last) == raw(udp(100))
    assert join.drops == {"repeated fragment": 1}


def test_an_incomplete_datagram_times_out(click):
    join = Bench(click, "IPReassembler", outputs=2)
    join(piece(16, 8), piece(0, 8))
    join.pipeline.guest.clock = 30 * SECOND - 1
    assert join() == [[], []]
    join.pipeline.guest.clock = 30 * SECOND
    assert join() == [[], raw(piece(0, 8))]
    assert join.drops == {"timed out": 1}


@pytest.mark.parametrize(("size", "kept"), [(8, 16), (4000, 8)])
def test_a_flood_of_fragments_is_bounded(click, size, kept):
    join = Bench(click, "IPReassembler(HIMEM 16384)")
    assert not join(*(piece(8, size, id=n) for n in range(1000, 1100)))
    assert join.drops == {"too many fragments": 100 - kept}
    assert join(*fragment(udp(3000), 1000)) == raw(udp(3000))
