"""Compiles C and assembly to a BPF object with clang."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from unibpf.errors import Error
from unibpf.files import PathLike
from unibpf.plain import decode
from unibpf.progress import Progress
from unibpf.toolchain import cache
from unibpf.tools import CLANG, HEADERS, LIBBPF, LINUX

ASSEMBLY = (".s", ".S")
SUFFIXES = (".c", *ASSEMBLY)
_TIME_LIMIT = 120
_MESSAGE_LINES = 30
_TICK_NS = 20_000_000
_ENVIRONMENT = ("CPATH", "C_INCLUDE_PATH")


class _Compiled(NamedTuple):
    obj: bytes
    watched: list[str]
    stamps: cache.Stamps
    """While those of `watched` stay the same, so does the object."""


_recent: cache.Recent[_Compiled] = cache.Recent()


def _key(path: PathLike, cflags: Sequence[str]) -> tuple[str | None, ...]:
    environment = map(os.environ.get, ("PATH", *_ENVIRONMENT))
    return os.fspath(path), os.getcwd(), *environment, *cflags  # noqa: PTH109


def recent_object(path: PathLike, cflags: Sequence[str]) -> bytes | None:
    """If this process has compiled it, and nothing that went into it has changed since."""
    known = _recent.get(_key(path, cflags))
    return known.obj if known and cache.stamp(known.watched) == known.stamps else None


def compile_source(path: Path, cflags: Sequence[str]) -> bytes:
    if obj := recent_object(path, cflags):
        return obj
    key, known = _key(path, cflags), _compile(path, cflags)
    # A second change within one tick of the file system's clock would leave no trace.
    if known.stamps and max(each[1] for each in known.stamps) < time.time_ns() - _TICK_NS:
        _recent.put(key, known, len(known.obj))
    return known.obj


def _compile(path: Path, cflags: Sequence[str]) -> _Compiled:
    environment = [os.environ.get(name) for name in _ENVIRONMENT]
    flags = [
        *("-target", "bpfel", "-mcpu=v4", "-O2", "-g", "-fno-color-diagnostics"),
        # Messages then name the file as the user did.
        *("-fdebug-compilation-dir=.", f"-I{HEADERS}", *cflags),
        # So that the object's data is the same in every folder, for headers too.
        *("-Wno-builtin-macro-redefined", "-D__FILE__=__FILE_NAME__"),
        *("-isystem", str(HEADERS / "libc")),
        # Debian keeps <asm/types.h> under the host's architecture.
        *("-idirafter", f"/usr/include/{platform.machine()}-linux-gnu"),
    ]
    clang = CLANG.require()
    name = cache.name_for(str(path), Path.cwd(), flags, environment, cache.stamp([clang]))
    folders = [flag.removeprefix("-I") for flag in cflags]
    folders += (each for listed in environment if listed for each in listed.split(":"))

    def look(inputs: list[str], asks: bool) -> tuple[str, list[str], cache.Stamps]:
        """Stamps come first, so that a change during the look is seen by the next."""
        places = sorted({each.rpartition("/")[0] or "." for each in inputs}.union(folders))
        watched = [*inputs, *places, clang]
        stamps = cache.stamp(watched)
        return _fingerprint(inputs, places, asks), watched, stamps

    if cached := cache.get(name):
        manifest, _, obj = cached.partition(b"\n")
        inputs, asks, before = json.loads(manifest)
        fingerprint, watched, stamps = look(inputs, asks)
        if fingerprint == before:
            return _Compiled(obj, watched, stamps)
    with Progress(f"Compiling {path.name}"):
        obj, inputs, started = _run_clang(clang, flags, path)
    asks = any(map(_asks_for_files, inputs))
    fingerprint, watched, stamps = look(inputs, asks)
    after = cache.stamp(inputs)
    if not inputs or len(after) < len(inputs) or any(each[1] >= started for each in after):
        return _Compiled(obj, [], [])
    cache.put(name, json.dumps([inputs, asks, fingerprint]).encode() + b"\n" + obj)
    return _Compiled(obj, watched, stamps)


def _asks_for_files(name: str) -> bool:
    """Clang does not list a file that it has asked for in vain."""
    try:
        return b"__has_include" in (text := Path(name).read_bytes()) or b"__has_embed" in text
    except OSError:
        return True


def _fingerprint(inputs: list[str], places: list[str], asks: bool) -> str:
    """Of every file that clang read, and of the names in these folders that could hide one."""
    names = {part for each in inputs for part in each.lower().split("/")}
    rivals = []
    for place in places:
        with suppress(OSError), os.scandir(place) as found:
            rivals += sorted((e.path, e.inode()) for e in found if asks or e.name.lower() in names)
    return hashlib.sha256(repr((cache.stamp(inputs), rivals)).encode()).hexdigest()


def _run_clang(clang: str, flags: list[str], path: Path) -> tuple[bytes, list[str], int]:
    """Returns the object, the files that went into it if they are known, and when it started."""
    import subprocess  # a load from the cache does without these
    import tempfile

    source = f"./{path}" if str(path).startswith(("-", "@")) else str(path)
    with tempfile.TemporaryDirectory(prefix="unibpf-") as folder:
        started = Path(folder).stat().st_ctime_ns
        rules = Path(folder, "rules")
        command = [clang, *flags, "-MD", f"-MF{rules}", "-MTobject", "-c", source, "-o", "-"]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIME_LIMIT
            )
        except subprocess.TimeoutExpired:
            raise Error(f"clang did not finish {path} within {_TIME_LIMIT} s") from None
        if done.returncode:
            if b"file not found" in done.stderr:
                LIBBPF.require()
                LINUX.require()
            lines = decode(done.stderr).splitlines()[:_MESSAGE_LINES]
            raise Error("\n".join([f"{path} does not compile:", *lines]))
        listed = os.fsdecode(rules.read_bytes()).removeprefix("object:") if rules.exists() else ""
    words = re.findall(r"(?:\\[ #]|[^\s])+", listed.replace("\\\n", ""))
    inputs = [source, *(re.sub(r"\\([ #])|\$(\$)", r"\1\2", word) for word in words)]
    # Plain assembly can include files that clang does not list.
    return done.stdout, list(dict.fromkeys(inputs)) if words else [], started
