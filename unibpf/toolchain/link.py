"""Links a program of an object with its callees, its maps and the programs it may tail-call."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from unibpf import _native
from unibpf.errors import Denied, Error
from unibpf.toolchain import elf, flow, frame, isa
from unibpf.toolchain.constants import fold_constants, restore_remainders
from unibpf.toolchain.declarations import Declaration, declarations
from unibpf.toolchain.functions import Function, Place, choose, functions
from unibpf.toolchain.program import (
    Line,
    MapDefinition,
    MapType,
    Program,
    line_at,
    map_type_name,
)
from unibpf.toolchain.spec import Helper, ProgramType, Return, Spec
from unibpf.tools import LIBBPF

_LOAD_RELOCATION, _CALL_RELOCATION = 1, 10  # R_BPF_64_64 and R_BPF_64_32
_ZERO_WORD = isa.Instruction(isa.ST | isa.MEM | 0x18, isa.FRAME_POINTER)  # *(u64 *)r10 = 0


def link(
    obj: elf.Object, name: str | None, spec: Spec, settings: Mapping[str, Any]
) -> tuple[Program, ...]:
    """Returns the program that `name` picks, then those that it may tail-call."""
    with elf.reading(obj.name):
        return tuple(_Linker(obj, spec, settings)(name))


class _Sibling(Program):
    """A program that is linked only because a program array may come to hold it."""

    def denial(self, reason: str, pc: int | None) -> Denied:
        return super().denial(reason + _why_linked(self.name), pc)


def _why_linked(name: str) -> str:
    return f" (in {name}, which is linked because a program array may hold it)"


class _Linker:
    def __init__(self, obj: elf.Object, spec: Spec, settings: Mapping[str, Any]) -> None:
        self.obj = obj
        self.spec = spec
        self.functions = functions(obj)
        self.declared = declarations(obj, settings)
        # Every map that could work is kept, for the host may use one that no program does.
        self.kept = [each for each in self.declared if not self._flaw(each)]
        self.uses_program_array = False

    def __call__(self, name: str | None) -> list[Program]:
        entries = [choose(self.obj, list(self.functions.values()), name)]
        kind = self._type_of(entries[0])
        if not kind:
            known = ", ".join(self.spec.program_types)
            section = entries[0].section.name
            reason = f"section {section} is not a program type of this guest, which has: {known}"
            raise Denied(reason, None, None, *line_at(_lines(entries[0], 0), 0))
        programs = [self._program(entries[0], kind)]
        if self.uses_program_array:
            others = [f for f in self.functions.values() if f.is_program and f is not entries[0]]
            for function in others:
                if self._type_of(function) == kind and (sibling := self._sibling(function, kind)):
                    entries.append(function)
                    programs.append(sibling)

        maps = self._maps([function.place for function in entries])
        helpers = {number for program in programs for number in program.helpers}
        for what, count, limit in (
            ("programs", len(programs), _native.MAX_PROGRAMS),
            ("maps", len(maps), _native.MAX_MAPS),
            ("different helpers", len(helpers), _native.MAX_HELPERS),
        ):
            if count > limit:
                raise Error(f"{self.obj.name} needs {count} {what}, and the limit is {limit}")
        return [replace(program, maps=maps) for program in programs]

    def _type_of(self, function: Function) -> ProgramType | None:
        """As in libbpf, a section may go on after the type's name: xdp/ingress, xdp.frags, xdp1."""
        name = function.section.name
        fitting = [t for t in self.spec.program_types if re.match(f"{t}($|[/._0-9-])", name)]
        return self.spec.program_types[max(fitting, key=len)] if fitting else None

    def _flaw(self, declared: Declaration) -> str | None:
        for each in filter(None, (declared.definition, declared.inner)):
            if each.type not in self.spec.map_types:
                kind = map_type_name(each.type)
                return f"map {each.name} has type {kind}, which this guest does not have"
        of_maps = declared.definition.type in (MapType.ARRAY_OF_MAPS, MapType.HASH_OF_MAPS)
        if of_maps != bool(declared.inner):
            name = declared.definition.name
            return f"map {name} must have __array(values, struct ...) if and only if it holds maps"
        return declared.flaw

    def _sibling(self, function: Function, kind: ProgramType) -> Program | None:
        """One that this guest could never run is left out, unless a map starts with it."""
        try:
            program = self._program(function, kind)
        except Denied as denied:
            slots = (symbol for each in self.kept for symbol in each.slots.values())
            if function.place not in map(_place, slots):
                return None
            raise Denied(denied.reason + _why_linked(function.name), *denied.args[1:]) from None
        return _Sibling(**{each.name: getattr(program, each.name) for each in fields(program)})

    def _program(self, entry: Function, kind: ProgramType) -> Program:
        starts, order, size = {entry.place: 0}, [entry], len(entry.code)
        code: list[isa.Instruction] = []
        lines: dict[int, Line] = {}
        helpers: dict[int, Helper] = {}
        refused: dict[int, Denied] = {}
        for function in order:
            start = len(code)
            code += function.code
            lines |= _lines(function, start)
            for index, insn in enumerate(function.code):
                pc = start + index
                callee = function.callee(index) if insn.is_local_call else None
                if callee and callee not in starts:
                    order.append(self.functions[callee])
                    starts[callee], size = size, size + len(order[-1].code)
                try:
                    self._relocate(function, index, code, pc, starts[callee] if callee else None)
                    if code[pc].is_helper_call:
                        helpers[code[pc].imm] = self._helper(code[pc].imm, kind, function is entry)
                except Denied as denied:
                    where = line_at(lines, pc)
                    refused[pc] = Denied(denied.reason, pc, isa.text(code, pc, [], {}), *where)
                    if not code[pc].is_helper_call:
                        raise refused[pc] from None
                    code[pc] = isa.Instruction(isa.ALU64 | isa.MOV)
            if size > _native.MAX_INSTRUCTIONS:
                limit = _native.MAX_INSTRUCTIONS
                raise Denied(f"{entry.name} is longer than the limit of {limit} instructions")
        maps = tuple(each.definition for each in self.kept)
        program = Program(
            entry.name, kind, isa.encode(code), maps, helpers, lines, entry.section.name
        )
        program = fold_constants(_check(program))
        # A helper that the guest lacks does no harm where the settings rule out its call.
        if refused and (live := refused.keys() & flow.reachable(program.instructions)):
            raise refused[min(live)]
        return _zero_padding(restore_remainders(program))

    def _relocate(
        self,
        function: Function,
        index: int,
        code: list[isa.Instruction],
        pc: int,
        callee: int | None,
    ) -> None:
        insn = code[pc]
        place = (function.place[1] + index) * isa.SIZE
        relocation = function.section.relocations.get(place)
        if place in function.section.kernel_types:
            name = function.section.kernel_types[place]
            raise Denied(f"this CO-RE relocation asks about Linux's {name}, which no guest has")
        if callee is not None:
            code[pc] = insn._replace(imm=callee - pc - 1)
        elif not relocation:
            if insn.opcode == isa.LDDW and insn.src:
                raise Denied("this load refers to a map by number, which only a linker may do")
        elif relocation.kind == _CALL_RELOCATION and insn.is_local_call:
            name = relocation.symbol.name
            number = next((helper.id for helper in self.spec.helpers if helper.name == name), None)
            if number is None:
                raise Denied(f"{name} is neither defined here nor a helper of this guest")
            code[pc] = insn._replace(src=0, imm=isa.signed(number, 32))
        elif relocation.kind == _LOAD_RELOCATION and insn.opcode == isa.LDDW:
            offset = relocation.symbol.offset + insn.imm
            number = self._map_at(relocation.symbol._replace(offset=offset))
            definition = self.kept[number].definition
            self.uses_program_array |= definition.type == MapType.PROG_ARRAY
            code[pc] = insn._replace(
                src=isa.MAP_VALUE if definition.is_data else isa.MAP, imm=number
            )
            code[pc + 1] = code[pc + 1]._replace(imm=offset if definition.is_data else 0)
        else:
            name = relocation.symbol.name
            raise Denied(f"relocation type {relocation.kind}, against {name}, is not supported")

    def _map_at(self, symbol: elf.Symbol) -> int:
        for each in self.declared:
            if each.section == symbol.section and (
                each.definition.is_data or each.offset == symbol.offset
            ):
                if flaw := self._flaw(each):
                    raise Denied(flaw)
                return next(number for number, kept in enumerate(self.kept) if kept is each)
        section = self.obj.sections.get(symbol.section)
        if section and section.is_code:
            raise Denied("taking the address of a function is not supported")
        raise Denied(f"{symbol.name or 'a symbol'} is not a map or a global of this object")

    def _helper(self, number: int, kind: ProgramType, in_entry: bool) -> Helper:
        helper = self.spec.helpers_for(kind).get(number)
        if not helper:
            other = next((each.name for each in self.spec.helpers if each.id == number), None)
            if other:
                raise Denied(f"programs of type {kind.name} cannot call {other}")
            raise Denied(f"this guest does not have {_linux_helper_name(number)}")
        if not helper.usable:
            raise Denied(f"{helper.name} has a prototype that this version cannot check")
        if helper.returns == Return.INTEGER_OR_NO_RETURN and not in_entry:
            raise Denied(f"only a program's entry function can call {helper.name}: inline this one")
        return helper

    def _maps(self, programs: list[Place]) -> tuple[MapDefinition, ...]:
        maps, shapes = [], []
        for each in self.kept:
            definition = each.definition
            if each.inner:
                # It only gives the shape, so it is made as small as its type allows.
                ring = each.inner.type == MapType.RINGBUF
                shapes.append(replace(each.inner, max_entries=4096 if ring else 1))
                definition = replace(definition, inner=len(self.kept) + len(shapes) - 1)
            for slot, symbol in each.slots.items():
                place = _place(symbol)
                if each.inner:
                    number = self._map_at(symbol)
                elif place in programs:
                    number = programs.index(place)
                elif self.uses_program_array:
                    raise Denied(f"slot {slot} of {definition.name} is not a program of this type")
                else:
                    continue
                entry = definition.key.encode(slot) + definition.value.encode(number + 1)
                definition = replace(definition, entries=definition.entries + entry)
            maps.append(definition)
        return (*maps, *shapes)


