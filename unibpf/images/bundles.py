"""The bundles that go into an image: what is in a pipeline's, and taking folders out of them."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, NamedTuple

from unibpf import _native
from unibpf.net.bundle import SETTING_NAME
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import Key

_HEADER = len(_native.bundle_header(bytes(32), 0))
_KEY, _SIGNATURE = slice(_HEADER - 32, _HEADER), 64
_SECTION = struct.Struct("<II")


class Element(NamedTuple):
    name: str
    runs_as: str
    engine: str
    program: Bundle | None


def signer(bundle: bytes) -> bytes:
    return bundle[_KEY]


def _sections(body: bytes) -> Iterator[tuple[int, bytes]]:
    at = 0
    while at + _SECTION.size <= len(body):
        kind, size = _SECTION.unpack_from(body, at)
        at += _SECTION.size
        yield kind, body[at : at + size]
        at += size + -size % 8


def _settings(element: bytes) -> dict[bytes, bytes]:
    return {
        each[:SETTING_NAME].rstrip(b"\0"): each[SETTING_NAME:] for _, each in _sections(element)
    }


def elements(pipeline: bytes) -> Iterator[Element]:
    """Its signature must have been checked."""
    for kind, body in _sections(pipeline[_HEADER:-_SIGNATURE]):
        if kind != _native.SECTION_ELEMENT:
            continue
        settings = _settings(body)
        name, runs_as, engine = (
            settings.get(each, b"").decode(errors="replace")
            for each in (b"name", b"class", b"engine")
        )
        program = settings.get(b"program")
        yield Element(name, runs_as, engine, Bundle(program, name) if program else None)


def expiry(programs: Iterable[Bundle], pipeline: bytes) -> datetime | None:
    """The earliest among these programs, the pipeline and its programs."""
    ends = [each.claims.not_after for each in programs]
    if pipeline:
        seconds = _native.pipeline_not_after(pipeline)
        ends.append(datetime.fromtimestamp(seconds, UTC) if seconds else None)
        ends += (each.program.claims.not_after for each in elements(pipeline) if each.program)
    return min(filter(None, ends), default=None)


def _bare_notes(notes: Any) -> str:
    notes["file"] = PurePath(notes["file"]).name
    for program in notes.get("programs", ()):
        for line in program["lines"]:
            line[1] = PurePath(line[1]).name
    for element in notes.get("elements", ()):
        if "file" in element:
            element["file"] = PurePath(element["file"]).name
    return json.dumps(notes, separators=(",", ":"))


def _bare_element(body: bytes, key: Key) -> bytes:
    settings = _settings(body)
    if b"program" in settings:
        settings[b"program"] = without_folders(settings[b"program"], key)
    return b"".join(
        _native.plain_section(0, name.ljust(SETTING_NAME, b"\0") + value)
        for name, value in settings.items()
    )


def without_folders(bundle: bytes, key: Key) -> bytes:
    """Signs anew what this key has signed, with its sources' bare names in its notes. So an image
    does not depend on where they lay, or where UniBPF is installed."""
    if signer(bundle) != key.public:
        return bundle
    body = b""
    for kind, contents in _sections(bundle[_HEADER:-_SIGNATURE]):
        if kind == _native.SECTION_NOTES:
            contents = _bare_notes(json.loads(contents)).encode()
        elif kind == _native.SECTION_ELEMENT:
            contents = _bare_element(contents, key)
        body += _native.plain_section(kind, contents)
    signed = _native.bundle_header(key.public, len(body)) + body
    return signed + key.sign(signed)
