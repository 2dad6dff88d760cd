"""The x86-64 instructions that native code may hold, and what each does."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

from unibpf.toolchain.checker import values
from unibpf.toolchain.checker.state import Control, Convention, State, Step, Unsafe, nothing
from unibpf.toolchain.checker.values import ANY, Value, add, carried, constant, cut, mixed, unknown

AX, CX, DX, BX, SP, BP, SI, DI = range(8)
CONVENTION = Convention(16, SP, (DI, SI, DX, CX, 8, 9), (AX, DX), (BX, BP, 12, 13, 14, 15), None)

_CARRY, _ZERO_OR_SIGN, _OVERFLOW = 1, 2, 4
_EVERY_FLAG = 7
_CONDITIONS = {
    **dict.fromkeys(("e", "ne", "s", "ns"), _ZERO_OR_SIGN),
    **dict.fromkeys(("b", "ae"), _CARRY),
    **dict.fromkeys(("o", "no"), _OVERFLOW),
    **dict.fromkeys(("a", "be"), _CARRY | _ZERO_OR_SIGN),
    **dict.fromkeys(("l", "le", "g", "ge"), _ZERO_OR_SIGN | _OVERFLOW),
}


class _Register(NamedTuple):
    number: int
    bits: int
    shift: int = 0  # 8 for ah and its kin

    def read(self, state: State) -> Value:
        value = state.registers[self.number]
        return cut(unknown(value.secret >> 8) if self.shift else value, self.bits)

    def write(self, state: State, value: Value) -> None:
        if self.bits < 32:  # the rest of the register stays
            part, old = 2**self.bits - 1 << self.shift, state.registers[self.number].secret
            state.set(self.number, unknown(old & ~part | value.secret << self.shift & part))
        else:
            state.set(self.number, cut(value, self.bits))


class _Immediate(NamedTuple):
    value: Value
    bits: int = 64

    def read(self, state: State) -> Value:
        return self.value

    def write(self, state: State, value: Value) -> None:
        raise Unsafe("it writes to a constant")


class _Memory(NamedTuple):
    bits: int
    terms: tuple[tuple[int, int], ...]  # each a register, and how far it is shifted
    displacement: Value

    def address(self, state: State) -> Value:
        address = self.displacement
        for register, shift in self.terms:
            address = add(values.shifted(state.registers[register], shift), address)
        return address

    def read(self, state: State) -> Value:
        return state.load(self.address(state), self.bits)

    def write(self, state: State, value: Value) -> None:
        state.store(self.address(state), self.bits, value)


_Operand = _Register | _Immediate | _Memory


def _register_names() -> dict[str, _Register]:
    names = {f"{letter}h": _Register(n, 8, 8) for n, letter in enumerate("acdb")}
    for n, name in enumerate(("ax", "cx", "dx", "bx", "sp", "bp", "si", "di")):
        spellings = f"r{name}", f"e{name}", name, f"{name.removesuffix('x')}l"
        names |= {each: _Register(n, 64 >> i) for i, each in enumerate(spellings)}
    for n in range(8, 16):
        names |= {f"r{n}{end}": _Register(n, 64 >> i) for i, end in enumerate(("", "d", "w", "b"))}
    return names


_REGISTERS = _register_names()
_WIDTHS = {"byte": 8, "word": 16, "dword": 32, "qword": 64, None: 64}
_NUMBER = re.compile(r"-?(0x[0-9a-f]+|\d)")
_ADDRESS = re.compile(r"(?:(byte|word|dword|qword) ptr )?\[(.*)\]")


@lru_cache(maxsize=4096)
def _operand(text: str) -> _Operand:
    if text in _REGISTERS:
        return _REGISTERS[text]
    if _NUMBER.fullmatch(text):
        return _Immediate(constant((int(text, 0) + 2**63) % 2**64 - 2**63))
    if not (match := _ADDRESS.fullmatch(text)):
        raise Unsafe(f"the operand {text} is not allowed")
    terms, displacement = [], 0
    for term in match[2].replace(" - ", " + -").split(" + "):
        name, _, scale = term.partition("*")
        if _NUMBER.fullmatch(term):
            displacement = int(term, 0)
        elif name in _REGISTERS and _REGISTERS[name].bits == 64:
            terms.append((_REGISTERS[name].number, int(scale or 1).bit_length() - 1))
        else:
            raise Unsafe(f"an address may not use {name}")
    return _Memory(_WIDTHS[match[1]], tuple(terms), constant(displacement))


def _set_flags(state: State, flags: int, bits: int, a: Value, b: Value = ANY) -> None:
    """Those that it may leave alone stay as secret as they were."""
    state.flags = _EVERY_FLAG if (a.secret | b.secret) & 2**bits - 1 else state.flags & ~flags


def _move(state: State, to: _Operand, source: _Operand) -> None:
    to.write(state, source.read(state))


def _move_signed(state: State, to: _Operand, source: _Operand) -> None:
    to.write(state, values.extended(source.read(state), source.bits))


def _move_if(flags: int, state: State, to: _Operand, source: _Operand) -> None:
    state.test(flags)
    to.write(state, values.either(to.read(state), source.read(state)))


def _set_if(flags: int, state: State, to: _Operand) -> None:
    state.test(flags)
    to.write(state, ANY)


def _load_address(state: State, to: _Register, source: _Memory) -> None:
    to.write(state, source.address(state))


def _bitwise(a: Value, b: Value) -> Value:
    return unknown(a.secret | b.secret)


def _combine(
    how: Callable[[Value, Value], Value], state: State, to: _Operand, by: _Operand
) -> None:
    a, b = to.read(state), by.read(state)
    result = how(a, b)
    _set_flags(state, _EVERY_FLAG, to.bits, result)
    to.write(state, result)


def _compare(how: Callable[[Value, Value], Value], state: State, a: _Operand, b: _Operand) -> None:
    _set_flags(state, _EVERY_FLAG, a.bits, how(a.read(state), b.read(state)))


def _with_carry(state: State, to: _Operand, by: _Operand) -> None:
    state.test(_CARRY)
    _combine(lambda a, b: carried(a.secret | b.secret), state, to, by)


def _clear(state: State, to: _Register, same: _Register) -> None:
    _combine(lambda a, b: constant(0), state, to, same)


def _spread_carry(state: State, to: _Register, same: _Register) -> None:
    state.test(_CARRY)
    _combine(lambda a, b: ANY, state, to, same)


def _count(state: State, to: _Operand) -> None:
    value = to.read(state)
    _set_flags(state, _ZERO_OR_SIGN | _OVERFLOW, to.bits, value)
    to.write(state, add(value, Value(values.NUMBER, -1, 1, 0)))


def _negate(state: State, to: _Operand) -> None:
    _combine(lambda a, b: carried(a.secret), state, to, to)


def _invert(state: State, to: _Operand) -> None:
    to.write(state, unknown(to.read(state).secret))


def _swap_bytes(state: State, to: _Register) -> None:
    secret = to.read(state).secret.to_bytes(8)[-to.bits // 8 :]
    to.write(state, unknown(int.from_bytes(secret, "little")))


_MOVES_OF_BITS: dict[str, Callable[[int, int, int], int]] = {
    "shl": lambda mask, by, bits: mask << by,
    "shr": lambda mask, by, bits: mask >> by,
    "sar": lambda mask, by, bits: (mask - (mask >> bits - 1 << bits)) >> by,
    "rol": lambda mask, by, bits: mask << by % bits | mask >> -by % bits,
    "ror": lambda mask, by, bits: mask >> by % bits | mask << -by % bits,
}


def _shift_into(name: str, state: State, to: _Operand, source: _Operand, by: _Operand) -> None:
    secret, count, most = source.read(state).secret, by.read(state), 63 if to.bits == 64 else 31
    state.reveal(unknown(count.secret & most), "it shifts by")
    counts = [count.low & most] if isinstance(by, _Immediate) else range(most + 1)
    moved = 0
    for each in counts if secret else ():
        moved |= _MOVES_OF_BITS[name](secret, each, to.bits)
    to.write(state, unknown(moved))


def _shift(name: str, state: State, to: _Operand, by: _Operand) -> None:
    sure = name[0] == "s" and isinstance(by, _Immediate) and 0 < by.value.low < to.bits
    _set_flags(state, _CARRY | _ZERO_OR_SIGN if sure else 0, to.bits, to.read(state))
    _shift_into(name, state, to, to, by)


def _multiply(state: State, to: _Operand, *factors: _Operand) -> None:
    if not factors:
        _widen(state, to, divides=False)
        return
    a, b = (each.read(state) for each in (to, *factors)[-2:])
    _set_flags(state, _CARRY | _OVERFLOW, to.bits, a, b)
    to.write(state, carried(a.secret | b.secret))


def _widen(state: State, by: _Operand, *, divides: bool) -> None:
    """mul and div, which use two registers."""
    halves = _Register(AX, by.bits), _Register(AX, 8, 8) if by.bits == 8 else _Register(DX, by.bits)
    for operand in (by, *halves[: 1 + divides]):
        state.reveal(operand.read(state), "it multiplies or divides")
    state.flags &= _EVERY_FLAG if divides else _ZERO_OR_SIGN
    for half in halves:
        half.write(state, ANY)


def _shift_double(state: State, to: _Operand, *inputs: _Operand) -> None:
    result = mixed(*(each.read(state) for each in (to, *inputs)))
    _set_flags(state, 0, 64, result)
    to.write(state, result)


def _scan(state: State, to: _Register, source: _Operand) -> None:
    """Given 0, some CPUs leave all 64 bits of the register as they were."""
    _shift_double(state, _Register(to.number, 64), source)


def _bit(changes: bool, state: State, to: _Operand, index: _Operand) -> None:
    # With a register as the index, an operand in memory would reach beyond its own bytes.
    if isinstance(to, _Memory) and not isinstance(index, _Immediate):
        raise Unsafe("a bit of memory may not be named by a register")
    value, at = to.read(state), index.read(state)
    state.reveal(unknown(at.secret & to.bits - 1), "it names a bit by")
    tested = values.masked(value, constant(1 << at.low % to.bits)) if at.low == at.high else value
    _set_flags(state, _CARRY, to.bits, tested)
    if changes:
        to.write(state, unknown(value.secret))


def _push(state: State, source: _Operand) -> None:
    value = source.read(state)
    state.set(SP, add(state.registers[SP], constant(-8)))
    state.store(state.registers[SP], 64, value)


def _pop(state: State, to: _Operand) -> None:
    value = state.load(state.registers[SP], 64)
    state.set(SP, add(state.registers[SP], constant(8)))
    to.write(state, value)


def _extend(to: str, source: str) -> Callable[[State], None]:
    return lambda state: _move_signed(state, _REGISTERS[to], _REGISTERS[source])


def _spread_sign(to: str, source: str) -> Callable[[State], None]:
    return lambda state: _REGISTERS[to].write(state, mixed(_REGISTERS[source].read(state)))


_EFFECTS: dict[str, Callable[..., None]] = {
    **dict.fromkeys(("mov", "movabs", "movzx"), _move),
    **dict.fromkeys(("movsx", "movsxd"), _move_signed),
    "bswap": _swap_bytes,
    **dict.fromkeys(("or", "xor"), partial(_combine, _bitwise)),
    **dict.fromkeys(("adc", "sbb"), _with_carry),
    **dict.fromkeys(("inc", "dec"), _count),
    **dict.fromkeys(("div", "idiv"), partial(_widen, divides=True)),
    **dict.fromkeys(("bts", "btr", "btc"), partial(_bit, True)),
    **dict.fromkeys(("shld", "shrd"), _shift_double),
    **dict.fromkeys(("bsf", "bsr"), _scan),
    **{name: partial(_shift, name) for name in _MOVES_OF_BITS},
    **{f"cmov{name}": partial(_move_if, flags) for name, flags in _CONDITIONS.items()},
    **{f"set{name}": partial(_set_if, flags) for name, flags in _CONDITIONS.items()},
    "lea": _load_address,
    "add": partial(_combine, add),
    "sub": partial(_combine, values.subtract),
    "and": partial(_combine, values.masked),
    "cmp": partial(_compare, values.subtract),
    "test": partial(_compare, values.masked),
    "bt": partial(_bit, False),
    "neg": _negate,
    "not": _invert,
    "imul": _multiply,
    "mul": partial(_widen, divides=False),
    "push": _push,
    "pop": _pop,
    "cbw": _extend("ax", "al"),
    "cwde": _extend("eax", "ax"),
    "cdqe": _extend("rax", "eax"),
    "cwd": _spread_sign("dx", "ax"),
    "cdq": _spread_sign("edx", "eax"),
    "cqo": _spread_sign("rdx", "rax"),
}
_WITH_ITSELF = {"xor": _clear, "sub": _clear, "sbb": _spread_carry}
_TRANSFERS = {
    "jmp": Step(nothing, (), Control.JUMP),
    "call": Step(nothing, (), Control.CALL),
    **{
        f"j{name}": Step(State.test, (flags,), Control.BRANCH)
        for name, flags in _CONDITIONS.items()
    },
}
# The text does not show every prefix, and CPUs disagree on some. Only the operand's size may have
# one, and then REX without W. A transfer has none.
_PREFIXES = rb"\x26\x2e\x36\x3e\x40-\x4f\x64-\x67\xf0\xf2\xf3"
_PLAIN = re.compile(rb"(\x66[\x40-\x47]?|[\x40-\x4f]?)[^%s]" % _PREFIXES)
_BARE = re.compile(rb"[^%s]" % _PREFIXES)
_PADDING = re.compile(rb"\x66*\x2e?(\x90|\x0f\x1f)")


def understand(code: bytes, mnemonic: str, operands: str) -> Step:
    if mnemonic == "nop" and _PADDING.match(code):
        return Step(nothing)
    if code == b"\xc3":
        return Step(nothing, (), Control.RETURN)
    if mnemonic in _TRANSFERS and _BARE.match(code) and _NUMBER.fullmatch(operands):
        return _TRANSFERS[mnemonic]._replace(target=int(operands, 0))
    if mnemonic == "tzcnt" and code[0] == 0xF3:  # which an older CPU takes for bsf
        code, mnemonic = code[1:], "bsf"
    sized_for_the_stack = mnemonic not in ("push", "pop") or code[0] != 0x66
    if mnemonic in _EFFECTS and _PLAIN.match(code) and sized_for_the_stack:
        return _step(mnemonic, operands)
    raise Unsafe("this kind of instruction is not allowed")


@lru_cache(maxsize=16384)
def _step(mnemonic: str, text: str) -> Step:
    operands = tuple(map(_operand, text.split(", "))) if text else ()
    if (
        mnemonic in _WITH_ITSELF
        and isinstance(operands[1], _Register)
        and operands[0] == operands[1]
    ):
        return Step(_WITH_ITSELF[mnemonic], operands)
    return Step(_EFFECTS[mnemonic], operands)
