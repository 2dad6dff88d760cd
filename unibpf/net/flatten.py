"""Turns a configuration's tree into elements and links, with each compound class written out."""

from __future__ import annotations

import itertools
from collections import ChainMap, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from unibpf import _native
from unibpf.keywords import nearest
from unibpf.net import text
from unibpf.net.node import Link, Node, Port
from unibpf.net.syntax import MAX_NESTING, Tree
from unibpf.net.text import Argument, Place

MAX_LINKS = 65536
MAX_PORT = 4095


class _Compound(NamedTuple):
    tree: Tree
    scope: _Scope


class _Ends(NamedTuple):
    """Where links to an element end, and where those from it start. A compound has two tunnels."""

    entrance: Node
    exit: Node


class _Scope(NamedTuple):
    prefix: str
    classes: ChainMap[str, _Compound | str]
    variables: ChainMap[str, str]
    elements: dict[str, _Ends]
    depth: int


class Flattener:
    """A tree's children are untyped, so they are `Any` here. click.lark gives their shapes."""

    def __init__(
        self,
        start: Place,
        classes: Collection[str],
        parameters: Mapping[str, str],
        defaults: Mapping[str, str],
    ) -> None:
        self._start = start
        self._top = _Scope(
            "", ChainMap({n: n for n in classes}), ChainMap({**defaults, **parameters}), {}, 0
        )
        self._given = set(parameters)
        self._numbers = itertools.count(1)
        self._names: set[str] = set()
        self._tunnels: dict[Node, str] = {}
        self._links: list[Link] = []
        self.nodes: list[Node] = []

    def flatten(self, tree: Tree) -> list[Link]:
        self._statements(tree.children, self._top)
        return self._through_tunnels()

    def _place(self, token: Any) -> Place:
        while not isinstance(token, str):
            token = next(child for child in token.children if child is not None)
        return self._start._replace(offset=getattr(token, "start_pos", 0))

    def _inside(self, parentheses: Any) -> tuple[str, Place]:
        return parentheses[1:-1], self._start._replace(offset=parentheses.start_pos + 1)

    def _statements(self, statements: Sequence[Any], scope: _Scope) -> None:
        """Definitions come first and then declarations, so that a name may be used before them."""
        for statement in statements:
            if statement.data == "define":
                self._define(statement.children[0], scope)
            elif statement.data == "elementclass":
                name, body = statement.children
                scope.classes[str(name)] = self._class(body, scope)
            elif statement.data == "require":
                raise self._place(statement).error("require() is not supported")
        chains = [statement.children for statement in statements if statement.data == "chain"]
        for group in (group for chain in chains for group in chain[::2]):
            self._declare(group.children, scope)
        for chain in chains:
            groups = [[self._end(end, scope) for end in group.children] for group in chain[::2]]
            for arrow, (left, right) in zip(chain[1::2], itertools.pairwise(groups), strict=True):
                self._connect(left, arrow, right)

    def _define(self, arguments: Any, scope: _Scope) -> None:
        for name, value in text.definitions(*self._inside(arguments), scope.variables):
            if scope.depth or name not in self._given:
                scope.variables[name] = value

    def _class(self, name: Any, scope: _Scope) -> _Compound | str:
        if not isinstance(name, str):
            return _Compound(name, scope._replace(classes=ChainMap(dict(scope.classes))))
        if name not in scope.classes:
            hint = nearest(name, scope.classes)
            raise self._place(name).error(f"there is no element class {name}{hint}")
        return scope.classes[name]

    def _declare(self, ends: Sequence[Any], scope: _Scope) -> None:
        """In `a, b :: Class`, the names before a declaration share its class."""
        names: list[Any] = []
        for before, body, after in (end.children for end in ends):
            if body.data == "declared":
                for name in (*names, body.children[0]):
                    if name in scope.elements:
                        raise self._place(name).error(f"{name} is declared twice")
                    scope.elements[str(name)] = self._make(
                        name, body.children[1], body.children[2], scope
                    )
            bare = body.data == "named" and not (before or after)
            fresh = bare and not any(
                body.children[0] in each for each in (scope.elements, scope.classes)
            )
            names = [*names, body.children[0]] if fresh else []

    def _end(self, end: Any, scope: _Scope) -> tuple[Any, _Ends, Any]:
        before, body, after = end.children
        first = body.children[0]
        if body.data == "anonymous":
            return before, self._make(None, first, body.children[1], scope), after
        if first in scope.elements:
            return before, scope.elements[first], after
        if first not in scope.classes:
            hint = nearest(first, [*scope.classes, *scope.elements])
            raise self._place(first).error(f"there is no element or class {first}{hint}")
        return before, self._make(None, first, None, scope), after

    def _make(self, name: Any, kind: Any, arguments: Any, scope: _Scope) -> _Ends:
        number, place = next(self._numbers), self._place(name or kind)
        if len(self.nodes) >= _native.MAX_ELEMENTS or number > 4 * _native.MAX_ELEMENTS:
            raise place.error(f"a pipeline has at most {_native.MAX_ELEMENTS} elements")
        found, label = self._class(kind, scope), str(kind) if isinstance(kind, str) else ""
        while not name and f"{label}@{number}" in scope.elements:
            number = next(self._numbers)
        full_name = scope.prefix + (name or f"{label}@{number}")
        if full_name in self._names:  # as a/b is, beside a compound a that has a b
            raise place.error(f"{full_name} is declared twice")
        self._names.add(full_name)
        given = text.arguments(*self._inside(arguments), scope.variables) if arguments else []
        if isinstance(found, str):
            self.nodes.append(Node(full_name, found, place, given))
            return _Ends(self.nodes[-1], self.nodes[-1])

        if scope.depth == MAX_NESTING:
            raise place.error(f"compound elements nest at most {MAX_NESTING} deep")
        ends = _Ends(Node(full_name, label, place), Node(full_name, label, place))
        self._tunnels |= {ends.entrance: "input", ends.exit: "output"}
        formals, statements = found.tree.children[1], found.tree.children[2:]
        variables = found.scope.variables.new_child(self._bind(formals, given, place))
        elements = {
            "input": _Ends(ends.entrance, ends.entrance),
            "output": _Ends(ends.exit, ends.exit),
        }
        classes = found.scope.classes.new_child()
        self._statements(
            statements, _Scope(f"{full_name}/", classes, variables, elements, scope.depth + 1)
        )
        return ends

    def _bind(self, formals: Any, given: Sequence[Argument], place: Place) -> dict[str, str]:
        wanted = [formal.children for formal in (formals.children if formals else ())]
        values = {name[1:]: str(default) for _, name, default in wanted if default is not None}
        keywords = {str(keyword): name[1:] for keyword, name, _ in wanted if keyword}
        positions = iter([name[1:] for keyword, name, _ in wanted if not keyword])
        rest = []
        for argument in given:
            keyword, value = argument.split_keyword()
            if keyword in keywords:
                values[keywords[keyword]] = value.text
            elif name := next(positions, None):
                values[name] = argument.text
            elif "__REST__" in keywords:
                rest.append(argument.text)
            else:
                raise argument.place.error(
                    f"this argument is one too many{nearest(keyword, keywords)}"
                )
        values |= {keywords["__REST__"]: ", ".join(rest)} if "__REST__" in keywords else {}
        for name in (name for _, name, _ in wanted if name[1:] not in values):
            raise place.error(f"this element needs an argument for {name}")
        return values

    def _ports(self, ends: Sequence[tuple[Node, Any]], wanted: int | None) -> list[Port]:
        """With `=>`, a lone element or a list that ends in a comma counts on to `wanted` ports."""
        ports: list[Port] = []
        for node, listed in ends:
            tokens = [token for token in (listed.children[1:] if listed else ()) if token]
            numbers = [int(token) for token in tokens if token.type == "NUMBER"] or [0]
            open_ended = not tokens or tokens[-1].type == "MORE"
            if wanted and len(ends) == 1 and open_ended:
                numbers += range(numbers[-1] + 1, numbers[-1] + 1 + wanted - len(numbers))
            if max(numbers) > MAX_PORT:
                raise node.place.error(f"a port's number is at most {MAX_PORT}")
            ports += (Port(node, number) for number in numbers)
        return ports

    def _connect(self, left: Sequence[Any], arrow: Any, right: Sequence[Any]) -> None:
        place = self._place(arrow)
        outputs = [(ends.exit, after) for _, ends, after in left]
        inputs = [(ends.entrance, before) for before, ends, _ in right]
        sources, targets = self._ports(outputs, None), self._ports(inputs, None)
        pairs: Iterator[tuple[Port, Port]] = itertools.product(sources, targets)
        if arrow == "=>":
            sources, targets = self._ports(outputs, len(targets)), self._ports(inputs, len(sources))
            if len(sources) != len(targets):
                raise place.error(f"=> has {len(sources)} outputs, and {len(targets)} inputs")
            pairs = zip(sources, targets, strict=True)
        elif len(sources) > 1 and len(targets) > 1:
            raise place.error("-> cannot join several outputs to several inputs; use =>")
        self._links += (Link(source, target, place) for source, target in pairs)
        if len(self._links) > MAX_LINKS:
            raise place.error(f"a pipeline has at most {MAX_LINKS} links")

    def _through_tunnels(self) -> list[Link]:
        onward = defaultdict(list)
        for link in self._links:
            onward[link.source].append(link)
        entered = {link.target for link in self._links}
        for link in self._links:
            for port, others in ((link.source, entered), (link.target, onward)):
                if port.node in self._tunnels and port not in others:
                    which = f"{self._tunnels[port.node]} {port.number} of {port.node.name}"
                    raise link.place.error(f"{which} is connected on only one side")

        flat = []
        for first in (link for link in self._links if link.source.node not in self._tunnels):
            pending, seen = [first.target], set()
            while pending:
                if (port := pending.pop()).node not in self._tunnels:
                    flat.append(first._replace(target=port))
                elif port not in seen:
                    seen.add(port)
                    pending += (link.target for link in onward[port])
            if len(flat) > MAX_LINKS:
                raise first.place.error(f"a pipeline has at most {MAX_LINKS} links")
        return flat
