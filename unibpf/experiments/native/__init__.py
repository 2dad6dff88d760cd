"""Linux programs that carry the runtime, in which probes run without emulation."""

import socket
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import unibpf
from unibpf.experiments import PROGRAMS
from unibpf.guests.settings import Settings


def build(target: str) -> Path:
    """One of the targets that `make setup` leaves out."""
    folder = next(PROGRAMS.parent.glob("build/cp*"))
    # Ninja takes no lock, so a second build would write the files that the first is reading.
    command = ["flock", str(folder), "cmake", "--build", str(folder), "--target", target]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return next(folder.glob(f"*/*/{target}"))


@contextmanager
def serving(program: Path, settings: Settings) -> Iterator[unibpf.Guest]:
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{folder}/console")
        listener.listen()
        with (
            subprocess.Popen(
                [program, settings.command_line()], stdin=listener.fileno()
            ) as process,
            unibpf.connect(f"{folder}/console", image=program) as guest,
        ):
            guest.pid = process.pid
            yield guest
