"""Helpers whose C the native engine inlines, from bitcode of the runtime's own source.

There, a helper for maps is named `HELPER.TYPE`. It takes the map's place and shape, the key, the
value and the flags. Any other takes the helper's own arguments. All sizes are constants, for which
LLVM specialises the code.
"""

from __future__ import annotations

from collections.abc import Collection, Sequence

from unibpf import _native
from unibpf.toolchain import flow, frame, isa
from unibpf.toolchain.native.ir import Value
from unibpf.toolchain.native.memory import Memory
from unibpf.toolchain.program import MapDefinition, MapType, map_type_name
from unibpf.toolchain.spec import Argument, Helper

_LONGEST_KEY = 64
_READERS = "bpf_map_lookup_elem", "bpf_map_peek_elem"
_VALUES = Argument.VALUE, Argument.VALUE_TO_FILL, Argument.READABLE
_RECORD_SIZES = Argument.RECORD_SIZE, Argument.SIZE_OR_ZERO


def _has_small_amounts(helper: Helper, facts: Sequence[flow.Fact]) -> bool:
    """Whether what it adds to a packet or a ring is a constant, so that its loops vanish."""
    for kind, fact in zip(helper.arguments, facts[1:], strict=False):
        amount = fact.value if isinstance(fact, flow.Constant) else 2**31
        if kind == Argument.ANYTHING and "moves-packet" in helper.traits:
            amount = abs(isa.signed(amount, 32))
        elif kind not in _RECORD_SIZES:
            continue
        if not 0 <= amount <= _native.MAX_INLINED:
            return False
    return True


def _shape(definition: MapDefinition) -> tuple[int, ...]:
    return definition.type, definition.key.size, definition.value.size, definition.read_only


class Inliner:
    def __init__(self, function: Memory, available: Collection[str]) -> None:
        self.function, self.available, self.maps = function, available, function.program.maps
        self.declarations: set[str] = set()

    def make_buffers(self) -> None:
        """Pointers lead to these copies, and not to the box. So a fault comes before any change.
        A key has room behind it, for a trie's masked copy."""
        self.function.emit(f"%key = alloca [{2 * _LONGEST_KEY} x i8], align 8")
        for register in range(1, 6):
            self.function.emit(f"%buffer{register} = alloca [{_native.MAX_INLINED} x i8], align 8")

    def _call(self, name: str, arguments: Sequence[tuple[str, Value]]) -> str:
        arguments = [("ptr", "%box"), *arguments]
        self.declarations.add(f"declare i64 @{name}({', '.join(kind for kind, _ in arguments)})")
        values = ", ".join(f"{kind} {value}" for kind, value in arguments)
        return self.function.value(f"call i64 @{name}({values})")

    def name_of(self, helper: Helper, definition: MapDefinition | None) -> str | None:
        if not definition:
            return helper.name
        if definition.read_only and helper.name not in _READERS:
            return None
        return f"{helper.name}.{map_type_name(definition.type)}"

    def call(self, helper: Helper, facts: Sequence[flow.Fact]) -> str | None:
        """The result, or None if this call must go through its gate."""
        function = self.function
        definition = self._map(facts[1]) if Argument.MAP in helper.arguments[:1] else None
        name = self.name_of(helper, definition)
        if not name or name not in self.available or not _has_small_amounts(helper, facts):
            return None
        if definition and definition.key.size > _LONGEST_KEY:
            return None
        buffers = {
            register: frame.size_of(function.program, helper, register - 1, facts)
            for register, kind in enumerate(helper.arguments, 1)
            if kind in (*frame.READ, *frame.WRITTEN)
        }
        sizes = {
            n: size
            for n, size in buffers.items()
            if size is not None and size <= _native.MAX_INLINED
        }
        if sizes != buffers:
            return None

        arguments: list[tuple[str, Value]] = []
        for register, kind in enumerate(helper.arguments, 1):
            buffer = "%key" if kind == Argument.KEY else f"%buffer{register}"
            if kind == Argument.KEY:
                function.store(function.step(buffer, (sizes[register] - 1) // 8 * 8), 64, 0)
            if kind in frame.READ:
                function.exchange(buffer, register, facts[register], sizes[register], fill=True)
            arguments.append(
                ("ptr", buffer) if register in sizes else ("i64", function.get(register))
            )
        if not definition:
            result = self._call(name, arguments)
        else:
            given = dict(zip(helper.arguments, (value for _, value in arguments), strict=True))
            value = next((given[kind] for kind in _VALUES if kind in given), "null")
            flags = given.get(Argument.ANYTHING, 0)
            named = facts[1].map + 1 if isinstance(facts[1], flow.MapReference) else None
            size = next((given[kind] for kind in _RECORD_SIZES if kind in given), None)
            result = self._operate(name, named or function.get(1), definition, value, flags, size)
        for register, size in sizes.items():
            if helper.arguments[register - 1] in frame.WRITTEN:
                function.exchange(f"%buffer{register}", register, facts[register], size, fill=False)
        return result

    def _map(self, fact: flow.Fact) -> MapDefinition | None:
        """A map that was found in another may be any of its shape, so they must be all alike."""
        like = frame.map_of(self.function.program, fact)
        if not like or isinstance(fact, flow.MapReference):
            return like
        patterns = {each.inner for each in self.maps}
        found = {
            each.max_entries: each
            for index, each in enumerate(self.maps)
            if index not in patterns and _shape(each) == _shape(like)
        }
        return found.popitem()[1] if len(found) == 1 else None

    def _operate(
        self,
        name: str,
        reference: Value,
        definition: MapDefinition,
        value: Value = "null",
        flags: Value = 0,
        record_size: Value | None = None,
    ) -> str:
        if definition.type == MapType.LPM_TRIE:
            self.function.pay(8 * definition.key.size)  # it may try every length
        size = (
            definition.value.size if record_size is None else self.function.narrow(record_size, 32)
        )
        return self._call(
            name,
            [
                ("i32", self.function.from_table(reference, _native.TABLE_OFFSET, 32)),
                ("i64", self.function.from_table(reference, _native.TABLE_SEED, 64)),
                *(("i32", definition.key.size), ("i32", size)),
                ("i32", isa.signed(definition.max_entries, 32)),
                *(("ptr", "%key"), ("ptr", value), ("i64", flags)),
            ],
        )

    def tail_call_target(self) -> Value:
        """The index of the program, plus one; or 0."""
        function = self.function
        target: Value = 0
        function.store("%key", 64, function.get(3))
        for reference, definition in enumerate(self.maps, 1):
            if definition.type == MapType.PROG_ARRAY:
                found = self._operate("bpf_tail_call.prog_array", reference, definition)
                is_this = function.value(f"icmp eq i64 {function.get(2)}, {reference}")
                target = function.select(is_this, 64, found, target)
        return target
