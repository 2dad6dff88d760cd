"""Packets for the tests of elements, and a way to run them through one."""

from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import ARP, Ether

SECOND = 10**9
HERE, THERE, EVERYONE = "02:00:00:00:00:01", "02:00:00:00:00:02", "ff:ff:ff:ff:ff:ff"
SHOW_NEXT_HOP = "UDPIPEncap(1.1.1.1, 1, DST_ANNO, 1)"


def ip(**fields):
    return IP(**{"src": "10.0.0.2", "dst": "10.0.1.2"} | fields)


def udp(size=20, **fields):
    return ip(**fields) / UDP(sport=1000, dport=2000) / bytes(n % 251 for n in range(size))


def frame(payload, src=THERE, dst=HERE):
    return Ether(src=src, dst=dst) / payload


def arp(op, psrc, pdst, hwsrc=THERE, hwdst="00:00:00:00:00:00", dst=EVERYONE):
    return frame(ARP(op=op, psrc=psrc, pdst=pdst, hwsrc=hwsrc, hwdst=hwdst), hwsrc, dst)


def raw(*packets):
    return [bytes(packet) for packet in packets]


class Bench:
    """One element, `it`, with a ToDump on each of its outputs and other elements around it."""

    def __init__(self, click, element, before="MarkIPHeader", after="Null", outputs=1):
        sinks = "".join(f"it[{n}] -> {after} -> out{n} :: ToDump(-);" for n in range(outputs))
        self.pipeline = click(f"in :: FromDump(-) -> {before} -> it :: {element}; {sinks}")
        self._outputs = outputs

    def __call__(self, *packets):
        """What leaves by its output, or by each if it has several."""
        self.pipeline.feed(packets, "in")
        left = [[p.data for p in self.pipeline.collect(f"out{n}")] for n in range(self._outputs)]
        return left if self._outputs > 1 else left[0]

    @property
    def drops(self):
        return self.pipeline["it"].counters.drops
