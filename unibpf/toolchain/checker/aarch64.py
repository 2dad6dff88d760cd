"""The AArch64 instructions that native code may hold, and what each does."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from unibpf.toolchain.checker import values
from unibpf.toolchain.checker.state import Control, Convention, State, Step, Unsafe, nothing
from unibpf.toolchain.checker.values import Value, add, constant, cut, mixed

LINK, SP, ZERO = 30, 31, 32
CONVENTION = Convention(32, SP, range(8), (0, 1), range(18, 31), LINK)


class _Register(NamedTuple):
    number: int
    bits: int
    modifier: str = "lsl"
    amount: int = 0

    def read(self, state: State) -> Value:
        value = constant(0) if self.number == ZERO else cut(state.registers[self.number], self.bits)
        if self.modifier == "uxtw":
            return values.shifted(cut(value, 32), self.amount)
        return values.shifted(value, self.amount) if self.modifier == "lsl" else mixed(value)

    def write(self, state: State, value: Value) -> None:
        if self.number == SP and value.low % 16:
            raise Unsafe("the stack pointer is not aligned")
        if self.number != ZERO:
            state.set(self.number, cut(value, self.bits))


class _Immediate(NamedTuple):
    value: int

    def read(self, state: State) -> Value:
        return constant(self.value)


_Operand = _Register | _Immediate
_REGISTERS = {
    **{
        f"{size}{n}": _Register(n, bits) for size, bits in (("x", 64), ("w", 32)) for n in range(31)
    },
    "sp": _Register(SP, 64),
    "xzr": _Register(ZERO, 64),
    "wzr": _Register(ZERO, 32),
}
_CONDITIONS = ["eq", "ne", "hs", "lo", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"]
_NUMBER = re.compile(r"#(-?(?:0x[0-9a-f]+|\d+))")
_MODIFIER = re.compile(r"(lsl|lsr|asr|ror|[us]xt[bhwx])(?: #(\d+))?")
_ACCESS = re.compile(r"(.*), \[(.*)\](?:(!)|, (#.*))?")


def _operands(text: str) -> list[_Operand]:
    operands: list[_Operand] = []
    for word in text.split(", "):
        if word in _REGISTERS:
            operands.append(_REGISTERS[word])
        elif match := _NUMBER.fullmatch(word):
            operands.append(_Immediate((int(match[1], 0) + 2**63) % 2**64 - 2**63))
        elif match := _MODIFIER.fullmatch(word):
            last, amount = operands.pop(), int(match[2] or 0)
            if isinstance(last, _Register):
                operands.append(last._replace(modifier=match[1], amount=amount))
            else:
                operands.append(_Immediate(last.value << amount))
        elif word not in _CONDITIONS:
            raise Unsafe(f"the operand {word} is not allowed")
    return operands


def _compute(how: Callable[..., Value], state: State, to: _Register, *inputs: _Operand) -> None:
    to.write(state, how(*(each.read(state) for each in inputs)))


def _compare(state: State, *inputs: _Operand) -> None:
    state.flags = mixed(*(each.read(state) for each in inputs)).secret


def _setting_flags(
    effect: Callable[..., None], state: State, to: _Register, *inputs: _Operand
) -> None:
    _compare(state, *inputs)
    effect(state, to, *inputs)


def _using_flags(effect: Callable[..., None], state: State, *operands: _Operand) -> None:
    state.test(-1)
    effect(state, *operands)


def _insert(state: State, to: _Register, *inputs: _Operand) -> None:
    _compute(mixed, state, to, to, *inputs)


def _decide(state: State, register: _Register, *bit: _Operand) -> None:
    state.reveal(register.read(state), "it decides on")


class _Address(NamedTuple):
    base: _Register
    before: _Operand
    after: _Operand | None
    """What is added to the base for good."""


def _load(bits: int, signed: bool, state: State, address: _Address, *registers: _Register) -> None:
    base = address.base.read(state)
    start = add(base, address.before.read(state))
    for index, register in enumerate(registers):
        size = bits or register.bits
        value = state.load(add(start, constant(index * size // 8)), size)
        register.write(state, values.extended(value, size) if signed else value)
    if address.after:
        address.base.write(state, add(base, address.after.read(state)))


def _store(bits: int, state: State, address: _Address, *registers: _Register) -> None:
    base = address.base.read(state)
    start = add(base, address.before.read(state))
    if address.after:
        address.base.write(state, add(base, address.after.read(state)))
    for index, register in enumerate(registers):
        size = bits or register.bits
        state.store(add(start, constant(index * size // 8)), size, register.read(state))


_SIZES = {"": 0, "b": 8, "h": 16}
_ACCESSES: dict[str, Callable[..., None]] = {
    **{f"{n}{end}": partial(_store, bits) for n in ("str", "stur") for end, bits in _SIZES.items()},
    **{
        f"{name}{end}": partial(_load, bits, end.startswith("s"))
        for name in ("ldr", "ldur")
        for end, bits in (_SIZES | {"sb": 8, "sh": 16, "sw": 32}).items()
    },
    "stp": partial(_store, 0),
    "ldp": partial(_load, 0, False),
    "ldpsw": partial(_load, 32, True),
}
_MIX = partial(_compute, mixed)
_ARITHMETIC = """
    movz movn mvn neg orr orn eor eon bic lsl lsr asr ror extr rev rev16 rev32 rbit clz cls
    mul mneg madd msub umulh smulh umull smull umaddl smaddl umsubl smsubl umnegl smnegl udiv sdiv
    ubfx ubfiz sbfx sbfiz sxtb sxth sxtw uxtb uxth
