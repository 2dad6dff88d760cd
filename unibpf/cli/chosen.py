"""The options, the key, the guest and the spec that a command's arguments choose."""

from __future__ import annotations

import getpass
import sys
from argparse import Namespace
from typing import Any

import unibpf
from unibpf.cli import values
from unibpf.errors import Error
from unibpf.guests.devices import Device
from unibpf.guests.guest import Guest
from unibpf.guests.machine import HTTP
from unibpf.guests.settings import Keywords
from unibpf.offline import resolve_spec
from unibpf.plain import plain
from unibpf.toolchain import build, keys
from unibpf.toolchain.settings import parse_settings
from unibpf.toolchain.spec import Spec

_FOR_A_VM = ("arch", "app", "memory", "command_line", "initrd", "forward", "share", "device")
_FOR_A_NEW_GUEST = (*_FOR_A_VM, "trust", "budget", "allow_unverified", "lab")


def options(arguments: Namespace) -> build.Keywords:
    found: build.Keywords = {
        "settings": parse_settings(arguments.set),
        "cflags": [*(f"-I{each}" for each in arguments.I), *(f"-D{each}" for each in arguments.D)],
        "isolation": arguments.isolation,
        "strict_division": arguments.strict_division,
        "require_termination": arguments.require_termination,
    }
    if arguments.time_limit is not None:
        found["time_limit"] = arguments.time_limit
    if arguments.memory_limit is not None:
        found["memory_limit"] = arguments.memory_limit << 20
    return found


def ask(prompt: str) -> str:
    if not sys.stdin.isatty():
        raise Error("a passphrase is needed: run this in a terminal, or set UNIBPF_PASSPHRASE")
    try:
        return getpass.getpass(prompt)
    except EOFError:
        raise Error("no passphrase was given") from None


def key(arguments: Namespace) -> keys.Key:
    try:
        return keys.signing_key(arguments.key)
    except keys.NeedsPassphrase:
        path = arguments.key or keys.default_path()
        return keys.Key.load(path, ask(plain(f"Passphrase for {path}: ")))


def settings(arguments: Namespace, signer: keys.KeyLike | None) -> Keywords:
    return {
        "key": signer,
        "keys": arguments.trust,
        "allow_unverified": arguments.allow_unverified,
        "lab": arguments.lab,
        "budget": arguments.budget,
    }


def device(text: str) -> Device:
    link, has_mac, mac = text.partition(",mac=")
    return Device(link, mac if has_mac else None)


def devices(arguments: Namespace) -> dict[str, Device]:
    links = values.parse_pairs(arguments.device or (), "--device", "DEVICE=TAP, as in 0=tap0")
    found = {name: device(text) for name, text in links.items()}
    for name in (name for name, each in found.items() if not each.link):
        raise Error(f"--device {name}= lacks the name of a tap")
    return found


def hardware(arguments: Namespace) -> dict[str, Any]:
    given = {name: getattr(arguments, name) for name in ("image", *_FOR_A_VM)}
    given["devices"] = given.pop("device") and devices(arguments)
    return {name: value for name, value in given.items() if value is not None}


def guest(arguments: Namespace, **instead: Any) -> Guest:
    """`instead` overrides the hardware of a new VM."""
    idle = _FOR_A_NEW_GUEST if arguments.socket else (*_FOR_A_VM, "image") * arguments.local
    for name in (name for name in idle if getattr(arguments, name)):
        other = "--socket" if arguments.socket else "--local"
        raise Error(f"--{name.replace('_', '-')} applies to a new VM, so not with {other}")
    if arguments.socket:
        return unibpf.connect(arguments.socket, key=key(arguments), image=arguments.image)
    if arguments.local:
        return unibpf.local(**settings(arguments, key(arguments)))
    return unibpf.boot(**hardware(arguments) | instead, **settings(arguments, key(arguments)))


def describe_ports(ports: dict[int, int]) -> list[str]:
    return [
        f"Its port {inside} is at {'http://' * (inside == HTTP)}127.0.0.1:{outside}"
        for inside, outside in ports.items()
    ]


def spec(arguments: Namespace) -> Spec:
    if not arguments.socket:
        return resolve_spec(getattr(arguments, "spec", None))
    with unibpf.connect(arguments.socket) as running:
        return running.spec
