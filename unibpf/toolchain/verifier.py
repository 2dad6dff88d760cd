"""What any verifier is asked, and what it answers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Protocol

from unibpf.errors import Denied
from unibpf.notebook import displayed
from unibpf.toolchain.program import Program


@dataclass(frozen=True)
class Checks:
    strict_division: bool = False
    """Also deny a division whose divisor only may be zero."""
    require_termination: bool = False
    """Also deny a loop that is not proved to end."""
    time_limit: float = 30
    """In seconds."""
    memory_limit: int = 2 << 30
    """In bytes."""


@displayed
@dataclass(frozen=True)
class Verdict:
    program: str
    instructions: int
    seconds: float
    memory: int
    """The most that the verifier held, in bytes."""
    denial: Denied | None
    log: Callable[[], str] = field(repr=False, compare=False)
    """Call it for the verifier's full log."""

    def __str__(self) -> str:
        return (
            f"{self.program} is {'denied' if self.denial else 'safe'} "
            f"({self.instructions} instructions, {self.seconds * 1e3:.1f} ms, "
            f"{self.memory / 2**20:.1f} MiB)"
        )


class Verifier(Protocol):
    @property
    def name(self) -> str:
        """Recorded in a bundle's claims. It must change whenever the verdicts may."""

    def verify(self, program: Program, checks: Checks) -> Verdict:
        """A program carries all that it needs from the spec: its type, its helpers, its maps."""
