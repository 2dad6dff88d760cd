"""The functions that a trace covers, and what it reads of each."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any

from unibpf.errors import Error
from unibpf.guests.image import Image
from unibpf.plain import plain
from unibpf.tracing import expression
from unibpf.tracing.dwarf import DebugInfo, Prototype

_WHOLE_COPY = re.compile(r"([^.]+)\.(constprop|isra)\.")
_NAMES_SHOWN = 5
_MOST_CHECKED = 500  # for inlining; more functions take seconds


@dataclass
class Function:
    name: str
    prototype: Prototype | None = None
    by: expression.Expression | None = None

    @property
    def plan(self) -> dict[str, Any]:
        """The fields of `struct plan` in probe.c."""
        parameters = self.prototype.parameters.values() if self.prototype else ()
        strings = sum(1 << n for n, kind in parameters if n is not None and kind.is_text)
        return {"strings": strings, **(self.by.plan if self.by else {})}

    def key(self, data: bytes) -> int | str | None:
        return self.by.decode(data) if self.by else None


def _some(names: Collection[str]) -> str:
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + more


class Selection:
    def __init__(self, image: Image, patterns: Iterable[str], by: str | None, log: bool) -> None:
        self._image, self._info, self._by, self._log = image, DebugInfo(image), by, log
        self.functions: dict[int, Function] = {}
        """By address."""
        self._unfit: dict[int, str] = {}
        for pattern in patterns:
            self._add(pattern)

    def _add(self, pattern: str) -> None:
        """`by` has to fit at least one of the functions that it matches."""
        found, errors = self._image.find([pattern]), []
        for address, name in found.items():
            try:
                self.functions[address] = self._describe(address, name)
            except Error as error:
                self._unfit[address] = name
                errors.append(error)
        if len(errors) == len(found):
            # A function that has the argument comes nearest to what was meant.
            nearest = min(errors, key=lambda error: isinstance(error, expression.NoArgument))
            others = f"{self._by} fits none of the {len(found)} functions of {pattern}: "
            raise Error(f"{others * (len(found) > 1)}{nearest}")

    def _describe(self, address: int, name: str) -> Function:
        if not (self._by or self._log):
            return Function(name)
        prototype = self._info.prototype(address, name)
        by = expression.parse(self._by, name, prototype, self._image.name_at) if self._by else None
        return Function(name, None if isinstance(prototype, str) else prototype, by)

    @property
    def left_out(self) -> set[str]:
        """The names that a pattern matched, but that need no probe."""
        return set(self._unfit.values()) - {each.name for each in self.functions.values()}

    def warnings(self) -> list[str]:
        places = {at: each.name for at, each in self.functions.items()}
        names = set(places.values())
        checked = places.items() if len(places) <= _MOST_CHECKED else ()
        inlined = {name for at, name in checked if self._info.is_also_inlined(at, name)}
        others = map(_WHOLE_COPY.match, self._image.symbols.keys() - names - self.left_out)
        copies = [copy.string for copy in others if copy and copy[1] in names]
        share = f"{len(self._unfit)} of {len(self._unfit) + len(places)} functions"
        sentences = {
            f"Left out {share}, which {self._by} does not fit": list(self._unfit.values()),
            "Some calls are not seen, as the compiler has inlined them": list(inlined),
            "Some calls are not seen, as they go to the compiler's copies": copies,
        }
        return [plain(f"{text}: {_some(which)}.") for text, which in sentences.items() if which]
