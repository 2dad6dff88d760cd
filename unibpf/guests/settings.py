"""What a guest is told at boot. None of it can change afterwards."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypedDict

from unibpf.errors import Error
from unibpf.toolchain.keys import KeyLike, public_key


@dataclass(frozen=True)
class Settings:
    key: KeyLike | None = None
    """The key that signs what this host loads. By default, the user's own."""
    keys: Sequence[KeyLike] | None = None
    """The keys that the guest trusts. By default, just `key`."""
    allow_unverified: bool = False
    lab: bool = False
    budget: int | None = None
    clock: int | None = None
    """Stops the clock that programs see at this many nanoseconds. `guest.clock` then sets it."""
    seed: int | None = None
    """Of `bpf_get_prandom_u32`."""

    def command_line(self) -> str:
        if isinstance(self.keys, str) or not isinstance(self.keys, Sequence | None):
            raise Error("keys is a list of keys")
        trusted = [self.key] if self.keys is None else self.keys
        words = [f"key={public_key(key).hex()}" for key in trusted]
        words += (name for name in ("allow_unverified", "lab") if getattr(self, name))
        for name in ("budget", "clock", "seed"):
            value = getattr(self, name)
            if not isinstance(value, int | None):
                raise Error(f"{name} must be an integer, not {value!r}")
            words += [] if value is None else [f"{name}={value:d}"]
        return " ".join(f"unibpf.{word}" for word in words)


class Keywords(TypedDict, total=False):
    """The fields of `Settings`, as `boot` and `local` take them."""

    key: KeyLike | None
    keys: Sequence[KeyLike] | None
    allow_unverified: bool
    lab: bool
    budget: int | None
    clock: int | None
    seed: int | None
