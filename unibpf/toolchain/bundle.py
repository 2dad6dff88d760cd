"""Bundles: making them, and reading them through the guest's own parser."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.notebook import displayed
from unibpf.plain import decode, plain
from unibpf.toolchain import ctype, isa, parts
from unibpf.toolchain.program import Line, MapDefinition, Program, Variable

if TYPE_CHECKING:
    from unibpf.toolchain.architectures import MachineCode
    from unibpf.toolchain.keys import Key

_CHECKS = {
    "verified": _native.VERIFIED,
    "strict_division": _native.STRICT_DIVISION,
    "require_termination": _native.TERMINATION,
    "hardware_isolation": _native.HARDWARE_ISOLATION,
    "without_box": _native.WITHOUT_BOX,
    "without_budget": _native.WITHOUT_BUDGET,
}


@dataclass(frozen=True)
class Claims:
    """What the signer vouches for."""

    abi: int
    verifier: str = ""
    verified: bool = False
    strict_division: bool = False
    require_termination: bool = False
    not_before: datetime | None = None
    not_after: datetime | None = None
    hardware_isolation: bool = False
    without_box: bool = False
    without_budget: bool = False


class Listing(NamedTuple):
    name: str
    code: bytes
    lines: dict[int, Line]


def _seconds(moment: datetime | None) -> int:
    return max(1, int(moment.timestamp())) if moment else 0


def _moment(seconds: int) -> datetime | None:
    return datetime.fromtimestamp(seconds, UTC) if seconds else None


def helper_order(programs: Sequence[Program]) -> list[int]:
    return sorted({number for program in programs for number in program.helpers})


def _grouped(lines: Mapping[int, Line]) -> list[list[object]]:
    """Each line once, after the instructions that start it, or they would be most of a bundle."""
    starts: dict[Line, list[int]] = {}
    for pc, line in lines.items():
        starts.setdefault(line, []).append(pc)
    return [[pcs, *line] for line, pcs in starts.items()]


def _ungrouped(groups: Any) -> dict[int, Line]:
    lines: dict[int, Line] = {}
    for pcs, file, number, text in groups:
        lines |= dict.fromkeys(map(int, pcs), Line(plain(file), int(number), plain(text)))
    return dict(sorted(lines.items()))


def _notes(programs: Sequence[Program], file: str) -> str:
    maps = [
        {
            "name": each.name,
            "key": each.key.describe(),
            "value": each.value.describe(),
            "variables": {n: [v.offset, v.ctype.describe()] for n, v in each.variables.items()},
        }
        for each in programs[0].maps
    ]
    listings = [{"name": program.name, "lines": _grouped(program.lines)} for program in programs]
    notes = {"file": file, "section": programs[0].section, "programs": listings, "maps": maps}
    return json.dumps(notes, separators=(",", ":"))


def assemble(
    programs: Sequence[Program],
    machine_code: Mapping[str, MachineCode],
    claims: Claims,
    file: str,
    key: Key,
) -> Bundle:
    helpers = {number: each for program in programs for number, each in program.helpers.items()}
    sections = [
        _native.plain_section(_native.SECTION_TYPE, programs[0].type.wording),
        *(
            _native.plain_section(_native.SECTION_HELPER, helpers[number].wording)
            for number in helper_order(programs)
        ),
        *(
            _native.map_section(
                m.name, m.type, m.key.size, m.value.size, m.max_entries, m.flags, m.inner, m.entries
            )
            for m in programs[0].maps
        ),
        parts.section(programs[0].maps),
        *(_native.program_section(program.name, program.code) for program in programs),
        *(
            _native.native_section(architecture, each.entry, each.code)
            for architecture, each in machine_code.items()
        ),
        _native.plain_section(_native.SECTION_NOTES, _notes(programs, file)),
    ]
    return Bundle(seal(claims, sections, key), file)


def seal(claims: Claims, sections: Sequence[bytes], key: Key) -> bytes:
    checks = sum(bit for name, bit in _CHECKS.items() if getattr(claims, name))
    period = _seconds(claims.not_before), _seconds(claims.not_after)
    head = _native.claims_section(claims.abi, checks, *period, claims.verifier)
    body = b"".join([head, *sections])
    signed = _native.bundle_header(key.public, len(body)) + body
    return signed + key.sign(signed)


def save(path: files.PathLike, data: bytes) -> None:
    files.check_overwrite(path, _native.MAGIC, "bundle")
    files.write(Path(path), data)


@displayed
class Bundle:
    """A signed bundle. Reading one checks its signature, but not whether anyone trusts its key."""

    def __init__(self, data: bytes, origin: str = "the bundle") -> None:
        if len(data) > _native.MAX_BUNDLE:
            raise Error(f"{origin}: a bundle has at most {_native.MAX_BUNDLE >> 20} MiB")
        self._data = data
        try:
            self._read(_native.parse_bundle(data))
        except (
            ValueError,
            TypeError,
            LookupError,
            AttributeError,
            OverflowError,
            OSError,
        ) as error:
            raise Error(f"{origin}: {error}") from None
        except RecursionError:
            raise Error(f"{origin}: its notes are nested too deeply") from None

    def _read(self, parsed: dict[str, Any]) -> None:
        """The bytes may come from a guest, so nothing in the notes is taken on trust."""
        notes = json.loads(parsed["notes"])
        self.key: bytes = parsed["key"]
        self.file = plain(notes["file"])
        self.section = plain(notes["section"])
        self.claims = Claims(
            abi=parsed["abi"],
            verifier=plain(decode(parsed["verifier"])),
            not_before=_moment(parsed["not_before"]),
            not_after=_moment(parsed["not_after"]),
            **{name: bool(parsed["checks"] & bit) for name, bit in _CHECKS.items()},
        )
        self.type = plain(decode(parsed["type"]).partition(",")[2].partition(":")[0])
        self.helpers = {
            int(text.partition(",")[0], 16): plain(text.partition(":")[2].partition("(")[0])
            for text in map(decode, parsed["helpers"])
        }
        self.architectures = sorted({plain(decode(name)) for name in parsed["architectures"]})
        self.programs = [
            Listing(
                plain(note["name"]),
                code[: len(code) // isa.SIZE * isa.SIZE],
                _ungrouped(note["lines"]),
            )
            for note, code in zip(notes["programs"], parsed["programs"], strict=True)
        ]
        self.maps = [_map(*each) for each in zip(notes["maps"], parsed["maps"], strict=True)]

    @classmethod
    def load(cls, path: files.PathLike) -> Bundle:
        return cls(files.read(path, _native.MAX_BUNDLE), str(path))

    def save(self, path: files.PathLike) -> None:
        save(path, self._data)

    @cached_property
    def name(self) -> str:
        return self.programs[0].name

    def __bytes__(self) -> bytes:
        return self._data

    def __repr__(self) -> str:
        state = "verified" if self.claims.verified else "unverified"
        return f"<Bundle {self.name}: {self.type}, {state}, signed by {self.key[:8].hex()}>"


def _map(note: Any, record: dict[str, Any]) -> MapDefinition:
    key, value = ctype.from_description(note["key"]), ctype.from_description(note["value"])
    variables = {
        plain(name): Variable(int(offset), ctype.from_description(description))
        for name, (offset, description) in note["variables"].items()
    }
    if (key.size, value.size) != (record.pop("key_size"), record.pop("value_size")) or any(
        not 0 <= offset <= value.size - kind.size for offset, kind in variables.values()
    ):
        raise ValueError("its notes contradict its maps")
    return MapDefinition(plain(note["name"]), key=key, value=value, variables=variables, **record)
