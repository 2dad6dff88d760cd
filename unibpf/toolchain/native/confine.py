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


def confine(module: str) -> str:
    functions = re.split(r"^(?=define )", module, flags=re.MULTILINE)
    return "".join([functions[0], *(_Function(text).confined() for text in functions[1:])])


class _Function:
    def __init__(self, text: str) -> None:
        self.lines = text.split("\n")
        found = filter(None, map(_DEFINITION.match, self.lines))
        self.definitions = {match[1]: match[2] for match in found}
        self.output: list[str] = []
        self.bases: dict[_Root | None, str] = {}  # in the current block
        self.loaded: set[str] = set()

    def confined(self) -> str:
        for line in self.lines:
            if not line.startswith(" "):
                self.bases = {None: "%box"}
            elif (access := _ACCESS.match(line)) and not self._is_private(access[1]):
                line = line[: access.start(1)] + self._address(access[1]) + line[access.end(1) :]
            elif "%box" in line and " @" not in line:
                line = re.sub(r"%box(?![-\w.])", "null", line)
            self.output.append(line)
        # A volatile load stays a load, so the checker sees that it has 32 bits.
        return re.sub(
            rf"({_NAME}) = load i32",
            lambda match: (
                f"{match[1]} = load volatile i32" if match[1] in self.loaded else match[0]
            ),
            "\n".join(self.output),
        )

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

    def _load_behind(self, root: _Root) -> str | None:
        """The load of 32 bits that this is the zero extension of."""
        extension = re.match(rf"zext {_FLAGS}i32 ({_NAME})", self.definitions.get(root.name, ""))
        if extension and self.definitions.get(extension[1], "").startswith("load i32"):
            return extension[1]
        return None

    def _masked(self, root: _Root) -> str:
        if load := self._load_behind(root):
            self.loaded.add(load)
            return root.name
        offset = root.name
        if root.type != "i32":
            cast = "ptrtoint" if root.type == "ptr" else "trunc"
            offset = self._value(f"{cast} {root.type} {offset} to i32")
        hidden = self._value(f'call i32 asm "", "=r,0"(i32 {offset}) nounwind memory(none)')
        return self._value(f"zext i32 {hidden} to i64")

    def _split(self, root: _Root) -> tuple[_Root | None, int]:
        """Into what varies, if anything does, and a constant. Nearby accesses then share a mask."""
        constant = 0
        while root.name.startswith("%") and root.name != "%box" and not self._load_behind(root):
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
