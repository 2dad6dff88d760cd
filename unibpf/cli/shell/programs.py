"""The shell's commands for programs."""

from pathlib import Path

from unibpf.cli import values
from unibpf.cli.shell.core import Shell, command, exactly, say, without_keyword
from unibpf.guests.extension import Extension
from unibpf.toolchain.keys import fingerprint
from unibpf.toolchain.settings import parse_settings


@command("bpf_exec", "FILE FUNCTION [TEXT]", "verify a program, run it once on TEXT, unload it")
def _exec(shell: Shell, words: list[str]) -> None:
    file, function, text = exactly(words, 2, 3)
    with shell.guest.load(shell.file(file), function, engine=shell.engine) as extension:
        shell.run_and_report(extension, text or "")


def _program(shell: Shell, words: list[str]) -> tuple[Path, str | None, dict[str, object]]:
    settings = parse_settings(word for word in words[1:] if "=" in word)
    file, function = exactly([*words[:1], *(word for word in words[1:] if "=" not in word)], 1, 2)
    return shell.file(file), function, settings


@command("prog load", "FILE [FUNCTION] [NAME=VALUE...]", "verify a program and keep it loaded")
def _load(shell: Shell, words: list[str]) -> None:
    path, function, settings = _program(shell, words)
    extension = shell.guest.load(path, function, engine=shell.engine, settings=settings)
    say(f"Loaded {extension.name} as extension {extension.id}.")


@command("prog replace", "PROG FILE [FUNCTION] [NAME=VALUE...]", "switch programs, and keep maps")
def _replace(shell: Shell, words: list[str]) -> None:
    extension = shell.extension(*exactly(words[:1], 1))
    path, function, settings = _program(shell, words[1:])
    extension.replace(path, function, settings=settings)
    say(f"Extension {extension.id} now runs {extension.name}.")


@command("prog run", "PROG [TEXT | hex BYTES]", "run a loaded program, named by id or name")
def _run(shell: Shell, words: list[str]) -> None:
    wanted, text = exactly(words, 1, 2)
    data = values.parse_hex(text[4:]) if text and text.startswith("hex ") else text or ""
    shell.run_and_report(shell.extension(wanted), data)


def _chosen(shell: Shell, words: list[str]) -> Extension:
    return shell.extension(*exactly(without_keyword(words), 1))


def _summary(extension: Extension) -> str:
    status = extension.status
    return (
        f"{extension.id}: {extension.type}  name {extension.name}  engine {extension.engine}  "
        f"runs {status.runs}  faults {status.faults}"
    )


@command("prog list", "", "list the extensions")
def _list(shell: Shell, words: list[str]) -> None:
    exactly(words, 0)
    for extension in shell.guest.extensions:
        say(_summary(extension))


@command("prog show", "PROG", "show an extension's claims, maps and last fault")
def _show(shell: Shell, words: list[str]) -> None:
    if not words:
        return _list(shell, words)
    extension = _chosen(shell, words)
    bundle, status = extension.bundle, extension.status
    claims = bundle.claims
    checks = [name for name in ("strict_division", "require_termination") if getattr(claims, name)]
    facts = {
        "file": bundle.file,
        "verified": ", ".join([f"by {claims.verifier}", *checks]) if claims.verified else "no",
        "key": fingerprint(bundle.key),
        "expires": claims.not_after,
        "helpers": ", ".join(bundle.helpers.values()),
        "maps": ", ".join(extension.maps),
        "globals": ", ".join(extension.globals),
        "memory": f"{status.memory >> 10} KiB",
        "attached to": ", ".join(extension.attached),
        "skipped": status.skipped,
        "dropped events": status.dropped,
        "last fault": status.last_fault,
    }
    return say("\n".join([_summary(extension), *(f"  {k}: {v}" for k, v in facts.items() if v)]))


@command("prog dump xlated", "PROG", "show the instructions that were verified")
def _dump_bpf(shell: Shell, words: list[str]) -> None:
    say(_chosen(shell, words).bpf_listing())


@command("prog dump jited", "PROG", "show the machine code")
def _dump_machine(shell: Shell, words: list[str]) -> None:
    say(_chosen(shell, words).machine_listing())


@command("prog unload", "PROG", "unload an extension")
def _unload(shell: Shell, words: list[str]) -> None:
    _chosen(shell, words).unload()
