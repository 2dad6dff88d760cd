"""What a command says: text for people, or JSON for programs."""

from __future__ import annotations

import json
from argparse import Namespace
from typing import TYPE_CHECKING, Any

from unibpf.cli import kind_of
from unibpf.errors import Denied, Error
from unibpf.plain import plain

if TYPE_CHECKING:
    from unibpf.toolchain.verifier import Verdict


def report(arguments: Namespace, text: str, /, **facts: Any) -> None:
    print(json.dumps(facts) if arguments.json else plain(text, lines=True), flush=True)


def cost(verdict: Verdict) -> dict[str, Any]:
    return {
        name: getattr(verdict, name) for name in ("program", "instructions", "seconds", "memory")
    }


def report_error(error: Error) -> None:
    facts: dict[str, Any] = {"status": kind_of(error), "message": str(error)}
    if isinstance(error, Denied):
        fields = ("reason", "file", "line", "source", "instruction", "disassembly")
        facts |= {name: getattr(error, name) for name in fields}
        facts |= cost(error.verdict) if error.verdict else {}
    print(json.dumps(facts))
