"""`unibpf image`."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _contents(command: ArgumentParser) -> None:
    add = command.add_argument
    add("programs", nargs="*", metavar="PROGRAM[:NAME]", help="to load at boot")
    add(
        "--pipeline", metavar="CONFIG", help="a Click configuration or its bundle, to start at boot"
    )
    add("--param", action="append", default=[], metavar="NAME=VALUE", help="for a $NAME in it")
    add("--hook", action="append", default=[], metavar="HOOK=PROGRAM", help="attach it at boot")
    add("--later", action="append", default=[], metavar="PROGRAM", help="only what this needs")
    add("--engine", default="native", choices=("native", "jit", "interp"))
    add("--with", action="append", default=[], dest="keep", metavar="PART", help="or a pattern")
    add(
        "--without",
        action="append",
        default=[],
        metavar="WAY",
        help="mmio, virtio-console, pci or uart",
    )


def _policy(command: ArgumentParser) -> None:
    add = command.add_argument_group("what the guest admits").add_argument
    add("--key", metavar="FILE", help="the private key (default: your own)")
    add("--trust", action="append", metavar="FILE", help="trust this key, in place of --key")
    add("--budget", type=int, metavar="N", help="instructions that one run may take")
    add("--allow-unverified", action="store_true", help="admit signed, unverified programs")
    add("--lab", action="store_true", help="admit anything that is signed")


def add_arguments(parent: ArgumentParser) -> None:
    actions = parent.add_subparsers(dest="action", required=True, metavar="COMMAND")

    def action(name: str, summary: str) -> ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary)
        command.add_argument("--arch", help="x86_64 or aarch64 (default: the host's)")
        command.add_argument("--app", metavar="NAME", help="to start at boot: httpd")
        command.add_argument("--json", action="store_true", help="report as JSON")
        return command

    analyze = action("analyze", "report what programs and a pipeline need of the built-in guest")
    _contents(analyze)
    analyze.add_argument("--graph", metavar="FILE", help="ending in .svg, .png, .pdf or .dot")

    build = action("build", "link a built-in guest with only that, and with its keys and bundles")
    _contents(build)
    build.add_argument("-o", "--output", required=True, metavar="IMAGE")
    _policy(build)

    export = action("export", "write what libvirt, KubeVirt or urunc needs to run an image")
    add = export.add_argument
    add("image", nargs="?", metavar="IMAGE", help="(default: the built-in guest)")
    add("--format", required=True, choices=("libvirt", "kubevirt", "urunc"))
    add("--out", required=True, metavar="DIR", help="a new or empty folder")
    add("--name", default="unibpf", help="of the domain, VM or pod")
    add("--network", action="append", default=[], metavar="NAME[,mac=MAC]", help="of each card")
    add("--repository", help="where the container image will be pushed")
    add("--memory", type=int, default=256, metavar="MIB", help="of the VM (default: 256)")
    add("--command-line", default="", metavar="TEXT", help="for the image")
    add("--initrd", metavar="FILE", help="for the image")
    _policy(export)


def main(arguments: Namespace) -> None:
    import json

    from unibpf.plain import plain

    work = {"analyze": _analyze, "build": _build, "export": _export}[arguments.action]
    text, facts = work(arguments)
    print(json.dumps({"status": "ok", **facts}) if arguments.json else plain(text, lines=True))


def _program(word: str) -> str | tuple[str, str]:
    from pathlib import Path

    path, _, name = word.rpartition(":")
    return (path, name) if path and not Path(word).exists() else word


def _pairs(words: list[str], option: str, form: str) -> dict[str, str]:
    from unibpf.errors import Error

    pairs = {}
    for word in words:
        name, has_value, value = word.partition("=")
        if not has_value:
            raise Error(f"{option} takes {form}, not {word}")
        if name in pairs:
            raise Error(f"{option} {name} is given twice")
        pairs[name] = value
    return pairs


def _keywords(arguments: Namespace) -> dict[str, Any]:
    hooks = _pairs(arguments.hook, "--hook", "HOOK=PROGRAM")
    plain = ("pipeline", "app", "engine", "arch", "keep", "without")
    return {name: getattr(arguments, name) for name in plain} | {
        "parameters": _pairs(arguments.param, "--param", "NAME=VALUE"),
        "hooks": {hook: _program(word) for hook, word in hooks.items()},
        "later": [_program(word) for word in arguments.later],
    }


def _analyze(arguments: Namespace) -> tuple[str, dict[str, object]]:
    from unibpf import images
    from unibpf.net import drawing

    needs = images.analyze(*map(_program, arguments.programs), **_keywords(arguments))
    if arguments.graph:
        drawing.save(needs.dot(), arguments.graph)
    return str(needs), needs.as_dict()


def _build(arguments: Namespace) -> tuple[str, dict[str, object]]:
    import hashlib
    from pathlib import Path

    from unibpf import images
    from unibpf.cli import chosen
    from unibpf.guests.machine import Machine
    from unibpf.toolchain.keys import NeedsPassphrase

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
    report = {"image": arguments.output, **facts, "expires": expires, **needs.as_dict()}
    return "\n".join(lines), report


def _export(arguments: Namespace) -> tuple[str, dict[str, object]]:
    import shlex

    from unibpf import Device, images
    from unibpf.cli import chosen
    from unibpf.guests.machine import Machine
    from unibpf.images import deployment, oci

    names = ("name", "repository", "arch", "app", "memory", "command_line", "initrd")
    options: dict[str, Any] = {name: getattr(arguments, name) for name in names}
    options |= chosen.settings(arguments, arguments.key)
    pieces = (word.partition(",mac=") for word in arguments.network)
    networks = [Device(name, mac if has_mac else None) for name, has_mac, mac in pieces]
    path = images.export(
        arguments.format, arguments.out, arguments.image, networks=networks, **options
    )

    name, written = arguments.name, str(path.absolute())
    source = f"oci:{path.with_name(oci.FOLDER).absolute()}:latest"
    target = f"docker://{arguments.repository or f'localhost/{name}'}"
    apply = [
        ["skopeo", "copy", "--preserve-digests", source, target],
        ["kubectl", "apply", "-f", written],
    ]
    start, console = {
        "libvirt": ([["virsh", "create", written]], ["virsh", "console", "--domain", name]),
        "kubevirt": (apply, ["virtctl", "console", name]),
        "urunc": (apply, ["kubectl", "attach", "-it", name]),
    }[arguments.format]
    if not deployment.has_console(Machine(arguments.image, arguments.arch)):
        lines = [f"Wrote {path}. The image has no console. To start it:"]
        lines += (f"  {shlex.join(each)}" for each in start)
        return "\n".join(lines), {"file": str(path), "start": start, "console": None}
    shell = ["unibpf", "shell", "-u", f"exec:{shlex.join(console)}"]
    lines = [f"Wrote {path}. To start it, and to reach it:"]
    lines += (f"  {shlex.join(each)}" for each in (*start, shell))
    return "\n".join(lines), {"file": str(path), "start": start, "console": console}
