"""UniBPF in a notebook. Only these hooks are always imported; the rest waits until it is used."""

from __future__ import annotations

import sys

TYPE_CHECKING = False  # importing typing would double the start-up of `unibpf --help`
if TYPE_CHECKING:
    from typing import Any, TypeVar

    from unibpf.errors import Error
    from unibpf.guests.guest import Guest

    Class = TypeVar("Class", bound=type[Any])


def _html(shown: object) -> str | None:
    from unibpf.notebook import views

    return views.html(shown)


def _traceback(error: Error) -> list[str]:
    from unibpf.notebook import tracebacks

    return tracebacks.render(error)


def _pretty(error: Error, printer: Any, cycle: bool) -> None:
    from unibpf.notebook import cells

    printer.text(cells.named(f"{type(error).__name__}: {error}"))


def displayed(kind: Class) -> Class:
    """Gives a class its view from `views`. It is no mixin, since a NamedTuple can have none."""
    kind._repr_html_ = _html
    if issubclass(kind, Exception):
        kind._render_traceback_ = _traceback  # type: ignore[attr-defined]
        kind._repr_pretty_ = _pretty  # type: ignore[attr-defined]
    return kind


@displayed
class Rows(list["Any"]):
    """A list of things of one kind, which a notebook shows as a table."""


def started(guest: Guest) -> None:
    if "IPython" in sys.modules:
        from unibpf.notebook import reruns

        reruns.watch(guest)
