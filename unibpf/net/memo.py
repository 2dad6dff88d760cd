"""Keeps what reading a configuration has worked out, between processes."""

from __future__ import annotations

import importlib.util
import pickle
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

from unibpf.toolchain import cache as kept

T = TypeVar("T")


@cache
def _readers() -> object:
    folder, lark = Path(__file__).parent, importlib.util.find_spec("lark")
    own = sorted([*folder.rglob("*.py"), *folder.rglob("*.lark")])
    return kept.stamp([*own, (lark and lark.origin) or ""])


def remembered(work: Callable[[], T], *inputs: object) -> T:
    """The `inputs` must decide the result.

    Whoever can write to the cache can get code signed, so a pickle there gives away no more.
    """
    name = kept.name_for(_readers(), *inputs)
    if found := kept.get(name):
        result: T = pickle.loads(found)
    else:
        result = work()
        with suppress(RecursionError):  # its reader will say that it is nested too deeply
            kept.put(name, pickle.dumps(result))
    return result
