"""Views of a guest, of what it offers, and of what it has to say."""

from __future__ import annotations

from collections.abc import Sequence

from unibpf.guests.events import Event
from unibpf.guests.extension import Extension
from unibpf.guests.guest import Guest
from unibpf.guests.machine import HTTP
from unibpf.notebook.markup import (
    GREEN,
    GREY,
    RED,
    Html,
    badge,
    counted,
    folded,
    join,
    mono,
    note,
    table,
    title,
)
from unibpf.toolchain.spec import Helper, Spec

_MOST_HELPERS = 256


def guest(shown: Guest) -> Html:
    architecture, loaded = shown.spec.architecture, shown.extensions
    return join(
        title("Guest", shown.place, badge("running", GREEN), badge(architecture)),
        note("It serves HTTP at ", mono(shown.url)) if HTTP in shown.ports else "",
        extensions(loaded) or note("No extension is loaded."),
        table(["hook", "program type", ">extension"], list(shown.hooks.values()), tuple),
    )


def extensions(shown: Sequence[Extension]) -> Html:
    def cells(each: Extension) -> list[object]:
        status = each.status
        return [each.id, mono(each.name), each.type, each.engine, status.runs, status.faults]

    return table([">extension", "program", "type", "engine", ">runs", ">faults"], shown, cells)


def spec(shown: Spec) -> Html:
    kinds = list(shown.program_types.values())
    names = {kind.id: kind.name for kind in kinds}
    helpers: dict[str, list[Helper]] = {}
    for each in shown.helpers:  # one that only some program types have is listed once for each
        helpers.setdefault(each.name, []).append(each)

    def cells(same: list[Helper]) -> list[object]:
        arguments = ", ".join(each.name.lower() for each in same[0].arguments if each)
        users = ", ".join(names.get(each.program_type, "all") for each in same)
        return [same[0].name, arguments, same[0].returns.name.lower(), users]

    return join(
        title("Spec", badge(shown.architecture), badge(f"ABI {shown.abi}")),
        table(
            ["program type", ">bytes of context", ">helpers", "reads the guest's memory"],
            kinds,
            lambda k: [k.name, k.context_size, len(shown.helpers_for(k)), "yes" * k.privileged],
        ),
        folded(
            counted(len(helpers), "helper"),
            table(["name", "takes", "returns", "for"], [*helpers.values()], cells, _MOST_HELPERS),
        ),
        folded(
            counted(len(shown.map_types), "map type"),
            table([">number", "name"], list(shown.map_types.items()), tuple),
        ),
    )


def events(shown: Sequence[Event]) -> Html:
    def cells(each: Event) -> list[object]:
        colour = RED if each.kind in ("fault", "dropped") else GREY
        kind = join(badge(each.kind, colour), f" {each.map}" if each.map else "")
        return [each.extension, kind, mono(each.text)]

    return table([">extension", "event", "text"], shown, cells)
