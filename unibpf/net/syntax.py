"""Parses a configuration into a tree, and words its mistakes."""

from __future__ import annotations

import codecs
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from unibpf import files
from unibpf.errors import Error
from unibpf.net.memo import remembered
from unibpf.net.text import LONGEST, Place

if TYPE_CHECKING:
    import lark

MAX_NESTING = 32
_MEANINGS = {"NAME": "a name", "NUMBER": "a port's number", "VARIABLE": "a $name", "ARROW": "->"}


class Tree(NamedTuple):
    """This and `Token` are shaped like lark's, so that a tree from the cache does without lark."""

    data: str
    children: list[Any]


class Token(str):
    type: str
    start_pos: int


def _token(found: lark.Token) -> Token:
    token = Token(found)
    token.type, token.start_pos = str(found.type), found.start_pos or 0
    return token


def _own(parsed: lark.Tree[lark.Token]) -> Tree:
    """From the leaves up, since it may be nested too deeply for recursion."""
    made: dict[int, Tree] = {}
    for each in parsed.iter_subtrees():
        children = [
            _token(child) if isinstance(child, str) else made.get(id(child))
            for child in each.children
        ]
        made[id(each)] = Tree(str(each.data), children)
    return made[id(parsed)]


@cache
def _parser() -> lark.Lark:
    import lark

    flat = r""""(?:\\.|[^"\\])*+"|'[^']*+'|\/\/[^\n]*+|\/\*.*?\*\/|[^()"'\/]++|\/(?!\*)"""
    nested = rf"\((?:{flat})*+\)"
    for _ in range(MAX_NESTING):
        nested = rf"\((?:{flat}|{nested})*+\)"
    grammar = Path(__file__).with_name("click.lark").read_text()
    return lark.Lark(f"{grammar}ARGUMENTS: /{nested}/s\n", parser="lalr")


def decode(data: bytes, file: files.PathLike) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in data:
        raise Error(f"{file} is not a Click configuration in UTF-8: it is binary, or UTF-16")
    return data.decode("utf-8-sig", "surrogateescape")


def parse(source: str, file: str) -> tuple[Tree, Place]:
    """Also gives the place of its start."""
    start = Place(file, re.sub(r"\r\n?", "\n", source), 0)
    if len(source) > LONGEST:
        raise Error(f"{file} is larger than the limit of {LONGEST >> 20} MiB")
    return remembered(lambda: _parse(start), "tree", start.source), start


def _parse(start: Place) -> Tree:
    import lark

    try:
        return _own(_parser().parse(start.source))
    except lark.UnexpectedInput as problem:
        found = getattr(problem, "token", None)
        at_end = found is not None and found.type == "$END"
        offset = len(start.source.rstrip()) if at_end else problem.pos_in_stream or 0
        raise start._replace(offset=offset).error(
            _explain(start.source[offset:], problem)
        ) from None


def _explain(rest: str, problem: lark.UnexpectedInput) -> str:
    expected = getattr(problem, "expected", None) or getattr(problem, "allowed", ())
    if rest.startswith("/*"):
        return "this comment is never closed"
    if rest.startswith("(") and "ARGUMENTS" in expected:
        return "this ( is never closed, or a quotation or a comment in it is not"
    if not rest and "RBRACE" in getattr(problem, "accepts", ()):
        return "a { is never closed"
    wanted = [meaning for name, meaning in _MEANINGS.items() if name in expected]
    found = repr(rest.split()[0][:20]) if rest.strip() else "the end of the file"
    return f"{found} cannot come here" + (f"; try {' or '.join(wanted)}" if wanted else "")
