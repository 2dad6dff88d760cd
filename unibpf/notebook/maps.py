"""Views of maps and globals. However large a map is, only its start is read."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import Any

from unibpf.guests.events import SENDS_EVENTS
from unibpf.guests.globals import Globals
from unibpf.guests.maps import Map, Queue
from unibpf.notebook.markup import (
    MOST_ROWS,
    Html,
    badge,
    bar,
    counted,
    join,
    mono,
    note,
    table,
    title,
)
from unibpf.toolchain.ctype import CType, Integer, Record, Struct, decode_all, decode_pairs

_MOST_ENTRIES, _MOST_BYTES = 10_000, 1 << 20
_MOST_COLUMNS = 12  # for the fields of one struct
_MOST_PIECES = 250  # of one value's text, which is more than its cell has room for


def _pieces(value: Any) -> Iterator[str]:
    if isinstance(value, bytes):
        text = value.rstrip(b"\0").decode("ascii", "replace")
        yield f'"{text}"' if text.isascii() and text.isprintable() else value.hex(" ")
    elif isinstance(value, tuple | Struct):
        names = value.keys() if isinstance(value, Struct) else None
        yield "[" if names is None else "{"
        for index, item in enumerate(value):
            yield ", " * bool(index) + (f"{names[index]}: " if names else "")
            yield from _pieces(item)
        yield "]" if names is None else "}"
    else:
        yield str(value)


def _spelled(value: Any) -> str:
    return "".join(islice(filter(None, _pieces(value)), _MOST_PIECES))


def _columns(name: str, kind: CType) -> dict[str, CType]:
    if isinstance(kind, Record) and 0 < len(kind.fields) <= _MOST_COLUMNS:
        return {f"{name}.{field}": each.ctype for field, each in kind.fields.items()}
    return {name: kind}


def _heads(name: str, kind: CType) -> list[str]:
    return [">" * isinstance(each, Integer) + head for head, each in _columns(name, kind).items()]


def _cells(value: Any, kind: CType) -> list[Html]:
    parts = [value] if "" in _columns("", kind) else value
    return [mono(_spelled(each)) for each in parts]


def _heading(shown: Map | Queue, size: str) -> Html:
    return title(shown.name, badge(shown.type), size)


def _start(shown: Map | Queue) -> tuple[bytes, Html]:
    """Its first entries, and a heading that says whether those are all."""
    size = shown.key_type.size + shown.value_type.size
    most = max(1, min(_MOST_ENTRIES, _MOST_BYTES // size))
    data = shown.dump_bytes(limit=most + 1)
    room = counted(shown.max_entries, "entry", "entries")
    if len(data) > most * size:
        heading = _heading(shown, f"room for {room}; only the first {most:,} were read")
        return data[: most * size], heading
    return data, _heading(shown, f"{len(data) // size:,} of {room}")


def keyed(shown: Map) -> Html:
    if shown.type in (kind.name.lower() for kind in SENDS_EVENTS):
        return join(_heading(shown, ""), note("Its records come from guest.events()."))
    data, heading = _start(shown)
    key, value = shown.key_type, shown.value_type
    entries, remark = list(decode_pairs(key, value, data)), ""
    are_counts = isinstance(value, Integer) and all(number >= 0 for _, number in entries)
    if shown.type in ("array", "percpu_array"):
        zero = value.decode(bytes(value.size))
        used = [index for index, (_, each) in enumerate(entries) if each != zero]
        # The gaps of a histogram are a part of its shape, so they stay if there is room.
        if used and used[-1] - used[0] < MOST_ROWS:
            used = list(range(used[0], used[-1] + 1))
        if zeros := len(entries) - len(used):
            remark = f"Not shown: {counted(zeros, 'entry that is', 'entries that are')} zero."
        entries = [entries[index] for index in used]
    elif are_counts:
        entries.sort(key=lambda entry: -entry[1])
    largest = max((number for _, number in entries[:MOST_ROWS]), default=0) if are_counts else 0

    def cells(entry: tuple[Any, Any]) -> list[Html]:
        bars = [bar(entry[1], largest)] if largest else []
        return [*_cells(entry[0], key), *_cells(entry[1], value), *bars]

    heads = [*_heads("key", key), *_heads("value", value), *[""] * bool(largest)]
    return join(heading, table(heads, entries, cells), note(remark) if remark else "")


def queue(shown: Queue) -> Html:
    (data, heading), kind = _start(shown), shown.value_type
    values = decode_all(kind, data)
    return join(heading, table(_heads("value", kind), values, lambda each: _cells(each, kind)))


def overview(shown: Mapping[str, Map | Queue]) -> Html:
    def cells(each: Map | Queue) -> list[object]:
        kinds = (mono(kind) if kind.size else "" for kind in (each.key_type, each.value_type))
        return [mono(each.name), each.type, *kinds, each.max_entries]

    heads = ["map", "type", "key", "value", ">room"]
    return table(heads, list(shown.values()), cells) or note("It has no maps.")


def variables(shown: Globals) -> Html:
    def cells(name: str) -> list[object]:
        kind = shown.type_of(name)
        value = _spelled(shown[name]) if kind.size <= _MOST_BYTES else "(too large to show)"
        return [mono(name), mono(kind), mono(value)]

    return table(["global", "type", "value"], list(shown), cells) or note("It has no globals.")
