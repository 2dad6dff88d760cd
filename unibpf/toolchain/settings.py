"""Values for a program's globals, as people type them."""

from __future__ import annotations

import ast
import contextlib
import json
from collections.abc import Iterable
from typing import Any

from unibpf.errors import Error


def parse(text: str) -> Any:
    """A number, a Python literal, or JSON. Anything else is text."""
    for reader in (ast.literal_eval, json.loads):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return reader(text)
    return text


def parse_settings(assignments: Iterable[str]) -> dict[str, Any]:
    settings = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise Error(f"a setting is NAME=VALUE, not {assignment}")
        settings[name] = parse(value)
    return settings
