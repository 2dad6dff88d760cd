"""Assembles the mnemonics that the conformance cases use, such as `add32 %r0, 1`."""

import re

from unibpf.toolchain import isa
from unibpf.toolchain.isa import Instruction

SIZES = {"w": 0x00, "h": 0x08, "b": 0x10, "dw": 0x18}
ARITHMETIC = ("add", "sub", "mul", "div", "or", "and", "lsh", "rsh", "neg", "mod", "xor", "mov")
ARITHMETIC += ("arsh", "sdiv", "smod")
JUMPS = ("jeq", "jgt", "jge", "jset", "jne", "jsgt", "jsge", "jlt", "jle", "jslt", "jsle")


def assemble(text):
    rows = [row for line in text.splitlines() if (row := line.partition("#")[0].strip())]
    labels, placed, pc = {}, [], 0
    for row in rows:
        if row.endswith(":"):
            labels[row[:-1]] = pc
            continue
        if row == "exit":
            labels.setdefault("exit", pc)
        placed.append((pc, row))
        pc += 1 + row.startswith("lddw")
    return [insn for pc, row in placed for insn in _row(row, pc, labels)]


def as_source(code):
    """As the body of a program in assembly."""
    return ";".join(f".quad {int.from_bytes(isa.encode([insn]), 'little')}" for insn in code)


def _number(word):
    return isa.signed(int(word, 0), 32)


def _register(word):
    return int(word.removeprefix("%r"))


def _place(word):
    register, offset = re.fullmatch(r"\[%r(\d+)(.*)\]", word).groups()
    return int(register), isa.signed(int(offset or "0", 0), 16)


def _binary(opcode, dst, source, offset):
    if source.startswith("%"):
        return Instruction(opcode | 8, _register(dst), _register(source), offset)
    return Instruction(opcode, _register(dst), 0, offset, _number(source))


def _row(row, pc, labels):
    name, *words = row.replace(",", " ").split()

    def distance(word):
        return labels[word] - pc - 1 if word in labels else int(word, 0)

    if name == "lddw":
        value = int(words[1], 0)
        low = Instruction(isa.LDDW, _register(words[0]), imm=isa.signed(value, 32))
        return [low, Instruction(0, imm=isa.signed(value >> 32, 32))]
    return [_control(name, words, distance) or _access(name, words) or _arithmetic(name, words)]


def _control(name, words, distance):
    match name, words:
        case "exit", _:
            return Instruction(isa.JMP | isa.EXIT)
        case "call", ["local", target]:
            return Instruction(isa.JMP | isa.CALL, src=isa.LOCAL, imm=distance(target))
        case "call", [target] if target.startswith("%"):
            return Instruction(isa.JMP | isa.CALL | 8, _register(target))
        case "call", [helper]:
            return Instruction(isa.JMP | isa.CALL, imm=_number(helper))
        case "ja", [target]:
            return Instruction(isa.JMP | isa.JA, offset=distance(target))
        case "ja32", [target]:
            return Instruction(isa.JMP32 | isa.JA, imm=distance(target))
        case _, [dst, source, target] if name.removesuffix("32") in JUMPS:
            kind = isa.JMP32 if name.endswith("32") else isa.JMP
            operation = getattr(isa, name.removesuffix("32").upper())
            return _binary(kind | operation, dst, source, distance(target))
    return None


def _access(name, words):
    if name == "lock":
        *fetch, operation, place, source = words
        imm = getattr(isa, operation.removesuffix("32").upper()) | len(fetch)
        size = SIZES["w" if operation.endswith("32") else "dw"]
        base, offset = _place(place)
        return Instruction(isa.STX | isa.ATOMIC | size, base, _register(source), offset, imm)
    if not (match := re.fullmatch("(ldxs|ldx|stx|st)(b|h|w|dw)", name)):
        return None
    kind, size = match[1], SIZES[match[2]]
    if kind.startswith("ldx"):
        mode = isa.MEMSX if kind == "ldxs" else isa.MEM
        return Instruction(isa.LDX | mode | size, _register(words[0]), *_place(words[1]))
    base, offset = _place(words[0])
    if kind == "stx":
        return Instruction(isa.STX | isa.MEM | size, base, _register(words[1]), offset)
    return Instruction(isa.ST | isa.MEM | size, base, 0, offset, _number(words[1]))


def _arithmetic(name, words):
    if match := re.fullmatch(r"(be|le|b?swap)(\d+)", name):
        kind = {"le": isa.ALU32, "be": isa.ALU32 | 8}.get(match[1], isa.ALU64)
        return Instruction(kind | isa.END, _register(words[0]), imm=int(match[2]))
    kind = isa.ALU32 if name.endswith("32") else isa.ALU64
    if match := re.fullmatch(r"movsx(\d+)(32|64)", name):
        return _binary(kind | isa.MOV, *words, int(match[1]))
    name = name.removesuffix("32")
    signed = name in ("sdiv", "smod")
    operation = getattr(isa, name[signed:].upper())
    return _binary(kind | operation, words[0], words[1] if words[1:] else "0", int(signed))
