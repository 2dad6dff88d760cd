"""Puts each access of optimised IR into the box, in the one form that the checker accepts.

Until here an address is `%box` plus any number, so LLVM optimises as freely as for C. Now `%box`
becomes null, which makes every pointer a plain offset, and each access gets the real base, plus the
low 32 bits of an offset, plus a constant. An empty asm hides those bits from the code generator,
which would otherwise walk pointers through loops. Nothing rests on this being right but speed and
results: the checker has the last word.
"""

from __future__ import annotations

import re
from typing import NamedTuple

_NAME = r"%[-\w.]+"
_FLAGS = r"(?:(?:inbounds|nusw|nuw|nsw|nneg) )*"
_DEFINITION = re.compile(rf"  ({_NAME}) = (.*)")
_ACCESS = re.compile(rf"  (?:{_NAME} = load|store) .*?, ptr ({_NAME})(?=, align)")
_ELEMENT = re.compile(rf"getelementptr {_FLAGS}(.*?), ptr ({_NAME}), (?:i64 ([^,]+)$)?")
_SUM = re.compile(rf"(?:add|or disjoint) {_FLAGS}(i32|i64) ({_NAME}), (-?\d+)$")
_LOW_HALF = re.compile(
    rf"(?:[sz]ext|trunc) {_FLAGS}(i32|i64) ({_NAME}) to i(?:32|64)$"
    rf"|and (i64) ({_NAME}), 4294967295$"
)
# A constant may be added after the mask if it is this small. Where the sum would have wrapped
# around, it would have met the box's unmapped start; it now meets a guard zone.
_REACH = 1 << 15


class _Root(NamedTuple):
    type: str
    name: str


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
        self.bases: dict[_Root | None, str] = {}  # in the current block

    def confined(self) -> str:
        for line in self.lines:
            if not line.startswith(" "):
                self.bases = {None: "%box"}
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
        root, constant = self._split(_Root("ptr", pointer))
        if root not in self.bases:
            assert root
            self.bases[root] = self._value(f"getelementptr i8, ptr %box, i64 {self._masked(root)}")
        return self._value(f"getelementptr i8, ptr {self.bases[root]}, i64 {constant}")

    def _is_loaded(self, root: _Root) -> bool:
        """Whether it extends a load of 32 bits, which needs no mask and is no loop's counter."""
        extension = re.match(rf"zext {_FLAGS}i32 ({_NAME})", self.definitions.get(root.name, ""))
        source = self.definitions.get(extension[1], "") if extension else ""
        return source.startswith("load i32") and not self.cautious

    def _hidden(self, kind: str, value: str) -> str:
        return self._value(f'call {kind} asm "", "=r,0"({kind} {value}) nounwind memory(none)')

    def _masked(self, root: _Root) -> str:
        if self._is_loaded(root):
            return root.name
        offset = root.name
        if root.type != "i32":
            cast = "ptrtoint" if root.type == "ptr" else "trunc"
            offset = self._value(f"{cast} {root.type} {offset} to i32")
        if self.cautious:
            return self._value(f"zext i32 {self._hidden('i32', offset)} to i64")
        return self._hidden("i64", self._value(f"zext i32 {offset} to i64"))

    def _split(self, root: _Root) -> tuple[_Root | None, int]:
        """Into what varies, if anything does, and a constant. Nearby accesses then share a mask."""
        constant = 0
        while root.name.startswith("%") and root.name != "%box" and not self._is_loaded(root):
            inner, step = self._step(self.definitions.get(root.name, ""))
            if not inner or (inner.name != "%box" and abs(constant + step) > _REACH):
                return root, constant
            root, constant = inner, constant + step
        return (None, constant % 2**32) if root.name == "%box" else (root, constant)

    def _step(self, definition: str) -> tuple[_Root | None, int]:
        if (match := _ELEMENT.match(definition)) and match[1] == "i8" and match[3]:
            if re.fullmatch(r"-?\d+", match[3]):
                return _Root("ptr", match[2]), int(match[3])
            if match[2] == "%box":
                return _Root("i64", match[3]), 0
        elif match := _SUM.match(definition):
            return _Root(match[1], match[2]), int(match[3])
        elif match := _LOW_HALF.match(definition):
            return _Root(match[1] or match[3], match[2] or match[4]), 0
        return None, 0
