"""The prompt, with history and completion."""

import contextlib
from collections.abc import Iterator

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.shortcuts import CompleteStyle

from unibpf import files
from unibpf.cli.chosen import describe_ports
from unibpf.cli.shell.core import COMMANDS, Shell
from unibpf.errors import Error
from unibpf.guests.connection import ENGINES


class _Completer(Completer):
    def __init__(self, shell: Shell) -> None:
        self._shell = shell

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        typed = document.get_word_before_cursor(WORD=True)
        before = document.text_before_cursor.removesuffix(typed).split()
        command = COMMANDS.get(" ".join(before))
        if command and command.usage.startswith("FILE"):
            yield from PathCompleter(expanduser=True).get_completions(Document(typed), event)
            return
        with contextlib.suppress(Error):
            for word in sorted(self._words(before, command.usage if command else "")):
                if word.startswith(typed):
                    yield Completion(word, -len(typed))

    def _words(self, before: list[str], usage: str) -> set[str]:
        if usage.startswith("PROG"):
            return {extension.name for extension in self._shell.guest.extensions}
        if usage.startswith("MAP"):
            return {each.name for _, each in self._shell.maps()}
        if usage.startswith(("TARGET", "[TARGET")):
            return {*self._shell.guest.hooks, *self._shell.guest.image.functions}
        if before == ["engine"]:
            return set(ENGINES)
        known = (name.split() for name in (*COMMANDS, "bpf-helper-info", "exit"))
        return {words[len(before)] for words in known if words[:-1][: len(before)] == before}


def _history() -> History:
    path = files.user_folder("XDG_STATE_HOME", ".local/state") / "history"
    try:
        files.make_private_folder(path.parent)
        path.touch(0o600)
    except (Error, OSError):
        return InMemoryHistory()
    return FileHistory(path)


def typed_lines(shell: Shell) -> Iterator[str]:
    print(*describe_ports(shell.guest.ports), f"{shell.guest!r}. Try: help", sep="\n")
    session: PromptSession[str] = PromptSession(
        "> ",
        history=_history(),
        completer=_Completer(shell),
        complete_style=CompleteStyle.READLINE_LIKE,
        complete_while_typing=False,
    )
    while True:
        try:
            line = session.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        yield line
