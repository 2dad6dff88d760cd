"""Builds the trie in which native/runtime/net/prefixes.h finds an address's longest prefix."""

from __future__ import annotations

import struct
from collections import defaultdict
from collections.abc import Mapping
from ipaddress import IPv4Network
from typing import NamedTuple

_STRIDE_BITS = 4
# A wide node saves a step and takes 1 KiB. A large table has them only where many prefixes meet.
_WIDE, _NARROW = 8, 4
_SMALL_TABLE, _MANY = 256, 8


class _Prefix(NamedTuple):
    length: int
    address: int
    leaf: int


def settings(table: Mapping[IPv4Network, bytes]) -> dict[str, bytes]:
    """For a table whose values have up to eight bytes each."""
    numbers = {value: n for n, value in enumerate(dict.fromkeys(table.values()), 1)}
    entries = [0]

    def entry(prefixes: list[_Prefix], depth: int, leaf: int) -> int:
        """For the addresses that share `depth` bits. `prefixes` go from short to long."""
        if not prefixes:
            return leaf
        wide = len(table) <= _SMALL_TABLE or len(prefixes) >= _MANY
        stride = max(min(_WIDE if wide else _NARROW, prefixes[-1].length - depth), 1)
        depth += stride
        first = len(entries)
        entries.extend([leaf] * (1 << stride))
        longer = defaultdict(list)
        for prefix in prefixes:
            at = first + (prefix.address >> 32 - depth) % (1 << stride)
            if prefix.length > depth:
                longer[at].append(prefix)
            else:
                covered = 1 << depth - prefix.length
                entries[at : at + covered] = [prefix.leaf] * covered
        for at, below in longer.items():
            entries[at] = entry(below, depth, entries[at])
        return first << _STRIDE_BITS | stride

    everything = sorted(
        _Prefix(network.prefixlen, int(network.network_address), numbers[value] << _STRIDE_BITS)
        for network, value in table.items()
    )
    entries[0] = entry(everything, 0, 0)
    return {
        "TRIE": struct.pack(f"<{len(entries)}I", *entries),
        "VALUES": b"".join(value.ljust(8, b"\0") for value in numbers),
    }
