"""The table of element classes. Each module under `elements` adds its own."""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Mapping
from functools import cache
from importlib import import_module
from typing import NamedTuple

from unibpf.net import elements
from unibpf.net.arguments import Arguments

Configure = Callable[[Arguments], None]


class ElementClass(NamedTuple):
    configure: Configure
    ports: str
    processing: str
    runs_as: str | None


_classes: dict[str, ElementClass] = {}


def element(
    *names: str, ports: str = "1/1", processing: str = "a/a", runs_as: str | None = None
) -> Callable[[Configure], Configure]:
    """Declares a class and its other names. `ports` and `processing` are in Click's notation.

    Each gives inputs and outputs. "1/1-2" is one input and up to two outputs, and "-" any number.
    In "a/ah", h is push, l is pull and a is either; the last letter holds for all further ports.
    A class with the ports "0/0" only informs others: it is read first, and the guest never sees it.
    """

    def register(configure: Configure) -> Configure:
        in_guest = None if ports == "0/0" else runs_as or names[0]
        _classes.update(dict.fromkeys(names, ElementClass(configure, ports, processing, in_guest)))
        return configure

    return register


@cache
def classes() -> Mapping[str, ElementClass]:
    for module in pkgutil.iter_modules(elements.__path__, f"{elements.__name__}."):
        import_module(module.name)
    return _classes
