"""Every failure is an `Error`."""

from __future__ import annotations

from unibpf.notebook import displayed
from unibpf.plain import plain

TYPE_CHECKING = False  # importing typing would double the start-up of `unibpf --help`
if TYPE_CHECKING:
    from unibpf.toolchain.verifier import Verdict


@displayed
class Error(Exception):
    """Something could not be done. The message names the cause, and is safe to print."""

    def __str__(self) -> str:
        return plain(str(self.args[0]), lines=True)


class Denied(Error):
    """The program may be unsafe, or asks for something that the guest does not offer.

    `instruction` is an index into the linked program and `disassembly` is its text. `file`, `line`
    and `source` say where it came from. Each is None where it is not known.
    """

    def __init__(
        self,
        reason: str,
        instruction: int | None = None,
        disassembly: str | None = None,
        file: str | None = None,
        line: int | None = None,
        source: str | None = None,
    ) -> None:
        super().__init__(reason, instruction, disassembly, file, line, source)
        self.reason = plain(reason)
        self.instruction = instruction
        self.disassembly = disassembly
        self.file = file and plain(file)
        self.line = line
        self.source = source and plain(source)
        self.verdict: Verdict | None = None

    @property
    def log(self) -> str:
        """The verifier's full log, if it got as far as the verifier."""
        return self.verdict.log() if self.verdict else ""

    def __str__(self) -> str:
        lines = [self.reason]
        if self.file:
            lines.append(f"  {self.file}:{self.line}: {self.source or ''}".rstrip())
        if self.disassembly:
            lines.append(f"  instruction {self.instruction}: {self.disassembly}")
        return "\n".join(lines)


class Fault(Error):
    """A run was abandoned. The guest goes on, and the extension and its maps are still there."""


class MissingFunction(Error):
    """The guest has no function, or no hook, of this name."""


class MissingKey(Error, KeyError):
    """A mapping has no such key."""
