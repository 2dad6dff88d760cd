"""The elements that run a user's program, and Control, which replaces it."""

import os
from pathlib import Path

from unibpf.net import text, values
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.node import Program
from unibpf.net.values import boolean, number
from unibpf.toolchain.settings import parse_settings


def _settings(words: str) -> dict[str, object]:
    if not all("=" in word for word in text.words(words)):
        raise ValueError("a list of NAME=VALUE")
    return parse_settings(text.words(words))


def _find(arguments: Arguments, name: str) -> Path:
    """Beside the configuration. The thesis's configurations leave out the suffix."""
    path = arguments.context.folder / name
    # Path.is_file would raise for a name that is too long; reading the file will say so.
    return next(filter(os.path.isfile, (path, Path(f"{path}.c"), Path(f"{path}.o"))), path)


@element("BPFFilter", "BPFilter", processing="h/h")
@element("BPFRewriter", processing="h/h")
@element("BPFClassifier", ports="1-/1-", processing="h/h")
@element("XDP", ports="1-/1-2", processing="h/h")
def _program(arguments: Arguments) -> None:
    node = arguments.node
    file = arguments.positional("FILE", values.name, "")
    bundle = arguments.keyword("SIGNATURE", values.name, "")
    function = arguments.keyword("FUNCTION", values.name, "")
    settings = arguments.keyword("SET", _settings, _settings(""))
    engine = "native" if arguments.keyword("JIT", boolean, True) else "interp"
    if not (file or bundle):
        raise arguments.error(f"{node.kind} needs its argument FILE")
    node.program = Program(
        _find(arguments, bundle or file), function or None, engine, {"settings": settings}
    )
    node.notes |= {"file": bundle or file, "dump": arguments.keyword("DUMP_JIT", boolean, False)}

    if (identifier := arguments.keyword("ID", number(2**64 - 1), None)) is not None:
        node.notes["id"] = identifier
        holder = arguments.context.tables.setdefault("ID", {}).setdefault(identifier, node)
        if holder is not node:
            raise arguments.error(f"{holder.name} already has the ID {identifier}")


@element("Control", ports="1/0", processing="h/h")
def _control(arguments: Arguments) -> None:
    arguments.keyword("UNAUTHENTICATED", boolean, False)
