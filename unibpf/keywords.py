"""Refuses a misspelt name, with the nearest one that is valid."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping
from typing import Any

from unibpf.errors import Error


def nearest(name: str, known: Iterable[str]) -> str:
    """The end of a message."""
    import difflib

    choices = {each.lower(): each for each in known}
    found = difflib.get_close_matches(name.lower()[:100], choices, 1, 0.5)
    return f"; did you mean {choices[found[0]]}?" if found else ""


def known_keywords(given: Mapping[str, Any], *takers: Any) -> Mapping[str, Any]:
    """`takers` are the dataclasses whose fields they must be."""
    known = [field.name for taker in takers for field in dataclasses.fields(taker)]
    for name in given.keys() - known:
        raise Error(f"there is no option {name} here{nearest(name, known)}")
    return given
