"""`unibpf image`: one function for each of its commands."""

from __future__ import annotations

import hashlib
import os
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

from unibpf import images
from unibpf.cli import chosen, values
from unibpf.cli.output import report
from unibpf.guests.machine import Machine
from unibpf.images import deployment, oci
from unibpf.net import drawing
from unibpf.progress import Progress
from unibpf.toolchain.keys import NeedsPassphrase


def _program(word: str) -> str | tuple[str, str]:
    path, _, name = word.rpartition(":")
    return (path, name) if path and not os.path.lexists(word) else word


def _keywords(arguments: Namespace) -> dict[str, Any]:
    hooks = values.parse_pairs(arguments.hook, "--hook", "HOOK=PROGRAM")
    plain = ("pipeline", "app", "engine", "arch", "keep", "without")
    return {name: getattr(arguments, name) for name in plain} | {
        "parameters": values.parse_pairs(arguments.param, "--param"),
        "hooks": {hook: _program(word) for hook, word in hooks.items()},
        "later": [_program(word) for word in arguments.later],
    }


def analyze(arguments: Namespace) -> None:
    needs = images.analyze(*map(_program, arguments.programs), **_keywords(arguments))
    if arguments.graph:
        with Progress("Drawing"):
            drawing.save(needs.dot(), arguments.graph)
    report(arguments, str(needs), status="ok", **needs.as_dict())


def build(arguments: Namespace) -> None:
    programs = [_program(word) for word in arguments.programs]
    options = _keywords(arguments)
    options |= chosen.settings(arguments, arguments.key)
    try:
        needs = images.build(arguments.output, *programs, **options)
    except NeedsPassphrase:  # only source needs the private key, so it is not asked for sooner
        options["key"] = chosen.key(arguments)
        needs = images.build(arguments.output, *programs, **options)
    data, full = Path(arguments.output).read_bytes(), Machine(arch=needs.arch).path.stat().st_size
    facts = {"bytes": len(data), "full_bytes": full, "sha256": hashlib.sha256(data).hexdigest()}
    sizes = f"{len(data) >> 10} KiB for {needs.arch}; the full image has {full >> 10}"
    lines = [f"{arguments.output}: {sizes}"]
    expires = needs.expires and needs.expires.isoformat()
    if expires:
        lines.append(f"It boots until {expires}, when the first of its bundles expires.")
    facts |= {"expires": expires, **needs.as_dict()}
    report(arguments, "\n".join(lines), status="ok", image=arguments.output, **facts)


def export(arguments: Namespace) -> None:
    names = ("name", "repository", "arch", "app", "memory", "command_line", "initrd")
    options: dict[str, Any] = {name: getattr(arguments, name) for name in names}
    options |= chosen.settings(arguments, arguments.key)
    networks = [chosen.device(word) for word in arguments.network]
    path = images.export(
        arguments.format, arguments.out, arguments.image, networks=networks, **options
    )

    name, written = arguments.name, str(path.absolute())
    source = f"oci:{path.with_name(oci.FOLDER).absolute()}:latest"
    target = f"docker://{deployment.repository_for(name, arguments.repository)}"
    apply = [
        ["skopeo", "copy", "--preserve-digests", source, target],
        ["kubectl", "apply", "-f", written],
    ]
    start, console = {
        "libvirt": ([["virsh", "create", written]], ["virsh", "console", "--domain", name]),
        "kubevirt": (apply, ["virtctl", "console", name]),
        "urunc": (apply, ["kubectl", "attach", "-it", name]),
    }[arguments.format]
    if has_console := deployment.has_console(Machine(arguments.image, arguments.arch)):
        head = f"Wrote {path}. To start it, and to reach it:"
        steps = [*start, ["unibpf", "shell", "-u", f"exec:{shlex.join(console)}"]]
    else:
        head, steps = f"Wrote {path}. The image has no console. To start it:", start
    text = "\n  ".join([head, *map(shlex.join, steps)])
    facts = {"file": str(path), "start": start, "console": console if has_console else None}
    report(arguments, text, status="ok", **facts)
