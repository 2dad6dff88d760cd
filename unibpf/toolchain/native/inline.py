"""Helpers whose C the native engine inlines, from bitcode of the runtime's own source.

There, a helper for maps is named `HELPER.TYPE`. It takes the map's place and shape, a padded copy
of the key, the value's address and the flags. Any other takes the helper's own arguments. All sizes
are constants, for which LLVM specialises the code.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from unibpf import _native
from unibpf.toolchain import flow, isa
from unibpf.toolchain.native.ir import Value
from unibpf.toolchain.native.memory import Memory, pieces
from unibpf.toolchain.program import MapDefinition, MapType, map_type_name
from unibpf.toolchain.spec import Argument, Helper

_LONGEST_KEY = 64
_LOOKUP = "bpf_map_lookup_elem"
_READERS = _LOOKUP, "bpf_map_peek_elem"
_VALUES = Argument.VALUE, Argument.VALUE_TO_FILL
_POINTERS = Argument.READABLE, Argument.READABLE_OR_NULL, Argument.WRITABLE
_SIZES = Argument.SIZE, Argument.SIZE_OR_ZERO


class Inliner:
    def __init__(self, function: Memory, available: Collection[str]) -> None:
        self.function, self.available, self.maps = function, available, function.program.maps
        self.declarations: set[str] = set()

    def make_key(self) -> None:
        """With room behind it, for a trie's masked copy."""
        self.function.emit(f"%key = alloca [{2 * _LONGEST_KEY} x i8], align 8")

    def _call(self, name: str, arguments: Sequence[tuple[str, Value]]) -> str:
        types = ", ".join(kind for kind, _ in arguments)
        self.declarations.add(f"declare i64 @{name}(ptr, {types})")
        values = ", ".join(f"{kind} {value}" for kind, value in arguments)
        return self.function.value(f"call i64 @{name}(ptr %box, {values})")

    def call(self, helper: Helper, facts: Sequence[flow.Fact]) -> str | None:
        """The result, or None if this call must go through its gate."""
        if helper.name in self.available:
            return self._call_plainly(helper, facts)
        definition = self._shape(facts[1])
        if not definition or definition.key.size > _LONGEST_KEY:
            return None
        name = f"{helper.name}.{map_type_name(definition.type)}"
        if name not in self.available or (definition.read_only and helper.name not in _READERS):
            return None
        if helper.name != _LOOKUP and definition.value.size > _native.MAX_INLINED:
            return None

        function = self.function
        value: Value = "null"
        flags: Value = 0
        for register, kind in enumerate(helper.arguments, 1):
            if kind == Argument.KEY:
                self._copy_key(register, facts[register], definition.key.size)
            elif kind in _VALUES:
                value = function.address(register, facts[register])
            elif kind == Argument.ANYTHING:
                flags = function.get(register)
        if definition.type == MapType.LPM_TRIE:
            function.pay(8 * definition.key.size)  # it may try every length
        return self._operate(name, function.get(1), definition, value, flags)

    def _operate(
        self, name: str, reference: Value, definition: MapDefinition, value: Value, flags: Value
    ) -> str:
        shape = definition.key.size, definition.value.size, definition.max_entries
        return self._call(
            name,
            [
                ("i32", self.function.from_table(reference, _native.TABLE_OFFSET, 32)),
                ("i64", self.function.from_table(reference, _native.TABLE_SEED, 64)),
                *(("i32", isa.signed(number, 32)) for number in shape),
                *(("ptr", "%key"), ("ptr", value), ("i64", flags)),
            ],
        )

    def _shape(self, fact: flow.Fact) -> MapDefinition | None:
        """Of the map that a register refers to, or of all that it may refer to."""
        if isinstance(fact, flow.MapReference):
            return self.maps[fact.map]
        if isinstance(fact, flow.FoundIn) and (inner := self.maps[fact.map].inner) is not None:
            like = self.maps[inner]
            sizes = {
                each.max_entries
                for each in self.maps
                if (each.type, each.key.size, each.value.size)
                == (like.type, like.key.size, like.value.size)
            }
            return like if len(sizes) == 1 else None
        return None

    def _copy_key(self, register: int, fact: flow.Fact, size: int) -> None:
        function = self.function
        function.store(function.step("%key", max(size - 1, 0) // 8 * 8), 64, 0)
        for offset, bits in pieces(0, size):
            piece = function.load(function.address(register, fact, offset), bits)
            function.store(function.step("%key", offset), bits, piece)

    def _call_plainly(self, helper: Helper, facts: Sequence[flow.Fact]) -> str | None:
        arguments: list[tuple[str, Value]] = []
        for register, kind in enumerate(helper.arguments, 1):
            fact = facts[register]
            if kind in _POINTERS:
                arguments.append(("ptr", self.function.address(register, fact)))
            elif kind not in _SIZES:
                arguments.append(("i64", self.function.get(register)))
            elif isinstance(fact, flow.Constant) and 0 <= fact.value <= _native.MAX_INLINED:
                arguments.append(("i64", fact.value))
            else:
                return None
        return self._call(helper.name, [*arguments, *[("i64", 0)] * (5 - len(arguments))])

    def tail_call_target(self) -> Value:
        """The index of the program, plus one; or 0."""
        function = self.function
        target: Value = 0
        function.store("%key", 64, function.get(3))
        for reference, definition in enumerate(self.maps, 1):
            if definition.type == MapType.PROG_ARRAY:
                found = self._operate("bpf_tail_call.prog_array", reference, definition, "null", 0)
                is_this = function.value(f"icmp eq i64 {function.get(2)}, {reference}")
                target = function.select(is_this, 64, found, target)
        return target
