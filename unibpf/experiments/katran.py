"""For `isolation`: what Katran's balancer needs in its maps, and a packet for each of its paths."""

import struct
from ipaddress import ip_address
from random import Random
from typing import NamedTuple

import unibpf
from unibpf.experiments import packets
from unibpf.experiments.packets import ICMP, TCP, UDP

_DROP, _PASS, _TX = 1, 2, 3
_ICMP6 = 58
_REALS = "10.9.0.1", "fc00:9::1"
# A service's address and protocol, and the index of its one real server.
_SERVICES = (
    ("10.8.0.1", TCP, 0),
    ("10.8.0.1", UDP, 0),
    ("10.8.0.2", TCP, 1),
    ("fc00:8::1", TCP, 1),
)


class Route(NamedTuple):
    destination: str
    protocol: int
    action: int
    flags: int = packets.ACK

    def packet(self) -> bytes:
        address = ip_address(self.destination).packed
        protocol = ICMP if self.protocol == _ICMP6 else self.protocol
        source, ports = address[:-2] + b"\7\7", struct.pack("!HH", 31337, 443)
        flow = packets.Flow(bytes(range(2, 14)), b"", source, address, protocol, ports, 64, b"")
        frame = bytearray(packets.frame(flow, self.flags, 18, Random(0)))
        if self.protocol == _ICMP6:
            frame[20], frame[54] = _ICMP6, 128
        if self.action == _DROP:
            frame[20] |= 0x20  # more fragments
        return bytes(frame)


ROUTES = {
    "UDP over IPv4": Route("10.8.0.1", UDP, _TX),
    "TCP over IPv4": Route("10.8.0.1", TCP, _TX),
    "a new TCP connection": Route("10.8.0.1", TCP, _TX, packets.SYN),
    "IPv4 to an IPv6 server": Route("10.8.0.2", TCP, _TX),
    "TCP over IPv6": Route("fc00:8::1", TCP, _TX),
    "an IPv4 ping": Route("10.8.0.1", ICMP, _TX),
    "an IPv6 ping": Route("fc00:8::1", _ICMP6, _TX),
    "for no service": Route("10.8.0.9", TCP, _PASS),
    "a fragment": Route("10.8.0.1", TCP, _DROP),
}


def configure(balancer: unibpf.Extension) -> None:
    """It takes server 0 for none."""
    maps = balancer.maps
    sizes = {each.name: each.max_entries for each in balancer.bundle.maps}
    if missing := {"vip_map", "ch_rings", "reals", "ctl_array"} - sizes.keys():
        raise unibpf.Error(f"that is not Katran's balancer: it has no map {min(missing)}")
    ring = sizes["ch_rings"] // sizes["vip_map"]
    maps["ctl_array"][0] = bytes.fromhex("020000000001 0000")
    for number, real in enumerate(map(ip_address, _REALS), 1):
        maps["reals"][number] = struct.pack("16sB3x", real.packed, real.version == 6)
    for number, (address, protocol, server) in enumerate(_SERVICES):
        key = struct.pack("!16sHBx", ip_address(address).packed, 443, protocol)
        maps["vip_map"][key] = struct.pack("<II", 0, number)
        maps["ch_rings"].update(
            dict.fromkeys(range(number * ring, (number + 1) * ring), server + 1)
        )
