"""Links an image from the guest's object, less what is not needed, and its bundles."""

from __future__ import annotations

import struct
import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from unibpf.errors import Error
from unibpf.images import tables
from unibpf.images.needs import Needs
from unibpf.toolchain.bundle import Bundle
from unibpf.tools import BUILT, LLD

_RECORD = struct.Struct("<16s64sQ")  # struct record, in guest/builtin/preload.c
_MOST_BYTES = 1 << 20  # what the guest's first two large pages have to spare


class Preloaded(NamedTuple):
    bundle: Bundle
    engine: str
    hook: str = ""

    def __bytes__(self) -> bytes:
        data = bytes(self.bundle)
        return _RECORD.pack(self.engine.encode(), self.hook.encode(), len(data)) + data


def bundles_in(programs: bytes) -> Iterator[Bundle]:
    """Of the records that `link` has put into an image."""
    at = 0
    while at < len(programs):
        *_, size = _RECORD.unpack_from(programs, at)
        at += _RECORD.size + size
        yield Bundle(programs[at - size : at], "a program in the image")


def link(needs: Needs, settings: str, programs: Sequence[Preloaded], pipeline: bytes) -> bytes:
    added = {"boot.programs": b"".join(map(bytes, programs)), "boot.pipeline": pipeline}
    if (size := sum(map(len, added.values()))) > _MOST_BYTES:
        limit = f"an image holds at most {_MOST_BYTES >> 10} KiB of bundles"
        raise Error(f"{limit}, and these have {size >> 10}; load some of them later")
    command = [LLD.require(), "--gc-sections", "--build-id", "-T", str(BUILT / "image.ld")]
    command += [] if "probes" in needs and "httpd" in needs else ["--strip-debug"]
    # The names get into the image, so they are the same in every folder.
    command += ["-o", "image", "guest.o", "--format=binary", *added]
    inputs = {"guest.o": tables.whole(needs.arch).reduced(needs.rows(), settings), **added}
    with tempfile.TemporaryDirectory(prefix="unibpf-") as folder:
        for name, data in inputs.items():
            Path(folder, name).write_bytes(data)
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
        if done.returncode:
            raise Error(f"the image cannot be linked: {done.stderr.strip()}")
        return Path(folder, "image").read_bytes()
