"""The shell: a prompt at a terminal, or a script from a pipe."""

import sys
from collections.abc import Iterator

from unibpf.cli import complain, exit_status
from unibpf.cli.shell import files, maps, pipeline, probes, programs  # noqa: F401 - importing them adds their commands
from unibpf.cli.shell.core import Shell
from unibpf.errors import Error

__all__ = ["Shell", "converse"]


def _script() -> Iterator[str]:
    with open(
        sys.stdin.fileno(), encoding="utf-8-sig", errors="surrogateescape", closefd=False
    ) as pipe:
        yield from pipe


def converse(shell: Shell) -> int:
    """A script goes on after a failure, and its exit status is that of the worst one."""
    interactive = sys.stdin.isatty()
    if interactive:
        from unibpf.cli.shell.prompt import typed_lines
    status = 0
    for line in typed_lines(shell) if interactive else _script():
        if line.strip() in ("exit", "quit"):
            break
        try:
            shell.execute(line.strip())
        except Error as error:
            complain(error)
            status = max(status, exit_status(error))
        except KeyboardInterrupt:
            if not interactive:
                raise
            print("interrupted", file=sys.stderr)
        sys.stdout.flush()
    return 0 if interactive else status
