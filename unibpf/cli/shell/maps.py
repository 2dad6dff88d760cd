"""The shell's commands for maps and globals, worded as in bpftool."""

from typing import Any

from unibpf.cli import values
from unibpf.cli.shell.core import Misused, Shell, command, exactly, say
from unibpf.errors import Error
from unibpf.guests.maps import ANY, EXIST, NOEXIST, Map, Queue
from unibpf.progress import Progress
from unibpf.toolchain.settings import parse

_FLAGS = {"any": ANY, "noexist": NOEXIST, "exist": EXIST}


def _value(words: list[str]) -> Any:
    """A literal; or as in bpftool, `hex a 0 0 1` or several bytes such as `10 0 0 0x01`."""
    text = " ".join(words).strip()
    if not text:
        raise Misused
    if words[0] == "hex" and len(words) > 1:
        return values.parse_hex(" ".join(word.removeprefix("0x").zfill(2) for word in words[1:]))
    each = [parse(word) for word in words]
    are_bytes = len(words) > 1 and all(isinstance(n, int) and 0 <= n < 256 for n in each)
    return bytes(each) if are_bytes else parse(text)


@command("map show", "", "the same as map list")
@command("map list", "", "list the maps of all extensions")
def _map_list(shell: Shell, words: list[str]) -> None:
    exactly(words, 0)
    for extension, each in shell.maps():
        key = f"  key {each.key_type}" if each.key_type.size else ""
        value = f"  value {each.value_type}" if each.value_type.size else ""
        say(f"{extension.id}/{each.name}: {each.type}{key}{value}  max_entries {each.max_entries}")


@command("map dump", "MAP", "show every entry")
def _map_dump(shell: Shell, words: list[str]) -> None:
    chosen, rest = shell.map(words)
    exactly(rest, 0)
    if isinstance(chosen, Queue):
        found, lines = len(listed := list(chosen)), (f"value: {values.show(v)}" for v in listed)
    else:
        found = len(entries := chosen.items())
        lines = (f"key: {values.show(k)}  value: {values.show(v)}" for k, v in entries)
    with Progress(f"Listing {chosen.name}", found, "entries") as progress:
        rows = list(progress.over(lines))
    say("\n".join([*rows, f"Found {len(rows)} element{'s' * (len(rows) != 1)}"]))


def _keyed(shell: Shell, words: list[str]) -> tuple[Map, Any]:
    chosen, rest = shell.map(words)
    if isinstance(chosen, Queue):
        raise Error(f"{chosen.name} is a {chosen.type}, which has no keys")
    return chosen, _value(rest[1:] if rest[:1] == ["key"] else rest)


@command("map lookup", "MAP key KEY", "show one entry")
def _map_lookup(shell: Shell, words: list[str]) -> None:
    chosen, key = _keyed(shell, words)
    say(f"key: {values.show(key)}  value: {values.show(chosen[key])}")


@command("map update", "MAP [key KEY] value VALUE [any|exist|noexist]", "store one entry")
def _map_update(shell: Shell, words: list[str]) -> None:
    if "value" not in words[1:]:
        raise Misused
    at = words.index("value", 1)
    has_flags = words[-1] in _FLAGS and len(words) > at + 2
    flags = _FLAGS[words[-1]] if has_flags else ANY
    value = _value(words[at + 1 : len(words) - has_flags])
    chosen, rest = shell.map(words[:at])
    if isinstance(chosen, Queue) and not rest:
        chosen.push(value, flags)
    else:
        chosen, key = _keyed(shell, words[:at])
        chosen.update([(key, value)], flags)


@command("map delete", "MAP key KEY", "delete one entry")
def _map_delete(shell: Shell, words: list[str]) -> None:
    chosen, key = _keyed(shell, words)
    del chosen[key]


@command("map pop", "MAP", "take the next value from a queue or a stack")
def _map_pop(shell: Shell, words: list[str]) -> None:
    chosen, rest = shell.map(words)
    if rest or not isinstance(chosen, Queue):
        raise Misused
    say(f"value: {values.show(chosen.pop())}")


@command("global", "PROG [NAME [VALUE]]", "show an extension's globals, or set one")
def _global(shell: Shell, words: list[str]) -> None:
    variables = shell.extension(*exactly(words[:1], 1)).globals
    if len(words) > 2:
        variables[words[1]] = _value(words[2:])
    for name in words[1:2] or variables:
        say(f"{name} = {values.show(variables[name])}")
