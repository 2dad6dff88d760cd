"""Cuts an object's code into functions, and finds the programs among them."""

from __future__ import annotations

from dataclasses import dataclass

from unibpf.errors import Error
from unibpf.toolchain import isa
from unibpf.toolchain.elf import Object, Section

Place = tuple[int, int]  # a section's number, and an instruction's index in it


@dataclass(frozen=True, eq=False)
class Function:
    name: str
    place: Place
    section: Section
    code: list[isa.Instruction]
    is_program: bool

    def callee(self, index: int) -> Place | None:
        """Where the local call at `index` goes. None if it names a function that is not here."""
        return _callee(self.place[0], self.section, self.place[1] + index, self.code[index])


def _callee(number: int, section: Section, pc: int, call: isa.Instruction) -> Place | None:
    relocation = section.relocations.get(pc * isa.SIZE)
    if not relocation:
        return number, call.target(pc)
    symbol = relocation.symbol
    return (symbol.section, call.target(symbol.offset // isa.SIZE)) if symbol.section else None


def functions(obj: Object) -> dict[Place, Function]:
    sections = {n: s for n, s in obj.sections.items() if s.is_code and s.data}
    code = {number: isa.decode(section.data) for number, section in sections.items()}

    # Assembly need not mark its functions, so whatever is called is one too.
    starts: dict[int, set[int]] = {number: {0} for number in sections}
    for number, section in sections.items():
        starts[number] |= {s.offset // isa.SIZE for s in section.symbols if s.is_function}
        for pc, insn in enumerate(code[number]):
            if insn.is_local_call and (place := _callee(number, section, pc, insn)):
                starts.get(place[0], set()).add(place[1])

    found = {}
    for number, section in sections.items():
        ranked = sorted(section.symbols, key=lambda symbol: (symbol.is_function, symbol.is_global))
        symbols = {symbol.offset // isa.SIZE: symbol for symbol in ranked}
        has_globals = any(symbol.is_global for symbol in ranked)
        inside = sorted(start for start in starts[number] if 0 <= start < len(code[number]))
        for start, end in zip(inside, [*inside[1:], None], strict=True):
            symbol = symbols.get(start)
            exported = bool(symbol and symbol.is_global) if has_globals else start == 0
            found[number, start] = Function(
                name=symbol.name if symbol else section.name,
                place=(number, start),
                section=section,
                code=code[number][start:end],
                is_program=exported and section.name.partition(".text")[0] != "",
            )
    return found


def choose(obj: Object, candidates: list[Function], name: str | None) -> Function:
    """`name` is a program's function or its section. It may be left out if there is only one."""
    programs = [function for function in candidates if function.is_program]
    if not programs:
        raise Error(f'{obj.name} has no program: mark a function with a type, as in SEC("xdp")')
    matches = [p for p in programs if name in (None, p.name)]
    matches = matches or [p for p in programs if p.section.name == name]
    if len(matches) == 1:
        return matches[0]
    listing = ", ".join(program.name for program in matches or programs)
    if matches:
        raise Error(f"{obj.name} has several programs; name one of: {listing}")
    raise Error(f"{obj.name} has no program {name}; it has: {listing}")
