"""The bundles that go into an image: what is in a pipeline's, and taking folders out of them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime
from pathlib import PurePath
from typing import Any, NamedTuple

from unibpf import _native
from unibpf.net.bundle import SETTING_NAME
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import Key


class Element(NamedTuple):
    name: str
    runs_as: str
    engine: str
    program: Bundle | None


def _settings(element: bytes) -> dict[bytes, bytes]:
    bodies = (body for _, body in _native.split_sections(element))
    return {each[:SETTING_NAME].rstrip(b"\0"): each[SETTING_NAME:] for each in bodies}


def elements(pipeline: bytes) -> Iterator[Element]:
    """Of a bundle that `notes_of` has accepted."""
    _, sections = _native.open_bundle(pipeline)
    for kind, body in _native.split_sections(sections):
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
    signer, sections = _native.open_bundle(bundle)
    if signer != key.public:
        return bundle
    bare = []
    for kind, contents in _native.split_sections(sections):
        if kind == _native.SECTION_NOTES:
            contents = _bare_notes(json.loads(contents)).encode()
        elif kind == _native.SECTION_ELEMENT:
            contents = _bare_element(contents, key)
        bare.append(_native.plain_section(kind, contents))
    body = b"".join(bare)
    signed = _native.bundle_header(key.public, len(body)) + body
    return signed + key.sign(signed)
