"""Seeded, varied packets."""

import random
import struct
from typing import NamedTuple

FIN, SYN, ACK = 0x01, 0x02, 0x10
ICMP, TCP, UDP = 1, 6, 17
_PORTS = {TCP: [22, 23, 80, 80, 80, 443, 443, 443, 8080], UDP: [53, 53, 443, 40000], ICMP: [1]}
# A segment size of 1460 or 1360, before or after a window scale, timestamps and the like.
_OPTIONS = [
    bytes.fromhex(each)
    for each in (
        "020405b4 0402080a 00010203 00000000 01030307",
        "020405b4 01030308 01010402",
        "01010402 01030306 02040550",
    )
]
_WORDS = b"www mail api static images news shop account video example cdn docs".split()
_REQUEST = b"GET /index.html HTTP/1.1\r\nHost: example.org\r\nAccept: */*\r\n\r\n" * 30


def packets(count: int, seed: int = 1) -> list[bytes]:
    """TCP and UDP over IPv4 in the usual mix of sizes, some with a VLAN tag or IP options."""
    chance = random.Random(seed)
    made = []
    for _ in range(count):
        options = chance.choice([0] * 9 + [8])
        payload = _REQUEST[: chance.choice([6] * 7 + [522] * 4 + [1446])]
        ports = (
            chance.randrange(1024, 65536),
            chance.choice([22, 23, 53, 80, 443, 443, 8080, 40000]),
        )
        transport = struct.pack("!HH16x", *ports) + payload
        length, protocol = 20 + options + len(transport), chance.choice([6, 6, 17])
        ip = struct.pack("!BxH4xBB2x", 0x45 + options // 4, length, 64, protocol)
        ip += chance.randbytes(8) + bytes(options)
        tag = chance.choice([b""] * 4 + [b"\x81\x00\x00\x07"])
        made.append(chance.randbytes(12) + tag + b"\x08\x00" + ip + transport)
    return made


class Flow(NamedTuple):
    stations: bytes  # Ethernet's destination and source
    tag: bytes
    source: bytes  # of 4 bytes, or of 16
    destination: bytes
    protocol: int
    ports: bytes
    ttl: int
    name: bytes  # what it asks a DNS server for


def flows(count: int, chance: random.Random) -> list[Flow]:
    """Mostly TCP over IPv4, with UDP, ICMP, IPv6 and VLAN tags. Half of the stations also send."""
    stations = [chance.randbytes(6) for _ in range(min(count, 1024))]
    made = []
    for _ in range(count):
        size = chance.choice([4] * 9 + [16])
        protocol = chance.choice([TCP] * 14 + [UDP] * 5 + [ICMP])
        port = chance.choice(_PORTS[protocol])
        labels = chance.choices(_WORDS, k=chance.randint(1, 3))
        labels += b"%x" % chance.getrandbits(24), chance.choice([b"com", b"org", b"net"])
        made.append(
            Flow(
                chance.choice(stations) + stations[chance.randrange(0, len(stations), 2)],
                chance.choice([b""] * 4 + [b"\x81\x00\x00\x07"]),
                chance.randbytes(size),
                chance.randbytes(size),
                protocol,
                struct.pack("!HH", chance.randrange(1024, 65536), port),
                chance.choice([64, 128, 255]) - chance.randrange(20),
                b"".join(bytes([len(label)]) + label for label in labels),
            )
        )
    return made


def _checksum(data: bytes) -> bytes:
    return (-int.from_bytes(data + bytes(len(data) % 2)) % 0xFFFF).to_bytes(2)


def _with_checksum(data: bytes, at: int, pseudo_header: bytes = b"") -> bytes:
    return data[:at] + _checksum(pseudo_header + data) + data[at + 2 :]


def ipv4(protocol: int, addresses: bytes, body: bytes, identifier: int = 1) -> bytes:
    """Fills in the checksum of the body too."""
    pseudo = (addresses + struct.pack("!HH", protocol, len(body))) * (protocol != ICMP)
    header = struct.pack("!BxHH2xBB2x", 0x45, 20 + len(body), identifier, 64, protocol)
    at = {ICMP: 2, TCP: 16, UDP: 6}[protocol]
    return _with_checksum(header + addresses, 10) + _with_checksum(body, at, pseudo)


def frame(flow: Flow, flags: int, size: int, chance: random.Random) -> bytes:
    """With right checksums, and about `size` bytes of payload. `flags` are TCP's."""
    port = int.from_bytes(flow.ports[2:])
    payload = chance.randbytes(size)
    if flow.protocol == TCP:
        options = chance.choice(_OPTIONS) if flags & SYN else b""
        if port == 80 and size > 100:
            path = b"/".join(chance.choices(_WORDS, k=chance.randint(1, 3)))
            path += chance.choice([b"/index.html"] * 30 + [b"/search?q=x", b"/../passwd"])
            payload = (b"GET /%s HTTP/1.1\r\nHost: example.org\r\n\r\n" % path + payload)[:size]
        fields = struct.pack("!BBH", (20 + len(options)) << 2, flags, 29200)
        before = flow.ports + chance.randbytes(8) + fields
        after = bytes(2) + options + payload * (flags == ACK)
    elif flow.protocol == UDP:
        if port == 53:
            payload = chance.randbytes(2) + b"\1\0\0\1" + bytes(6) + flow.name + b"\0\0\1\0\1"
        after = payload + bytes(len(payload) % 2)
        before = flow.ports + (8 + len(after)).to_bytes(2)
    else:
        before, after = b"\x08\x00", flow.ports + payload[:56]
    length, addresses = len(before) + 2 + len(after), flow.source + flow.destination
    pseudo = addresses + struct.pack("!HH", flow.protocol, length)
    transport = before + _checksum(pseudo * (flow.protocol != ICMP) + before + after) + after
    if len(flow.source) == 16:
        ip = struct.pack("!HB3xHBB", 0x86DD, 0x60, length, flow.protocol, flow.ttl)
    else:
        header = struct.pack("!BxH2xHBB", 0x45, 20 + length, 0x4000, flow.ttl, flow.protocol)
        ip = b"\x08\x00" + header + _checksum(header + addresses)
    return (flow.stations + flow.tag + ip + addresses + transport).ljust(60, b"\0")


def traffic(among: list[Flow], count: int, sizes: list[int], chance: random.Random) -> list[bytes]:
    """Packets of flows chosen at random. A TCP flow opens, carries data, closes and opens again."""
    made, opened = [], set[Flow]()
    for flow in chance.choices(among, k=count):
        flags = chance.choice([ACK] * 7 + [FIN | ACK]) if flow in opened else SYN
        (opened.remove if flags & FIN else opened.add)(flow)
        made.append(frame(flow, flags, chance.choice(sizes), chance))
    return made
