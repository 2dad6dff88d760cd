"""The command line. It exits 0 on success, 1 if a program is denied or stopped, 2 on bad input."""

import atexit
import gc
import os
import sys

from unibpf.cli.arguments import parser
from unibpf.errors import Denied, Error, Fault


def kind_of(error: Error) -> str:
    return {Denied: "denied", Fault: "fault"}.get(type(error), "error")


def exit_status(error: Error) -> int:
    return 2 if kind_of(error) == "error" else 1


def complain(error: Error) -> None:
    sys.stdout.flush()
    print(f"{kind_of(error)}: {error}", file=sys.stderr)


def main(argv: list[str] | None = None) -> int:
    arguments = parser().parse_args(argv)
    if argv is None:  # the process is ours, and nearly all that its imports make lasts to its end
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    from unibpf.cli import commands, output  # only now, so that --help is quick

    try:
        try:
            status: int = getattr(commands, arguments.command)(arguments) or 0
        except Error as error:
            status = exit_status(error)
            if getattr(arguments, "json", False):
                output.report_error(error)
            else:
                complain(error)
        sys.stdout.flush()
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    return status
