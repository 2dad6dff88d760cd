"""What a result was measured on and with, and which CPUs a run may use."""

import hashlib
import os
import platform
import re
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import unibpf
from unibpf import tools
from unibpf.errors import Error
from unibpf.guests.machine import accelerator, default_architecture
from unibpf.toolchain.prevail import Prevail

_PACKAGE = Path(unibpf.__file__).parent
_COMMIT = "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"


def _first_line(command: str | None, *arguments: str) -> str | None:
    try:
        done = subprocess.run([command or "", *arguments], capture_output=True, text=True)
    except OSError:
        return None
    return done.stdout.partition("\n")[0] or None


def _commit() -> str | None:
    """A checkout's can be newer than the one that its last build wrote down."""
    if (_PACKAGE.parent / ".git").exists():
        return _first_line("git", "-C", str(_PACKAGE.parent), *_COMMIT)
    return (tools.BUILT / "experiments/commit").read_text().strip() or None


def describe() -> dict[str, Any]:
    models = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "commit": _commit(),
        "cpu": models[0] if models else platform.machine(),
        "cores": os.cpu_count(),
        "guest": default_architecture(),
        "accelerator": accelerator(default_architecture()),
        "unibpf": unibpf.__version__,
        "linux": platform.release(),
        "python": platform.python_version(),
        "llvmlite": version("llvmlite"),
        "verifier": Prevail().name,
        "clang": _first_line(tools.CLANG.locate(), "--version"),
        "qemu": _first_line(tools.QEMU[default_architecture()].locate(), "--version"),
    }


def digest(path: str | None) -> str:
    return hashlib.sha256(Path(path or "").read_bytes()).hexdigest()[:16]


def caption(machine: dict[str, Any]) -> str:
    vms = "run under KVM" if machine.get("accelerator") == "kvm" else "are emulated (QEMU, TCG)"
    return f"{machine.get('cpu')}; VMs {vms}"


def _listed(text: str) -> Iterator[int]:
    for part in text.split(","):
        found = re.fullmatch(r"(\d{1,4})(?:-(\d{1,4}))?", part.strip())
        if not found or int(found[1]) > int(found[2] or found[1]):
            raise Error(f"CPUs are given as in 0,2-3, not as {text!r}")
        yield from range(int(found[1]), int(found[2] or found[1]) + 1)


@contextmanager
def pinned(cpus: str | Iterable[int] | None) -> Iterator[list[int]]:
    """This thread, and the threads and processes that it starts. Gives the CPUs in use."""
    before = os.sched_getaffinity(0)
    wanted = before if cpus is None else set(_listed(cpus) if isinstance(cpus, str) else cpus)
    if not wanted or wanted - before:
        raise Error(f"cannot run on the CPUs {sorted(wanted)}; these are allowed: {sorted(before)}")
    os.sched_setaffinity(0, wanted)
    try:
        yield sorted(wanted)
    finally:
        os.sched_setaffinity(0, before)