def _place(symbol: elf.Symbol) -> Place:
    return symbol.section, symbol.offset // isa.SIZE


def _lines(function: Function, start: int) -> dict[int, Line]:
    first, lines = function.place[1], function.section.lines
    offsets = ((index, (first + index) * isa.SIZE) for index in range(len(function.code)))
    return {start + index: lines[offset] for index, offset in offsets if offset in lines}


def _linux_helper_name(number: int) -> str:
    """Only for a message. Programs take their helpers' numbers from this very header."""
    header = LIBBPF.locate()
    text = Path(header).read_text() if header else ""
    match = re.search(rf"\(\* ?(?:const )?(bpf_\w+)\).*\(void \*\) {number};", text)
    return f"{match[1]} (helper {number})" if match else f"helper {number}"


def _check(program: Program) -> Program:
    flaw, pc, _ = _native.check_code(program.code)
    if flaw:
        raise program.denial(flaw, pc)
    return program


def _zero_padding(program: Program) -> Program:
    """Starts each function by zeroing the padding of its structs, which C leaves unwritten.
    It would otherwise hold whatever an earlier program left on the stack."""
    old = program.instructions
    prologues = {
        start: frame.padded_words(program, flow.analyse(old, start))
        for start in flow.function_starts(old)
    }
    added = [start for start, offsets in prologues.items() for _ in offsets]
    if not added:
        return program

    def moved(pc: int) -> int:
        """The start of a function stays before its prologue."""
        return pc + bisect_left(added, pc)

    code: list[isa.Instruction] = []
    for pc, insn in enumerate(old):
        code += (_ZERO_WORD._replace(offset=offset) for offset in prologues.get(pc, ()))
        distance = moved(insn.target(pc)) - len(code) - 1
        code.append(insn._replace(imm=distance) if insn.is_local_call else insn)
    lines = {moved(pc): line for pc, line in program.lines.items()}
    return _check(replace(program, code=isa.encode(code), lines=lines))
