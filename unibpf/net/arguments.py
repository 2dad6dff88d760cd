"""How an element class reads its arguments, by Click's rules."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from unibpf.errors import Error
from unibpf.keywords import nearest
from unibpf.net.node import Node
from unibpf.net.text import Argument
from unibpf.net.values import Addresses, Reader

T = TypeVar("T")
REQUIRED: Any = object()
_KEYWORD = re.compile(r"[A-Z_][A-Z0-9_]*")


@dataclass
class Context:
    """What the elements of one configuration share."""

    folder: Path
    """That of the configuration, where its programs are looked for."""
    nodes: Mapping[str, Node]
    addresses: Addresses = field(default_factory=Addresses)
    tables: dict[str, Any] = field(default_factory=dict)
    """For what an informing class leaves for others, under the name of that class."""


class Arguments:
    """Each number, flag or bytes that is read becomes a setting of the same name, for the guest.

    Any argument that the class has not read by the end is refused by name.
    """

    def __init__(self, node: Node, context: Context) -> None:
        self.node, self.context, self.addresses = node, context, context.addresses
        self._left = list(node.arguments)
        self._known: list[str] = []

    def keyword(self, name: str, reader: Reader[T], default: T = REQUIRED) -> T:
        self._known.append(name)
        given = [
            each
            for each in self._left
            if each.split_keyword()[0] == name and each.split_keyword()[1].text
        ]
        self._left = [each for each in self._left if each not in given]
        if not given and default is REQUIRED:
            raise self.error(f"{self.node.kind} needs its argument {name}")
        return self._keep(
            name, self.read(given[-1].split_keyword()[1], reader, name) if given else default
        )

    def positional(self, name: str, reader: Reader[T], default: T = REQUIRED) -> T:
        """The next argument, or the one with this keyword. Read these in their order."""
        if not self._left or _has_keyword(self._left[0]):
            return self.keyword(name, reader, default)
        self._known.append(name)
        return self._keep(name, self.read(self._left.pop(0), reader, name))

    def rest(self) -> list[Argument]:
        """All that are left. Read any keywords first."""
        rest, self._left = self._left, []
        return rest

    def each(self, reader: Reader[T], what: str) -> list[T]:
        """Reads the `rest`."""
        return [self.read(argument, reader, what) for argument in self.rest()]

    def read(self, argument: Argument, reader: Reader[T], what: str) -> T:
        try:
            return reader(argument.text)
        except ValueError as wanted:
            need, semicolon, hint = str(wanted).partition(";")
            problem = f"{what} must be {need}, not {argument.text[:80] or 'empty'}{semicolon}{hint}"
            raise argument.place.error(f"{self.node.kind}: {problem}") from None

    def scoped(self, name: str) -> list[str]:
        """What a name may stand for in this element's compound, from the inside out."""
        scopes = self.node.name.split("/")[:-1]
        return ["/".join([*scopes[:depth], name]) for depth in range(len(scopes), -1, -1)]

    def element(self, name: str) -> Node:
        """A reader for the name of another element."""
        for each in self.scoped(name):
            if found := self.context.nodes.get(each):
                return found
        raise ValueError(f"the name of an element{nearest(name, self.context.nodes)}")

    def error(self, message: str) -> Error:
        return self.node.place.error(message)

    def finish(self) -> None:
        for argument in self._left:
            keyword = argument.split_keyword()[0]
            if not _has_keyword(argument) and keyword not in self._known:
                raise argument.place.error(f"{self.node.kind} takes no more arguments")
            hint = (
                nearest(keyword, self._known) or f"; it takes: {', '.join(self._known) or 'none'}"
            )
            problem = (
                f"needs a value for {keyword}"
                if keyword in self._known
                else f"does not take {keyword}{hint}"
            )
            raise argument.place.error(f"{self.node.kind} {problem}")

    def _keep(self, name: str, value: T) -> T:
        if isinstance(value, int | bytes | Node):
            self.node.settings[name] = value
        return value


def _has_keyword(argument: Argument) -> bool:
    keyword, value = argument.split_keyword()
    return bool(value.text and _KEYWORD.fullmatch(keyword))
