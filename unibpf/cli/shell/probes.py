"""The shell's commands for probes and hooks. A target is a function, a pattern or a hook."""

from collections import defaultdict
from fnmatch import fnmatchcase

from unibpf import files
from unibpf.cli.shell.core import Misused, Shell, command, exactly, say
from unibpf.errors import Error, MissingFunction
from unibpf.guests.extension import Extension


def _attached(shell: Shell, patterns: list[str]) -> dict[str, list[Extension]]:
    found = defaultdict(list)
    for extension in shell.extensions():
        for target in extension.attached:
            if any(fnmatchcase(target, pattern) for pattern in patterns):
                found[target].append(extension)
    return found


@command("bpf_attach", "TARGET FILE [FUNCTION]", "verify a program and attach it")
def _attach(shell: Shell, words: list[str]) -> None:
    target, file, function = exactly(words, 2, 3)
    extension = shell.guest.load(shell.file(file), function or "bpf_tracer", engine=shell.engine)
    try:
        extension.attach(target)
    except Error as error:
        extension.unload()
        if isinstance(error, MissingFunction):
            say("Function not found.")
        raise
    shell.transient.add(extension.id)
    say("Program was attached.")


@command("bpf_detach", "TARGET", "detach every program from it")
def _detach(shell: Shell, words: list[str]) -> None:
    (pattern,) = exactly(words, 1)
    extensions = {each for found in _attached(shell, words).values() for each in found}
    if not extensions:
        raise Error(f"nothing is attached to {pattern}")
    for extension in extensions:
        extension.detach(*(name for name in extension.attached if fnmatchcase(name, pattern)))
        # One that has results of its own stays, so that they can still be read.
        idle = not (extension.attached or extension.maps or extension.globals)
        if idle and extension.id in shell.transient:
            extension.unload()


@command("bpf_list", "[TARGET...]", "show what is attached")
def _list(shell: Shell, words: list[str]) -> None:
    for target, extensions in sorted(_attached(shell, words or ["*"]).items()):
        say("\n".join([f"{target}:", *(f"  - {shell.name_of(each)}" for each in extensions)]))


@command("prog attach", "PROG TARGET...", "attach a loaded program")
def _attach_loaded(shell: Shell, words: list[str]) -> None:
    if len(words) < 2:
        raise Misused
    shell.extension(words[0]).attach(*words[1:])


@command("prog detach", "PROG [TARGET...]", "detach it, and keep it loaded")
def _detach_loaded(shell: Shell, words: list[str]) -> None:
    shell.extension(*exactly(words[:1], 1)).detach(*words[1:])


@command("hooks", "", "list the application's hooks")
def _hooks(shell: Shell, words: list[str]) -> None:
    exactly(words, 0)
    for name, kind, extension in shell.guest.hooks.values():
        say(f"{name}: {kind}" + (f"  extension {extension}" if extension else ""))


@command("functions", "[PATTERN]", "list the functions that can be probed")
def _functions(shell: Shell, words: list[str]) -> None:
    (pattern,) = exactly(words, 0, 1)
    for name in shell.guest.image.functions:
        if fnmatchcase(name, pattern or "*"):
            say(name)


@command("load", "FILE", "take symbols from this image; a list of symbols is not needed")
def _load(shell: Shell, words: list[str]) -> None:
    path = shell.file(*exactly(words, 1))
    is_image = files.read(path, 1 << 30).startswith(b"\x7fELF")
    say(f"Load {shell.guest.load_symbols(path if is_image else None)} symbols")
