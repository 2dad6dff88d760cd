"""What the native engine knows of each architecture."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from unibpf.errors import Error


class MachineCode(NamedTuple):
    code: bytes
    entry: int


class Architecture(NamedTuple):
    name: str
    cpu: str
    features: str
    """For LLVM. Vector registers stay untouched, so a guest need not save them."""
    call_relocation: int
    call: Callable[[int], int]
    """The 32 bits that make a call go this far."""
    capstone: tuple[str, str]

    def decoder(self) -> Any:
        import capstone

        return capstone.Cs(*(getattr(capstone, name) for name in self.capstone))


ARCHITECTURES = {
    each.name: each
    for each in (
        Architecture(
            "x86_64",
            "x86-64",
            "-mmx,-sse,-sse2,-x87,-slow-3ops-lea",
            4,  # R_X86_64_PLT32
            lambda distance: distance % 2**32,
            ("CS_ARCH_X86", "CS_MODE_64"),
        ),
        Architecture(
            "aarch64",
            "generic",
            "-neon,-fp-armv8,+reserve-x18",
            283,  # R_AARCH64_CALL26
            lambda distance: 0x94000000 | distance // 4 % 2**26,
            ("CS_ARCH_ARM64", "CS_MODE_ARM"),
        ),
    )
}
_ALIASES = {"arm64": "aarch64", "amd64": "x86_64", "x86-64": "x86_64"}


def named(name: str) -> Architecture:
    if found := ARCHITECTURES.get(_ALIASES.get(name, name)):
        return found
    raise Error(f"there is no architecture {name}; there are: {', '.join(ARCHITECTURES)}")