"""
_CONDITIONAL = "csinc csinv csneg cset csetm cinc cinv cneg adc sbc ngc"
_EFFECTS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(_ARITHMETIC.split(), _MIX),
    **dict.fromkeys(_CONDITIONAL.split(), partial(_using_flags, _MIX)),
    **dict.fromkeys(("movk", "bfi", "bfxil", "bfc"), _insert),
    **dict.fromkeys(("cmp", "cmn", "tst"), _compare),
    **dict.fromkeys(("ccmp", "ccmn"), partial(_using_flags, _compare)),
    **dict.fromkeys(("adds", "subs", "ands", "bics", "negs"), partial(_setting_flags, _MIX)),
    **dict.fromkeys(("adcs", "sbcs", "ngcs"), partial(_using_flags, partial(_setting_flags, _MIX))),
    "mov": partial(_compute, lambda value: value),
    "add": partial(_compute, add),
    "sub": partial(_compute, values.subtract),
    "and": partial(_compute, values.masked),
    "csel": partial(_using_flags, partial(_compute, values.either)),
}
_TRANSFERS = {
    "b": Step(nothing, (), Control.JUMP),
    "bl": Step(nothing, (), Control.CALL),
    **{f"b.{name}": Step(State.test, (-1,), Control.BRANCH) for name in _CONDITIONS},
}


def understand(code: bytes, mnemonic: str, operands: str) -> Step:
    return _step(mnemonic, operands)


@lru_cache(maxsize=16384)
def _step(mnemonic: str, text: str) -> Step:
    if mnemonic in _EFFECTS:
        return Step(_EFFECTS[mnemonic], tuple(_operands(text)))
    if mnemonic in _ACCESSES and (match := _ACCESS.fullmatch(text)):
        registers, (base, before, *_) = _operands(match[1]), [*_operands(match[2]), _Immediate(0)]
        after = before if match[3] else _operands(match[4])[0] if match[4] else None
        assert isinstance(base, _Register)
        # The architecture does not say what happens if a register is written twice.
        numbers = [each[0] for each in (*registers, *([base] if after else ()))]
        if len(set(numbers)) == len(numbers) or (
            mnemonic == "stp" and base.number not in numbers[:2]
        ):
            return Step(_ACCESSES[mnemonic], (_Address(base, before, after), *registers))
    if mnemonic in ("nop", "ret") and not text:
        return Step(nothing, (), Control.RETURN if mnemonic == "ret" else Control.NEXT)
    if mnemonic in _TRANSFERS:
        return _TRANSFERS[mnemonic]._replace(target=_operands(text)[0][0] % 2**64)
    if mnemonic in ("cbz", "cbnz", "tbz", "tbnz"):
        *tested, target = _operands(text)
        return Step(_decide, tuple(tested), Control.BRANCH, target[0] % 2**64)
    raise Unsafe("this kind of instruction is not allowed")
