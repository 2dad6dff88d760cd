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

from unibpf.toolchain.native.addresses import NAME, Addresses, Term, Terms, each_function

_LABEL = re.compile(r"(\S+):(?: +; preds = %(\S+)$)?")  # with its only predecessor
_ACCESS = re.compile(rf"  (?:{NAME} = load|store) .*?, ptr ({NAME})(?=, align)")


def confine(module: str, cautious: bool) -> str:
    """The code generator drops a mask that it can tell is needless, where the checker may not be
    able to. That is rare, and `cautious` code, with one more move for each mask, prevents it."""
    return each_function(module, lambda text: _Function(text, cautious).confined())


class _Function(Addresses):
    def __init__(self, text: str, cautious: bool) -> None:
        super().__init__(text)
        self.cautious = cautious
        self.output: list[str] = []
        self.bases: dict[Terms, str] = {(): "%box"}  # since the last join or jump

    def confined(self) -> str:
        block = None
        for line in self.lines:
            if label := _LABEL.match(line):
                if not block or label[2] != block:
                    self.bases = {(): "%box"}
                block = label[1]
            elif (access := _ACCESS.match(line)) and not self.is_private(access[1]):
                line = line[: access.start(1)] + self._address(access[1]) + line[access.end(1) :]
            elif line.startswith(" ") and "%box" in line and " @" not in line:
                line = re.sub(r"%box(?![-\w.])", "null", line)
            self.output.append(line)
        return "\n".join(self.output)

    def _value(self, expression: str) -> str:
        name = f"%confined{len(self.output)}"
        self.output.append(f"  {name} = {expression}")
        return name

    def _address(self, pointer: str) -> str:
        terms, constant = self.split(Term("ptr", pointer))
        if terms not in self.bases:
            offset = self._masked(terms)
            self.bases[terms] = self._value(f"getelementptr i8, ptr %box, i64 {offset}")
        constant = constant if terms else constant % 2**32
        return self._value(f"getelementptr i8, ptr {self.bases[terms]}, i64 {constant}")

    def is_loaded(self, term: Term) -> bool:
        return super().is_loaded(term) and not self.cautious

    def _hidden(self, kind: str, value: str) -> str:
        return self._value(f'call {kind} asm "", "=r,0"({kind} {value}) nounwind memory(none)')

    def _low_half(self, term: Term) -> str:
        cast = {"ptr": "ptrtoint", "i64": "trunc", "i32": "bitcast"}[term.type]
        return self._value(f"{cast} {term.type} {term.name} to i32")

    def _masked(self, terms: Terms) -> str:
        if len(terms) == 1 and self.is_loaded(terms[0]):
            return terms[0].name
        offset = reduce(lambda a, b: self._value(f"add i32 {a}, {b}"), map(self._low_half, terms))
        if self.cautious:
            return self._value(f"zext i32 {self._hidden('i32', offset)} to i64")
        return self._hidden("i64", self._value(f"zext i32 {offset} to i64"))
