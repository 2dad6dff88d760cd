"""Where a rollout or a rollback has left each guest."""

from __future__ import annotations

from typing import Literal, NamedTuple

from unibpf.errors import Error
from unibpf.plain import plain


class Outcome(NamedTuple):
    guest: str
    state: Literal["updated", "unchanged", "rolled back", "restarted", "unsettled", "left out"]
    """An unsettled guest could not be rolled back; the record keeps what is needed to try again.
    The same goes for one that is left out: the record has it, and the fleet does not."""
    version: str | None
    """What it was last seen to run. None if nothing, or if it was not seen."""
    problem: str | None = None


class RolloutFailed(Error):
    """The message names each guest that had a problem. `outcomes` has all of them."""

    def __init__(self, summary: str, outcomes: list[Outcome]) -> None:
        problems = [f"{each.guest}: {each.problem}" for each in outcomes if each.problem]
        super().__init__("\n  ".join([summary, *map(plain, problems)]))
        self.outcomes = outcomes
