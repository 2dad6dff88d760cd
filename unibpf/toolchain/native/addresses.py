"""Reads the addresses in a function of optimised IR as sums of terms and a constant."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import NamedTuple

NAME = r"%[-\w.]+"
_FLAGS = r"(?:(?:inbounds|nusw|nuw|nsw|nneg) )*"
_DEFINITION = re.compile(rf"  ({NAME}) = (.*)")
_ELEMENT = re.compile(rf"getelementptr {_FLAGS}(.*?), ptr ({NAME}), (?:i64 ([^,]+)$)?")
_SUM = re.compile(rf"(?:add|or disjoint) {_FLAGS}(i32|i64) ([^,]+), ([^,]+)$")
_LOW_HALF = re.compile(
    rf"(?:[sz]ext|trunc) {_FLAGS}(i32|i64) ({NAME}) to i(?:32|64)$"
    rf"|and (i64) ({NAME}), 4294967295$"
)
# A constant may be added after the mask if it is this small. Where the sum would have wrapped
# around, it would have met the box's unmapped start; it now meets a guard zone.
_REACH = 1 << 15
_DEEPEST = 6


class Term(NamedTuple):
    type: str
    name: str


Terms = tuple[Term, ...]


def each_function(module: str, rewrite: Callable[[str], str]) -> str:
    head, *functions = re.split(r"^(?=define )", module, flags=re.MULTILINE)
    return "".join([head, *map(rewrite, functions)])


class Addresses:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        found = filter(None, map(_DEFINITION.match, self.lines))
        self.definitions = {match[1]: match[2] for match in found}

    def is_private(self, pointer: str) -> bool:
        while element := _ELEMENT.match(self.definitions.get(pointer, "")):
            pointer = element[2]
        return self.definitions.get(pointer, "").startswith("alloca")

    def is_loaded(self, term: Term) -> bool:
        """Whether it extends a load of 32 bits, which needs no mask and is no loop's counter."""
        extension = re.match(rf"zext {_FLAGS}i32 ({NAME})", self.definitions.get(term.name, ""))
        source = self.definitions.get(extension[1], "") if extension else ""
        return source.startswith("load i32")

    def split(self, term: Term, depth: int = 0) -> tuple[Terms, int]:
        """Into terms that vary, and a constant. Nearby accesses then share a mask."""
        if term.name == "%box":
            return (), 0
        if re.fullmatch(r"-?\d+", term.name):
            return (), int(term.name)
        parts = () if depth == _DEEPEST or self.is_loaded(term) else self._parts(term)
        found = [self.split(part, depth + 1) for part in parts]
        terms = tuple(each for varying, _ in found for each in varying)
        constant = sum(constant for _, constant in found)
        # A sum of several terms is worked out again only if that frees a constant.
        worth = len(terms) == 1 or (len(terms) == 2 and constant)
        if found and (not terms or (worth and abs(constant) <= _REACH)):
            return terms, constant
        return (term,), 0

    def _parts(self, term: Term) -> Terms:
        """Those whose low halves add up to its own."""
        definition = self.definitions.get(term.name, "")
        if (match := _ELEMENT.match(definition)) and match[1] == "i8" and match[3]:
            return Term("ptr", match[2]), Term("i64", match[3])
        if match := _SUM.match(definition):
            return Term(match[1], match[2]), Term(match[1], match[3])
        if match := _LOW_HALF.match(definition):
            return (Term(match[1] or match[3], match[2] or match[4]),)
        return ()
