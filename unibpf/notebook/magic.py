"""The cell magic `%%bpf`."""

from __future__ import annotations

import argparse
import contextlib
import keyword
import shlex
from pathlib import Path
from typing import Any, NoReturn
from weakref import WeakSet

from IPython.display import display

from unibpf.errors import Denied, Error
from unibpf.guests.connection import ENGINES
from unibpf.guests.extension import Extension
from unibpf.guests.guest import Guest
from unibpf.notebook import cells
from unibpf.notebook.programs import Loaded
from unibpf.toolchain.settings import parse_settings


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise Error(f"%%bpf: {message}; %%bpf? lists the options")


def _variable(text: str) -> str:
    if not text.isidentifier() or keyword.iskeyword(text):
        raise argparse.ArgumentTypeError(f"{text} cannot be the name of a variable")
    return text


def _parser() -> _Parser:
    about = "Compiles the cell, verifies and signs it, and loads it into a guest."
    parser = _Parser("%%bpf", description=about, add_help=False, allow_abbrev=False)
    add = parser.add_argument
    add("variable", nargs="?", type=_variable, help="for the result; by default the program's name")
    add("--guest", default="guest", metavar="EXPRESSION", help="by default the variable guest")
    add("--function", metavar="NAME", help="the program, if the cell has several")
    add("--engine", choices=ENGINES)
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="a global")
    add("-D", action="append", default=[], metavar="MACRO", help="for clang")
    add("-I", action="append", default=[], metavar="FOLDER", help="for clang")
    add("--asm", action="store_true", help="the cell is assembly, not C")
    add("--no-verify", action="store_true", help="for a guest with allow_unverified")
    add("--strict-division", action="store_true", help="deny a divisor that may be zero")
    add("--require-termination", action="store_true", help="deny a loop not proved to end")
    add("--denied", action="store_true", help="expect a denial: show it, and go on")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--attach", nargs="+", metavar="TARGET", help="functions, patterns or hooks")
    add("--replace", metavar="EXPRESSION", help="switch this extension to it, with its state kept")
    add("--file", action="store_true", help="load nothing; the variable is the path of the text")
    return parser


class _Magic:
    def __init__(self, shell: Any) -> None:
        self._shell, self._parser = shell, _parser()
        self._loaded: WeakSet[Extension] = WeakSet()
        self._hidden: dict[str, Extension] = {}  # still loaded, by the variable that held it

    def __call__(self, line: str, text: str) -> None:
        try:
            given = self._parser.parse_args(shlex.split(line))
        except ValueError as error:
            self._parser.error(str(error).lower())
        if given.file and (not given.variable or len(shlex.split(line)) > 2 + given.asm):
            self._parser.error("--file takes the name of a variable, and no option but --asm")
        number = len(self._shell.history_manager.input_hist_raw) - 1
        path = cells.save(text, number, ".S" if given.asm else ".c")
        made: Path | Denied | Extension
        if given.file:
            cells.offer(made := path, given.variable)
        elif given.denied:
            display(made := self._denial(path, given))  # type: ignore[no-untyped-call]
        else:
            made = (self._replace if given.replace else self._load)(path, given)
            display(Loaded(made))  # type: ignore[no-untyped-call]
        if given.variable:
            old = self._shell.user_ns.get(given.variable)
            if not (given.file or given.denied or given.replace):
                self._hidden.pop(given.variable, None)
            elif isinstance(old, Extension) and old in self._loaded and old is not made:
                self._hidden.setdefault(given.variable, old)
            self._shell.user_ns[given.variable] = made

    def _find(self, expression: str, kind: type, advice: str) -> Any:
        try:
            found = self._shell.ev(expression)
        except (NameError, SyntaxError) as error:
            raise Error(f"%%bpf: {error}; {advice}") from None
        if not isinstance(found, kind):
            raise Error(f"%%bpf: {expression} is of the type {type(found).__name__}; {advice}")
        return found

    def _new(self, path: Path, given: argparse.Namespace) -> Extension:
        advice = "run guest = unibpf.boot() first, or name a guest with --guest"
        guest: Guest = self._find(given.guest, Guest, advice)
        return guest.load(path, given.function, **_options(given))

    def _load(self, path: Path, given: argparse.Namespace) -> Extension:
        """The extension of the cell's last run goes only once the new one is in its place."""
        with contextlib.ExitStack() as undo:
            new = undo.enter_context(self._new(path, given))
            given.variable = given.variable or new.name
            old = self._shell.user_ns.get(given.variable)
            if isinstance(old, Guest):
                self._parser.error(f"{given.variable} holds a guest, so name another variable")
            old = self._hidden.get(given.variable, old)
            targets = _targets(old) if isinstance(old, Extension) and old in self._loaded else None
            if targets and old.type != "tracer":  # a hook takes only one
                old.detach()
                undo.callback(old.attach, *targets)
            if given.attach:
                new.attach(*given.attach)
            undo.pop_all()
        if targets is not None:
            old.unload()
        self._loaded.add(new)
        return new

    def _replace(self, path: Path, given: argparse.Namespace) -> Extension:
        advice = "--replace takes an extension, or a BPF element of a pipeline"
        extension: Extension = self._find(given.replace, Extension, advice)
        return extension.replace(path, given.function, **_options(given))

    def _denial(self, path: Path, given: argparse.Namespace) -> Denied:
        try:
            if given.replace:
                raise Error(f"{self._replace(path, given).name} was not denied, and is now running")
            with self._new(path, given) as accepted:
                raise Error(f"{accepted.name} was not denied")
        except Denied as denied:
            return denied.with_traceback(None)


def _targets(extension: Extension) -> list[str] | None:
    """What it is attached to, or None if it has been unloaded or its guest is gone."""
    with contextlib.suppress(Error):
        return extension.attached if extension.status else None
    return None


def _options(given: argparse.Namespace) -> dict[str, Any]:
    # The cell's file is elsewhere, and "header.h" is to be found beside the notebook.
    cflags = ["-iquote.", *(f"-D{each}" for each in given.D), *(f"-I{each}" for each in given.I)]
    return {
        "verify": not given.no_verify,
        "settings": parse_settings(given.set),
        "cflags": cflags,
        "strict_division": given.strict_division,
        "require_termination": given.require_termination,
    } | ({"engine": given.engine} if given.engine else {})


def register(shell: Any) -> None:
    magic = _Magic(shell)

    def bpf(line: str, cell: str) -> None:
        magic(line, cell)

    bpf.__doc__ = _parser().format_help()
    shell.register_magic_function(bpf, "cell")
