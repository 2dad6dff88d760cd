"""How an operator names an extension, and tells one version of its program from another."""

from __future__ import annotations

from typing import NamedTuple

from unibpf.errors import Error, MissingKey
from unibpf.guests.console import Console, numbers, unhex
from unibpf.guests.element import BPFElement
from unibpf.guests.extension import Extension
from unibpf.guests.guest import Guest
from unibpf.toolchain.bundle import Bundle

_SIGNATURE, _SHOWN = 64, 6


class Running(NamedTuple):
    serial: int
    faults: int
    """Since this version took over."""
    is_element: bool
    version: str


def version_of(bundle: Bundle) -> str:
    """The start of its signature, which depends on all of the bundle and on the key."""
    return bytes(bundle)[-_SIGNATURE:][:_SHOWN].hex()


def running(console: Console, extension: int) -> Running:
    counts, _, signature = console.request(f"ext-version {extension}").rpartition(b" ")
    serial, faults, is_element = numbers(counts, 3, "ext-version")
    version = unhex(signature, "ext-version", _SIGNATURE)[:_SHOWN].hex()
    return Running(serial, faults, bool(is_element), version)


def name_of(extension: Extension) -> str:
    """Ids differ between guests and between boots, and this does not."""
    return extension.element_name if isinstance(extension, BPFElement) else extension.name


def extensions(guest: Guest) -> list[Extension]:
    """Without the programs that the host writes for a pipeline's rules."""
    loaded = guest.extensions
    own = [each for each in loaded if not running(guest._console, each.id).is_element]
    elements = guest.pipeline.values() if len(own) < len(loaded) else ()
    return [*(each for each in elements if isinstance(each, BPFElement)), *own]


def find(guest: Guest, name: str) -> Extension:
    """By the name of its element, or else of its program."""
    loaded = extensions(guest)
    found = [each for each in loaded if name_of(each) == name]
    found = found or [each for each in loaded if each.name == name]
    if not found:
        names = ", ".join(map(name_of, loaded)) or "nothing"
        raise MissingKey(f"there is no extension {name}; the guest has: {names}")
    if len(found) > 1:
        names = ", ".join(f"{each.id} ({name_of(each)})" for each in found)
        raise Error(f"several extensions run {name}: {names}")
    return found[0]
