"""Puts each access of optimised IR into the box, in the one form that the checker accepts.

Until here an address is `%box` plus any number, so LLVM optimises as freely as for C. Now `%box`
becomes null, which makes every pointer a plain offset, and each access gets the real base, plus the
low 32 bits of an offset, plus a constant. An empty asm hides those bits from the code generator,
which would otherwise walk pointers through loops. Nothing rests on this being right but speed and
results: the checker has the last word.
"""

from __future__ import annotations

import re
from functools import reduce
from typing import NamedTuple

_NAME = r"%[-\w.]+"
_FLAGS = r"(?:(?:inbounds|nusw|nuw|nsw|nneg) )*"
_DEFINITION = re.compile(rf"  ({_NAME}) = (.*)")
_ACCESS = re.compile(rf"  (?:{_NAME} = load|store) .*?, ptr ({_NAME})(?=, align)")
_ELEMENT = re.compile(rf"getelementptr {_FLAGS}(.*?), ptr ({_NAME}), (?:i64 ([^,]+)$)?")
_SUM = re.compile(rf"(?:add|or disjoint) {_FLAGS}(i32|i64) ({_NAME}), ([^,]+)$")
_LOW_HALF = re.compile(
    rf"(?:[sz]ext|trunc) {_FLAGS}(i32|i64) ({_NAME}) to i(?:32|64)$"
    rf"|and (i64) ({_NAME}), 4294967295$"
)
# A constant may be added after the mask if it is this small. Where the sum would have wrapped
# around, it would have met the box's unmapped start; it now meets a guard zone.
_REACH = 1 << 15
_DEEPEST = 6


class _Term(NamedTuple):
    type: str
    name: str


_Terms = tuple[_Term, ...]


def confine(module: str, cautious: bool) -> str:
    """The code generator drops a mask that it can tell is needless, where the checker may not be
    able to. That is rare, and `cautious` code, with one more move for each mask, prevents it."""
    functions = re.split(r"^(?=define )", module, flags=re.MULTILINE)
    confined = (_Function(text, cautious).confined() for text in functions[1:])
    return "".join([functions[0], *confined])


class _Function:
    def __init__(self, text: str, cautious: bool) -> None:
        self.lines, self.cautious = text.split("\n"), cautious
        found = filter(None, map(_DEFINITION.match, self.lines))
        self.definitions = {match[1]: match[2] for match in found}
        self.output: list[str] = []
        self.bases: dict[_Terms, str] = {}  # in the current block

    def confined(self) -> str:
        for line in self.lines:
            if not line.startswith(" "):
                self.bases = {(): "%box"}
            elif (access := _ACCESS.match(line)) and not self._is_private(access[1]):
                line = line[: access.start(1)] + self._address(access[1]) + line[access.end(1) :]
            elif "%box" in line and " @" not in line:
                line = re.sub(r"%box(?![-\w.])", "null", line)
            self.output.append(line)
        return "\n".join(self.output)

    def _value(self, expression: str) -> str:
        name = f"%confined{len(self.output)}"
        self.output.append(f"  {name} = {expression}")
        return name

    def _is_private(self, pointer: str) -> bool:
        while element := _ELEMENT.match(self.definitions.get(pointer, "")):
            pointer = element[2]
        return self.definitions.get(pointer, "").startswith("alloca")

    def _address(self, pointer: str) -> str:
        terms, constant = self._split(_Term("ptr", pointer))
        if terms not in self.bases:
            offset = self._masked(terms)
            self.bases[terms] = self._value(f"getelementptr i8, ptr %box, i64 {offset}")
        constant = constant if terms else constant % 2**32
        return self._value(f"getelementptr i8, ptr {self.bases[terms]}, i64 {constant}")

    def _is_loaded(self, term: _Term) -> bool:
        """Whether it extends a load of 32 bits, which needs no mask and is no loop's counter."""
        extension = re.match(rf"zext {_FLAGS}i32 ({_NAME})", self.definitions.get(term.name, ""))
        source = self.definitions.get(extension[1], "") if extension else ""
        return source.startswith("load i32") and not self.cautious

    def _hidden(self, kind: str, value: str) -> str:
        return self._value(f'call {kind} asm "", "=r,0"({kind} {value}) nounwind memory(none)')

    def _low_half(self, term: _Term) -> str:
        cast = {"ptr": "ptrtoint", "i64": "trunc", "i32": "bitcast"}[term.type]
        return self._value(f"{cast} {term.type} {term.name} to i32")

    def _masked(self, terms: _Terms) -> str:
        if len(terms) == 1 and self._is_loaded(terms[0]):
            return terms[0].name
        offset = reduce(lambda a, b: self._value(f"add i32 {a}, {b}"), map(self._low_half, terms))
        if self.cautious:
            return self._value(f"zext i32 {self._hidden('i32', offset)} to i64")
        return self._hidden("i64", self._value(f"zext i32 {offset} to i64"))

    def _split(self, term: _Term, depth: int = 0) -> tuple[_Terms, int]:
        """Into terms that vary, and a constant. Nearby accesses then share a mask."""
        if term.name == "%box":
            return (), 0
        if re.fullmatch(r"-?\d+", term.name):
            return (), int(term.name)
        parts = () if depth == _DEEPEST or self._is_loaded(term) else self._parts(term)
        found = [self._split(part, depth + 1) for part in parts]
        terms = tuple(each for varying, _ in found for each in varying)
        constant = sum(constant for _, constant in found)
        # A sum of several terms is worked out again only if that frees a constant.
        worth = len(terms) == 1 or (len(terms) == 2 and constant)
        if found and (not terms or (worth and abs(constant) <= _REACH)):
            return terms, constant
        return (term,), 0

    def _parts(self, term: _Term) -> _Terms:
        """Those whose low halves add up to its own."""
        definition = self.definitions.get(term.name, "")
        if (match := _ELEMENT.match(definition)) and match[1] == "i8" and match[3]:
            return _Term("ptr", match[2]), _Term("i64", match[3])
        if match := _SUM.match(definition):
            return _Term(match[1], match[2]), _Term(match[1], match[3])
        if match := _LOW_HALF.match(definition):
            return (_Term(match[1] or match[3], match[2] or match[4]),)
        return ()
