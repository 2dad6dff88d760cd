"""IP packets between a host behind a NAT and its peer."""

from scapy.layers.inet import IP, UDP

INSIDE, OUTSIDE, PEER = "10.0.0.2", "192.0.2.1", "198.51.100.7"


def ip(payload, source=INSIDE, destination=PEER, **fields):
    return IP(src=source, dst=destination, **fields) / payload


def numbered_flows(count):
    """UDP from the ports 1 and up. With no checksum to make, there can be many."""
    model = bytes(ip(UDP(dport=7, chksum=0)))
    return [model[:20] + (n + 1).to_bytes(2) + model[22:] for n in range(count)]


def damaged(random, packets, count):
    """Each has a few bytes changed, and some are cut short."""
    for _ in range(count):
        data = bytearray(random.choice(packets))
        for _ in range(random.randrange(4)):
            data[random.randrange(len(data))] = random.choice([0, 1, 0x4F, random.randrange(256)])
        yield bytes(data[: random.randrange(1, 3 * len(data))])
