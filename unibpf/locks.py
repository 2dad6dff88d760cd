"""One writer to a folder at a time."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from unibpf.errors import Error


@contextmanager
def locked(folder: Path, refusal: str) -> Iterator[None]:
    """`refusal` is the error if another has it."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise Error(f"cannot open {folder}: {error.strerror}") from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise Error(refusal) from None
        yield
    finally:
        os.close(descriptor)
