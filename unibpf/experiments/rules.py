"""Seeded firewall rules for IPFilter, and varied packets for them."""

from __future__ import annotations

import struct
from ipaddress import IPv4Address
from random import Random
from typing import NamedTuple

from unibpf.experiments.packets import ACK, ICMP, TCP, UDP, ipv4

_PROTOCOLS = {"icmp": ICMP, "tcp": TCP, "udp": UDP}
_SERVICES = (21, 22, 23, 25, 53, 80, 110, 123, 143, 161, 389, 443, 445, 993, 3306, 5432, 8080)
_ANY_PORT = range(65536)
_ETHERNET = bytes.fromhex("020000000002 020000000001 0800")
_MATCHING = 0.8
"""The share of packets that are made for a rule. The rest come from anywhere."""


class _Rule(NamedTuple):
    allow: bool
    protocol: str
    source: range
    destination: range
    source_ports: range
    destination_ports: range


def rule_text(count: int, seed: int = 0) -> str:
    """IPFilter's arguments: `count` rules that allow or deny, and then `deny all`."""
    return ",\n".join([*map(_text, _rules(count, seed)), "deny all"])


def frames(count: int, rules: int, seed: int = 0) -> list[bytes]:
    """Ethernet frames with right checksums, spread evenly over `rule_text(rules, seed)`."""
    random, known = Random(f"frames {seed}"), _rules(rules, seed)
    anything = _Rule(False, "tcp", range(1 << 24, 224 << 24), range(2**32), _ANY_PORT, _ANY_PORT)
    return [
        _frame(random, random.choice(known) if known and random.random() < _MATCHING else anything)
        for _ in range(count)
    ]


def _rules(count: int, seed: int) -> list[_Rule]:
    """Like an access list: nested networks of a few sites, mostly to one service on few hosts."""
    random = Random(f"rules {seed}")
    outside = [random.randrange(11 << 24, 224 << 24) for _ in range(64)]
    inside = [10 << 24 | random.getrandbits(24) for _ in range(16)]

    def network(sites: list[int], lengths: tuple[int, ...]) -> range:
        size = 2 ** (32 - random.choice(lengths))
        first = (random.choice(sites) ^ random.getrandbits(16)) & -size
        return range(first, first + size)

    def ports(weights: tuple[int, ...]) -> range:
        service, other = random.choice(_SERVICES), random.randrange(1024, 60000)
        one, some = range(service, service + 1), range(other, other + random.choice((1, 10, 1000)))
        return random.choices((_ANY_PORT, range(1024, 65536), one, some), weights)[0]

    def rule() -> _Rule:
        protocol = random.choices(list(_PROTOCOLS), (5, 65, 30))[0]
        source = network(outside, (0, 8, 16, 16, 20, 24, 24, 24, 28, 32))
        destination = network(inside, (16, 22, 24, 24, 28, 32, 32, 32))
        both = ports((80, 15, 4, 1)), ports((5, 5, 60, 30))
        both = (_ANY_PORT, _ANY_PORT) if protocol == "icmp" else both
        return _Rule(random.random() < 0.7, protocol, source, destination, *both)

    return [rule() for _ in range(count)]


def _text(rule: _Rule) -> str:
    tests = [rule.protocol]
    for end, addresses in (("src", rule.source), ("dst", rule.destination)):
        first, length = IPv4Address(addresses[0]), 33 - len(addresses).bit_length()
        if length:
            tests.append(f"{end} host {first}" if length == 32 else f"{end} net {first}/{length}")
    for end, ports in (("src", rule.source_ports), ("dst", rule.destination_ports)):
        if ports[0]:
            tests.append(f"{end} port {'>= ' * (len(ports) > 1)}{ports[0]}")
        if len(ports) > 1 and ports[-1] < _ANY_PORT[-1]:
            tests.append(f"{end} port <= {ports[-1]}")
    return f"{'allow' if rule.allow else 'deny'} {' && '.join(tests)}"


def _frame(random: Random, rule: _Rule) -> bytes:
    addresses = struct.pack("!II", random.choice(rule.source), random.choice(rule.destination))
    ports = random.choice(rule.source_ports), random.choice(rule.destination_ports)
    payload = random.randbytes(random.choice((18, 64, 200)))
    if rule.protocol == "icmp":
        header = struct.pack("!BBHI", 8, 0, 0, random.getrandbits(32))
    else:
        tcp = struct.pack("!HHIIBBHI", *ports, random.getrandbits(32), 1, 0x50, ACK, 8192, 0)
        header = (
            tcp if rule.protocol == "tcp" else struct.pack("!HHHH", *ports, 8 + len(payload), 0)
        )
    protocol = _PROTOCOLS[rule.protocol]
    return _ETHERNET + ipv4(protocol, addresses, header + payload, random.getrandbits(16))
