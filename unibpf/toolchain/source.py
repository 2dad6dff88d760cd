"""Compiles C and assembly to a BPF object with clang."""

from __future__ import annotations

import hashlib
import json
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from unibpf.errors import Error
from unibpf.plain import decode
from unibpf.toolchain import cache
from unibpf.tools import CLANG, HEADERS, LIBBPF, LINUX

ASSEMBLY = (".s", ".S")
SUFFIXES = (".c", *ASSEMBLY)
_TIME_LIMIT = 120
_MESSAGE_LINES = 30
_ENVIRONMENT = ("CPATH", "C_INCLUDE_PATH")


def compile_source(path: Path, cflags: Sequence[str]) -> bytes:
    flags = [
        *("-target", "bpfel", "-mcpu=v4", "-O2", "-g", "-fno-color-diagnostics"),
        # Messages then name the file as the user did.
        *("-fdebug-compilation-dir=.", f"-I{HEADERS}", *cflags),
        *("-isystem", str(HEADERS / "libc")),
        # Debian keeps <asm/types.h> under the host's architecture.
        *("-idirafter", f"/usr/include/{platform.machine()}-linux-gnu"),
    ]
    clang = CLANG.require()
    environment = [os.environ.get(name) for name in _ENVIRONMENT]
    name = cache.name_for(str(path), Path.cwd(), flags, environment, cache.stamp([clang]))
    folders = [flag.removeprefix("-I") for flag in cflags] + [f for f in environment if f]

    if cached := cache.get(name):
        manifest, _, obj = cached.partition(b"\n")
        inputs, fingerprint = json.loads(manifest)
        if fingerprint == _fingerprint(inputs, folders):
            return obj
    obj, inputs, unchanged = _run_clang(clang, flags, path)
    if unchanged:
        cache.put(name, json.dumps([inputs, _fingerprint(inputs, folders)]).encode() + b"\n" + obj)
    return obj


def _fingerprint(inputs: list[str], folders: list[str]) -> str:
    """Of every file that clang read, and of the folders in which a new header could hide one."""
    places = sorted({name.rpartition("/")[0] or "." for name in inputs}.union(folders))
    return hashlib.sha256(repr(cache.stamp(inputs + places)).encode()).hexdigest()


def _run_clang(clang: str, flags: list[str], path: Path) -> tuple[bytes, list[str], bool]:
    """Returns the object, the files that went into it, and whether those held still meanwhile."""
    source = f"./{path}" if str(path).startswith(("-", "@")) else str(path)
    with tempfile.TemporaryDirectory(prefix="unibpf-") as folder:
        started = Path(folder).stat().st_ctime_ns
        rules = Path(folder, "rules")
        command = [
            clang,
            *flags,
            "-MD",
            "-MF",
            str(rules),
            "-MT",
            "object",
            "-c",
            source,
            "-o",
            "-",
        ]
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
    stamps = cache.stamp(inputs)
    # Plain assembly can include files that clang does not list.
    complete = bool(words) and len(stamps) == len(inputs)
    return done.stdout, inputs, complete and all(changed < started for _, changed, _ in stamps)
