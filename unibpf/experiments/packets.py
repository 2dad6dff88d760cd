"""Seeded, varied packets."""

import random
import struct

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
