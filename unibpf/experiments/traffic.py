"""Packets for the pipelines, and varied ones for the example router and gateway."""

from __future__ import annotations

import re
import struct
from ipaddress import IPv4Address
from random import Random

from unibpf.experiments import PROGRAMS
from unibpf.experiments.packets import ACK, ICMP, TCP, UDP, ipv4
from unibpf.net.graph import default_mac

FLOWS = 4000
_PEER = bytes.fromhex("020000000001")


def _mac(device: int) -> bytes:
    return bytes.fromhex(default_mac(device).replace(":", ""))


def _ip(text: str) -> bytes:
    return IPv4Address(text).packed


def _frame(
    device: int, protocol: int, addresses: bytes, ports: tuple[int, int], size: int
) -> bytes:
    tcp = struct.pack("!HHIIBBHI", *ports, 1, 1, 0x50, ACK, 8192, 0)
    header = tcp if protocol == TCP else struct.pack("!HHHH", *ports, 8 + size, 0)
    return _mac(device) + _PEER + b"\x08\0" + ipv4(protocol, addresses, header + bytes(size))


_HOSTS = _ip("10.0.0.2") + _ip("10.0.1.2")
_NUMBERED = _frame(0, UDP, _HOSTS, (1024, 80), 18)[:-4]


def _arp_reply(device: int, sender: str, target: str) -> bytes:
    arp = (
        bytes.fromhex("0806 0001 0800 0604 0002") + _PEER + _ip(sender) + _mac(device) + _ip(target)
    )
    return _mac(device) + _PEER + arp


def _shape(random: Random) -> tuple[int, int]:
    """A protocol, and the size of a payload."""
    return random.choice((TCP, TCP, UDP)), random.choice((18, 18, 100, 500))


def numbered(number: int) -> bytes:
    """A short UDP frame that differs from the others of its kind."""
    return _NUMBERED + number.to_bytes(4)


def sized(size: int, *, tagged: bool) -> bytes:
    """A UDP frame, with or without a VLAN tag."""
    tag = b"\x81\0\0\7" * tagged
    frame = _frame(0, UDP, _HOSTS, (1024, 80), size - 42 - len(tag))
    return frame[:12] + tag + frame[12:]


def ping(number: int) -> bytes:
    echo = struct.pack("!BBHI56x", 8, 0, 0, number)
    return _mac(0) + _PEER + b"\x08\0" + ipv4(ICMP, _HOSTS, echo)


def answers(reply: bytes, ping: bytes) -> bool:
    return reply[34:36] == b"\0\0" and reply[38:] == ping[38:]


def on_a_trace(name: str, *ports: str) -> str:
    """An example, with one trace in place of its devices. A frame's address says whose it is."""
    text = (PROGRAMS / "net" / name).read_text()
    text = re.sub(r"ToDevice\(\$device\)", "sent :: Counter -> Discard", text)
    text = text.replace("FromDevice($device)", "input[1]")
    macs = ", ".join(f"$MAC{n} {default_mac(n)}" for n in range(len(ports)))
    patterns = ", ".join(f"5/{n:02x}" for n in range(len(ports)))
    return f"define({macs}); {text} trace -> Classifier({patterns}) => [1]{', [1]'.join(ports)}"


def routed(count: int, seed: int) -> list[bytes]:
    """Between any two of 200 hosts on different ports, which first answer ARP."""
    random, hosts = (
        Random(seed),
        [(n, f"10.0.{n}.{host}") for n in range(4) for host in range(2, 52)],
    )
    flows: list[bytes] = []
    while len(flows) < FLOWS:
        (device, source), (other, destination) = random.sample(hosts, 2)
        protocol, size = _shape(random)
        if device != other:
            flows.append(_frame(device, protocol, _ip(source) + _ip(destination), (1024, 80), size))
    replies = [_arp_reply(device, host, f"10.0.{device}.1") for device, host in hosts]
    return replies + random.choices(flows, k=count - len(replies))


def translated(count: int, seed: int) -> list[bytes]:
    """Both directions of flows from 200 hosts inside. Each keeps its port, so replies are known."""
    random, hosts = Random(seed), [f"10.0.0.{host}" for host in range(2, 202)]
    flows: list[bytes] = []
    for port in random.sample(range(1024, 65536), FLOWS):
        (protocol, size), server = _shape(random), random.randrange(11 << 24, 100 << 24).to_bytes(4)
        flows.append(_frame(0, protocol, _ip(random.choice(hosts)) + server, (port, 443), size))
        flows.append(_frame(1, protocol, server + _ip("192.0.2.1"), (443, port), size))
    start = [_arp_reply(0, host, "10.0.0.1") for host in hosts]
    start += [_arp_reply(1, "192.0.2.254", "192.0.2.1"), *flows]
    return start + random.choices(flows, k=count - len(start))
