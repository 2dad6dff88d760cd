"""Which view shows what. To add one, put `@displayed` on its class and a row in a table here."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from unibpf.errors import Denied, Error
from unibpf.guests.element import Element
from unibpf.guests.events import Event
from unibpf.guests.extension import Extension, Result
from unibpf.guests.globals import Globals
from unibpf.guests.guest import Guest
from unibpf.guests.maps import Map, Maps, Queue
from unibpf.guests.pipeline import Pipeline
from unibpf.net.graph import Configuration
from unibpf.notebook import Rows, guests, maps, markup, pipelines, programs, traces
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.spec import Spec
from unibpf.toolchain.verifier import Verdict
from unibpf.tracing.log import Call
from unibpf.tracing.trace import Group, Trace

View = Callable[[Any], markup.Html]

_OF_ONE: dict[type, View] = {
    Guest: guests.guest,
    Spec: guests.spec,
    Denied: programs.denial,
    Error: programs.error,
    Verdict: programs.verdict,
    Bundle: programs.bundle,
    programs.Loaded: programs.loaded,
    Element: pipelines.element,  # ahead of Extension, since a BPF element is both
    Extension: programs.extension,
    Result: programs.result,
    Map: maps.keyed,
    Queue: maps.queue,
    Maps: maps.overview,
    Globals: maps.variables,
    Trace: traces.trace,
    Group: traces.group,
    Pipeline: pipelines.pipeline,
    Configuration: pipelines.configuration,
}
_OF_SEVERAL: dict[type, View] = {
    Extension: guests.extensions,
    Event: guests.events,
    Group: traces.groups,
    Call: traces.calls,
}


def html(shown: object) -> str | None:
    """None leaves it to the `repr`."""
    views, items = (_OF_SEVERAL, shown) if isinstance(shown, Rows) else (_OF_ONE, [shown])
    for kind, view in views.items():
        if items and all(isinstance(each, kind) for each in items):
            try:
                return str(markup.page(view(shown)))
            except Error as error:  # such as a guest that has stopped
                return str(markup.page(programs.message(type(shown).__name__, error)))
    return None
