"""The text of a configuration: places in it, arguments, `$names` and quotes."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from unibpf.errors import Error
from unibpf.keywords import nearest

_QUOTED = r""""(?:\\.|[^"\\])*"|'[^']*'"""
_COMMENT = r"//[^\n]*|/\*.*?\*/"
_PIECE = re.compile(rf"{_QUOTED}|{_COMMENT}|\\<[^>]*>|[^\"'/,\\]+|.", re.DOTALL)
_WORD = re.compile(rf"(?:{_QUOTED}|\\<[^>]*>|\S)+", re.DOTALL)
_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)(?:-([^}]*))?\})")
_ESCAPE = re.compile(rb"\\(?:<([^>]*)>|x([0-9a-fA-F]{1,2})|([0-7]{1,3})|(.))", re.DOTALL)
_LETTERS = dict(zip(b"abfnrtv\n", (*(bytes([c]) for c in b"\a\b\f\n\r\t\v"), b""), strict=True))
LONGEST = 16 << 20


class Place(NamedTuple):
    file: str
    source: str
    offset: int

    @property
    def line(self) -> int:
        return self.source.count("\n", 0, self.offset) + 1

    def error(self, message: str) -> Error:
        start = self.source.rfind("\n", 0, self.offset) + 1
        shown = self.source[max(start, self.offset - 100) : self.offset + 100].partition("\n")[0]
        return Error(
            f"{self.file}:{self.line}:{self.offset - start + 1}: {message}\n  {shown.strip()}"
        )

    def __repr__(self) -> str:
        return f"{self.file}:{self.line}"


class Argument(NamedTuple):
    text: str
    place: Place

    def split_keyword(self) -> tuple[str, Argument]:
        """Its first word, and the rest."""
        first, *rest = self.text.split(maxsplit=1) or [""]
        return first, Argument("".join(rest), self.place)


def _split(text: str) -> Iterator[tuple[int, str]]:
    """At commas, without comments. Gives where each argument starts."""
    start: int | None = None
    pieces: list[str] = []
    for piece in _PIECE.finditer(text + ","):
        if piece[0] == ",":
            yield piece.start() if start is None else start, "".join(pieces).strip()
            start, pieces = None, []
        elif piece[0].startswith(("//", "/*")):
            pieces.append(" ")
        else:
            pieces.append(piece[0])
            if start is None and piece[0].strip():
                start = piece.end() - len(piece[0].lstrip())


def _expand(text: str, place: Place, variables: Mapping[str, str]) -> str:
    room = LONGEST

    def value(found: re.Match[str]) -> str:
        nonlocal room
        name = found[1] or found[2]
        if name not in variables and found[3] is None:
            hint = nearest(f"${name}", (f"${each}" for each in variables))
            raise place.error(f"${name} has no value{hint or f'; give it as {name}=VALUE'}")
        room -= len(variables.get(name, found[3]))
        if room < 0:
            raise place.error(f"this grows past the limit of {LONGEST >> 20} MiB")
        return variables.get(name, found[3])

    pieces = _PIECE.findall(text)
    return "".join(each if each[0] == "'" else _VARIABLE.sub(value, each) for each in pieces)


def arguments(text: str, place: Place, variables: Mapping[str, str]) -> list[Argument]:
    """`text` is what stands between the parentheses, from `place` on."""
    found: list[Argument] = []
    for offset, each in _split(text):
        here = Place(place.file, place.source, place.offset + offset)
        if "$" in each:
            found += (Argument(part, here) for _, part in _split(_expand(each, here, variables)))
        else:
            found.append(Argument(each, here))
    return found if found[-1].text else found[:-1]


def definitions(text: str, place: Place, variables: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Of `define($name value, ...)`. A value may use the names before it."""
    for offset, each in _split(text):
        here = place._replace(offset=place.offset + offset)
        name, value = Argument(each, here).split_keyword()
        if each and not re.fullmatch(r"\$\w+", name):
            raise here.error("define takes a $name and its value")
        if each:
            yield name[1:], _expand(value.text, here, variables)


def words(text: str) -> list[str]:
    return _WORD.findall(text)


def _unescape(found: re.Match[bytes]) -> bytes:
    if found[1] is not None:
        return bytes.fromhex("".join(re.sub(_COMMENT, "", found[1].decode(), flags=re.S).split()))
    if found[4]:
        return _LETTERS.get(found[4][0], found[4])
    return bytes([int(found[2], 16) if found[2] else int(found[3], 8) & 255])


def unquote(text: str) -> bytes:
    r"""Reads quotes, escapes and `\<hex>`. Raises ValueError on bad hex."""
    result = []
    for piece in _PIECE.findall(text):
        data = piece.encode(errors="surrogateescape")
        quote = data[:1] if len(data) > 1 and data[0] in b"\"'" else b""
        data = data[1:-1] if quote else data
        result.append(_ESCAPE.sub(_unescape, data) if quote == b'"' or piece[:2] == "\\<" else data)
    return b"".join(result)
