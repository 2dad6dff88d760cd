"""Whatever comes, no element stops the guest, keeps a buffer or loses a packet uncounted."""

import random
from functools import cache

import pytest
from scapy.layers.inet import ICMP, TCP, IPOption, fragment
from scapy.layers.l2 import Dot1Q

from tests.net.packets import HERE, SECOND, arp, frame, ip, raw, udp

OPTIONS = ["0707040000000000", "440c0501" + "00" * 8, "830708010101010194040000"]
ELEMENTS = {
    f"EtherEncap(1, {HERE}, {HERE})": 1,
    "EtherMirror": 1,
    "EtherSwitch": 3,
    "StripEtherVLANHeader": 1,
    "DropBroadcasts": 1,
    f"ARPResponder(10.0.0.0/8 {HERE})": 2,
    f"ARPQuerier(10.0.0.1, {HERE}, CAPACITY 9, ENTRY_CAPACITY 3)": 1,
    "CheckIPHeader(INTERFACES 10.0.0.1/8)": 2,
    "MarkIPHeader(65534)": 1,
    "GetIPAddress(IP dst)": 1,
    "SetIPAddress(1.1.1.1)": 1,
    "LinearIPLookup(10.0.0.0/8 0, 10.0.1.2 1)": 2,
    "DecIPTTL": 2,
    "FixIPSrc(1.1.1.1)": 1,
    "IPGWOptions(1.1.1.1)": 2,
    "IPOutputCombo(0, 1.1.1.1, 100)": 5,
    "IPFragmenter(68, false)": 2,
    "IPReassembler(HIMEM 8192)": 2,
    "IPPrint(PAYLOAD hex, MAXLENGTH 50)": 1,
    "UDPIPEncap(1.1.1.1, 1, DST_ANNO, 2)": 1,
    "SetUDPChecksum": 2,
    "CheckUDPHeader": 2,
    "ICMPError(1.1.1.1, parameterproblem)": 1,
    "ICMPPingResponder": 2,
}
INPUTS = {"EtherSwitch": 3, "ARPQuerier": 2}
MULTIPLYING = {"EtherSwitch", "IPOutputCombo", "IPFragmenter"}
ABSORBING = {"ARPQuerier", "IPReassembler"}


def sound():
    packets = [udp(), udp(2000), ip() / TCP(), ip() / ICMP(), ip() / ICMP(type=3, code=3) / udp()]
    packets += [udp(99, options=IPOption(bytes.fromhex(each))) for each in OPTIONS]
    packets += [*fragment(udp(100), 40), Dot1Q() / udp()]
    return raw(*map(frame, packets), *(arp(op, "10.0.1.2", "10.0.0.1") for op in (1, 2)))


@cache
def damaged():
    chance, packets = random.Random(1), sound()

    def damage(packet):
        for _ in range(chance.randrange(4)):
            byte = chance.choice([0, 255, chance.randrange(16), chance.randrange(256)])
            packet[chance.randrange(min(len(packet), 56))] = byte
        return bytes(packet[: chance.choice([None, None, chance.randrange(60)])])

    return [damage(bytearray(chance.choice(packets))) for _ in range(3000)]


@pytest.mark.parametrize("element", ELEMENTS, ids=lambda text: text.partition("(")[0])
def test_damaged_packets(click, element):
    name = element.partition("(")[0]
    # The header is unmarked, marked at the front, behind Ethernet, stripped, and checked.
    ways = [
        "Null",
        "Strip(14) -> MarkIPHeader",
        "MarkIPHeader(14)",
        "MarkIPHeader(14) -> Strip(40)",
    ]
    text = f"""in :: FromDump(-) -> way :: RoundRobinSwitch; it :: {element};
        port :: HashSwitch(3, 9);
        end :: Tee -> out :: ToDump(-); end[1] -> Unstrip(14) -> Discard;"""
    text += "".join(f"way[{n}] -> {way} -> port;" for n, way in enumerate(ways))
    text += "way[4] -> CheckIPHeader(14, CHECKSUM false) -> port;"
    text += "".join(f"port[{n}] -> [{n}] it;" for n in range(INPUTS.get(name, 1)))
    text += "".join(f"it[{n}] -> end;" for n in range(ELEMENTS[element]))
    pipeline = click(text)
    for _ in range(3):
        pipeline.process(damaged(), "in", "out")
        pipeline.process([frame(udp(9000))], "in", "out")
        pipeline.guest.clock += 400 * SECOND
        pipeline.poll()

    assert not any("no free buffer" in each.counters.drops for each in pipeline.values())
    came, left, drops, _ = pipeline["it"].counters
    accounted = sum(left) + sum(drops.values())
    assert sum(left)
    assert name in ABSORBING or (accounted >= came if name in MULTIPLYING else accounted == came)
