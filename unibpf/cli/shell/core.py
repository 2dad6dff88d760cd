"""Runs a line of the shell. Commands that it does not know go to the guest's console as typed."""

from __future__ import annotations

import contextlib
import io
import os
import re
import shlex
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from unibpf.errors import Error
from unibpf.guests.connection import ENGINES
from unibpf.guests.extension import Extension
from unibpf.guests.guest import Guest
from unibpf.guests.maps import Map, Queue
from unibpf.plain import plain

Run = Callable[["Shell", list[str]], None]


class Command(NamedTuple):
    usage: str
    summary: str
    run: Run


COMMANDS: dict[str, Command] = {}


class Misused(Exception):
    """The words do not fit the command, so the shell shows its usage."""


def command(name: str, usage: str, summary: str) -> Callable[[Run], Run]:
    def register(function: Run) -> Run:
        COMMANDS[name] = Command(usage, summary, function)
        return function

    return register


def say(text: object) -> None:
    # Line by line, since one line end sends the whole text down the slow way of `plain`.
    print("\n".join(map(plain, str(text).split("\n"))))


def exactly(words: list[str], least: int, most: int | None = None) -> list[Any]:
    """The words, padded with None to the most that are allowed."""
    most = least if most is None else most
    if not least <= len(words) <= most:
        raise Misused
    return [*words, *[None] * (most - len(words))]


def without_keyword(words: list[str]) -> list[str]:
    """bpftool writes `id 3` and `name counts`. Here the first word may be left out."""
    return words[1:] if len(words) > 1 and words[0] in ("id", "name") else words


class Shell:
    def __init__(self, guest: Guest, engine: str = "native") -> None:
        self.guest = guest
        self.engine = engine
        self.transient: set[int] = set()
        """Extensions that were loaded only to be attached."""
        self._listed: dict[str, Extension] = {}  # held, so that each bundle is fetched only once

    def execute(self, line: str) -> None:
        words = line.split()
        if not words or words[0].startswith("#"):
            return
        name = next((n for n in (" ".join(words[:i]) for i in (3, 2, 1)) if n in COMMANDS), None)
        if not name:
            related = [each for each in COMMANDS if each.split()[0] == words[0]]
            if related:
                raise Error(f"unknown command; try one of: {', '.join(related)}")
            self._listed.clear()  # it may replace or unload one
            if reply := self.guest.command(" ".join(words)).rstrip("\n"):
                say(reply)
            return
        rest = line.split(maxsplit=name.count(" ") + 1)[name.count(" ") + 1 :]
        try:
            COMMANDS[name].run(self, _split(rest[0] if rest else "", name))
        except Misused:
            raise Error(f"usage: {name} {COMMANDS[name].usage}") from None

    def file(self, name: str) -> Path:
        """In a guest with a shared folder, files are named as the guest sees them."""
        if self._has_share:
            return self.guest.share.translate(name)
        return Path(os.path.expanduser(name))  # noqa: PTH111 - never raises

    def name_of(self, extension: Extension) -> str:
        """Of its file, as it would be typed here."""
        prefix = f"{self.guest.share.on_host}/" if self._has_share else ""
        return extension.bundle.file.removeprefix(prefix)

    @cached_property
    def _has_share(self) -> bool:
        with contextlib.suppress(Error):
            # The folder of a guest on another machine is not here.
            return bool(self.guest.socket and self.guest.share)
        return False

    def extensions(self) -> list[Extension]:
        self._listed = {str(each.id): each for each in self.guest.extensions}
        return list(self._listed.values())

    def extension(self, wanted: str) -> Extension:
        """By its id, the newest with this name, or by the name of its element."""
        with contextlib.suppress(KeyError, Error):
            self._listed[wanted]._refresh()  # which fails if it has been unloaded
            return self._listed[wanted]
        loaded = self.extensions()
        for each in reversed(loaded):
            if wanted in (str(each.id), each.name):
                return each
        with contextlib.suppress(Error):
            if isinstance(element := self.guest.pipeline[wanted], Extension):
                return element
        names = ", ".join(f"{each.id} ({each.name})" for each in loaded) or "nothing"
        raise Error(f"there is no extension {wanted}; the guest has: {names}")

    def maps(self) -> Iterator[tuple[Extension, Map | Queue]]:
        return ((ext, each) for ext in self.extensions() for each in ext.maps.values())

    def map(self, words: list[str]) -> tuple[Any, list[str]]:
        """Takes MAP or EXTENSION/MAP from the front of the words."""
        if not words:
            raise Misused
        wanted, *rest = without_keyword(words)
        owner, _, name = wanted.rpartition("/")
        if owner:
            return self.extension(owner).maps[name], rest
        found = {f"{ext.id}/{name}": each for ext, each in self.maps() if each.name == name}
        if len(found) > 1:
            raise Error(f"several extensions have a map {name}; name one of: {', '.join(found)}")
        if not found:
            raise Error(f"there is no map {name}; try: map list")
        return found.popitem()[1], rest

    def run_and_report(self, extension: Extension, data: bytes | str) -> None:
        try:
            result = extension.run(data)
        finally:
            for event in self.guest.events(extension):
                if event.kind != "fault":
                    say(event)
        say(f"BPF program returned: {result.value}. Took: {result.ns:.0f} ns")


def _split(text: str, name: str) -> list[str]:
    """Words may be quoted. A program's text and a map's values are left as they were typed."""
    leading = {"bpf_exec": 2, "prog run": 1}.get(name)
    text = re.sub(r"^(id|name)\s+(?=\S)", "", text) if name == "prog run" else text
    if name.startswith(("map", "global")):
        return re.findall(r"""(?:"(?:\\.|[^"])*"|'(?:\\.|[^'])*'|\S)+""", text)
    stream = io.StringIO(text)
    lexer = shlex.shlex(stream, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        words = [word for _, word in zip(range(leading or len(text)), lexer, strict=False)]
    except ValueError:
        raise Error("a quotation is not closed") from None
    rest = stream.read().strip()
    return [*words, rest] if rest else words


@command("events", "", "show what programs have printed or sent since last time")
def _events(shell: Shell, words: list[str]) -> None:
    exactly(words, 0)
    if events := shell.guest.events():
        say("\n".join(map(str, events)))


@command("engine", f"[{'|'.join(ENGINES)}]", "show or choose the engine for what is loaded next")
def _engine(shell: Shell, words: list[str]) -> None:
    (name,) = exactly(words, 0, 1)
    if name not in (None, *ENGINES):
        raise Misused
    shell.engine = name or shell.engine
    say(shell.engine)


@command("help", "[COMMAND]", "show this")
def _help(shell: Shell, words: list[str]) -> None:
    chosen = {
        name: each for name, each in sorted(COMMANDS.items()) if name.startswith(" ".join(words))
    }
    if not chosen:
        raise Error(f"the shell has no command {' '.join(words)}")
    for name, each in chosen.items():
        say(f"{name} {each.usage}".rstrip() + f"\n    {each.summary}")
    if not words:
        names = (line.partition(" ")[0] for line in shell.guest.command("help").splitlines())
        others = ", ".join(name for name in names if name not in COMMANDS)
        say(f"exit\n    leave the shell\n\nThese go to the guest's own console: {others}")
