"""What a guest compares in a replace: the name and the layout of each map and writable global."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence

from unibpf import _native
from unibpf.toolchain.ctype import Array, CType, Record
from unibpf.toolchain.program import MapDefinition


def _hash(value: object) -> int:
    return int.from_bytes(hashlib.sha256(repr(value).encode()).digest()[:8], "little")


def part_id(name: str, *, is_global: bool) -> int:
    return _hash([is_global, name])


def layout_of(kind: CType) -> object:
    """A struct's own name does not count. Its fields' names do, since two may have swapped."""
    if isinstance(kind, Record):
        return [kind.size, [[n, f.bit_offset, f.bits, layout_of(f.ctype)] for n, f in kind.members]]
    return [kind.count, layout_of(kind.element)] if isinstance(kind, Array) else kind.describe()


def section(maps: Sequence[MapDefinition]) -> bytes:
    parts = []
    for index, each in enumerate(maps):
        if each.is_data and each.read_only:
            continue
        variables = [[n, at, layout_of(kind)] for n, (at, kind) in sorted(each.variables.items())]
        layout = _hash([layout_of(each.key), layout_of(each.value), variables])
        parts.append((part_id(each.name, is_global=False), layout, index, False, 0, 0, each.name))
        parts += (
            (
                part_id(name, is_global=True),
                _hash(layout_of(kind)),
                index,
                True,
                at,
                kind.size,
                name,
            )
            for name, (at, kind) in each.variables.items()
        )
    records = (_native.part(*part) for part in sorted(parts))
    return _native.plain_section(_native.SECTION_PARTS, b"".join(records))
