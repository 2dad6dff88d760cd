"""The shell's commands for the pipeline."""

from unibpf.cli import values
from unibpf.cli.shell.core import Misused, Shell, command, exactly, say


@command("net load", "FILE [NAME=VALUE...]", "start a Click configuration, or its bundle")
def _load(shell: Shell, words: list[str]) -> None:
    if not words:
        raise Misused
    parameters = values.parse_pairs(words[1:], "a pipeline")
    say(f"Started {len(shell.guest.load_pipeline(shell.file(words[0]), parameters))} elements.")


@command("net list", "", "show each element's packets and drops")
def _list(shell: Shell, words: list[str]) -> None:
    exactly(words, 0)
    say(shell.guest.pipeline)


@command("net show", "ELEMENT", "show all of one element's counters")
def _show(shell: Shell, words: list[str]) -> None:
    (name,) = exactly(words, 1)
    pipeline = shell.guest.pipeline
    element = pipeline[int(name) if name.isascii() and name.isdigit() else name]
    packets, outputs, drops, own = element.counters
    facts = {"packets": packets} | {f"output {n}": count for n, count in enumerate(outputs)}
    facts |= {f"dropped, {reason}": count for reason, count in drops.items()} | own
    facts |= {"extension": element.id} if hasattr(element, "id") else {}
    head = f"{element.element_name} :: {element.kind}"
    say("\n".join([head, *(f"  {k}: {v}" for k, v in facts.items())]))


@command("net print", "", "show what Print elements have printed since last time")
def _print(shell: Shell, words: list[str]) -> None:
    exactly(words, 0)
    for line in shell.guest.pipeline.printed():
        say(line)
