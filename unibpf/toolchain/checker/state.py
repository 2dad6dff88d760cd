"""The registers and the native frame at one instruction, and the rules for touching memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

from unibpf import _native
from unibpf.toolchain.checker.values import (
    ALL,
    ANY,
    BOX,
    FRAME,
    SECRET,
    Value,
    cut,
    either,
    unknown,
)

ARGUMENT_BYTES = 16  # of the caller's frame, which a function may read


class Unsafe(Exception):
    pass


class Control(Enum):
    NEXT = auto()
    JUMP = auto()
    BRANCH = auto()
    CALL = auto()
    RETURN = auto()


class Step(NamedTuple):
    """An instruction that is understood: `effect(state, *operands)`, and then where it goes."""

    effect: Callable[..., None]
    operands: tuple[Any, ...] = ()
    control: Control = Control.NEXT
    target: int = 0


class Convention(NamedTuple):
    """Of calls. Registers are given by number."""

    registers: int
    stack: int
    arguments: Sequence[int]
    results: Sequence[int]
    kept: Sequence[int]
    link: int | None
    """The register that a call leaves its return address in. Without one, it is pushed."""


def nothing(state: State, *operands: object) -> None:
    pass


@dataclass(slots=True)
class State:
    registers: list[Value]
    words: dict[int, Value]
    """Of the frame, by offset. Any other may hold anything."""
    stack: int
    """The number of the stack pointer."""
    flags: int = -1
    """Those that are secret."""
    deepest: int = 0
    """The most stack that was used on the way here."""

    def copy(self) -> State:
        return State(self.registers.copy(), self.words.copy(), self.stack, self.flags, self.deepest)

    def joined(self, other: State) -> State:
        theirs = other.words
        words = {at: either(mine, theirs[at]) for at, mine in self.words.items() if at in theirs}
        registers = [
            a if a is b else either(a, b)
            for a, b in zip(self.registers, other.registers, strict=True)
        ]
        if registers[self.stack].kind != FRAME:
            raise Unsafe("two paths meet with different stack pointers")
        deepest = max(self.deepest, other.deepest)
        return State(registers, words, self.stack, self.flags | other.flags, deepest)

    @property
    def depth(self) -> int:
        return -self.registers[self.stack].low

    def set(self, register: int, value: Value) -> None:
        if register == self.stack:
            if value.kind != FRAME or not -_native.NATIVE_STACK <= value.low == value.high <= 0:
                raise Unsafe("the stack pointer leaves the frame")
            if value.low % 8:
                raise Unsafe("the stack pointer is not aligned")
            self.deepest = max(self.deepest, -value.low)
            # An interrupt may overwrite whatever lies below it.
            if value.low > -self.depth:
                self.words = {at: word for at, word in self.words.items() if at >= value.low}
        self.registers[register] = value

    def reveal(self, value: Value, how: str, bits: int = 64) -> None:
        if value.secret & 2**bits - 1:
            raise Unsafe(f"{how} what may be an address of the guest")

    def test(self, flags: int) -> None:
        if self.flags & flags:
            raise Unsafe("it decides on what may be an address of the guest")

    def _in_frame(self, address: Value, size: int, end: int) -> bool:
        """If not, it is in the box."""
        kind, low, high, _ = address
        margin = _native.BOX_MARGIN
        if kind == BOX and -margin <= low and high + size <= _native.BOX_SPAN + margin:
            return False
        if kind == FRAME and -self.depth <= low == high <= end - size:
            return True
        raise Unsafe(
            "the address is neither the box's base plus an offset, nor a slot of the frame"
        )

    def load(self, address: Value, bits: int) -> Value:
        if not self._in_frame(address, bits // 8, 8 + ARGUMENT_BYTES):
            return cut(ANY, bits)
        if bits == 64 and not address.low % 8:
            return self.words.get(address.low, SECRET)
        secret = 0
        for at, shift in _overlapped(address.low, bits):
            secret |= _moved(self.words.get(at, SECRET).secret, -shift)
        return cut(unknown(secret), bits)

    def store(self, address: Value, bits: int, value: Value) -> None:
        if not self._in_frame(address, bits // 8, 0):
            self.reveal(value, "it puts into the box", bits)
        elif bits == 64 and not address.low % 8:
            self.words[address.low] = value
        else:
            for at, shift in _overlapped(address.low, bits):
                part, old = _moved(2**bits - 1, shift), self.words.get(at, SECRET).secret
                self.words[at] = unknown(old & ~part | _moved(value.secret, shift) & part)


def _overlapped(offset: int, bits: int) -> Iterator[tuple[int, int]]:
    """The words that an access touches, and the bit of each at which the access starts."""
    return ((at, 8 * (offset - at)) for at in range(offset // 8 * 8, offset + bits // 8, 8))


def _moved(mask: int, shift: int) -> int:
    return (mask << shift if shift >= 0 else mask >> -shift) & ALL
