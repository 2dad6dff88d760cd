"""Checks machine code before it is signed, so that isolation does not rest on the compiler.

It follows every path, and takes each conditional branch both ways without learning anything from
it. What it shows thus also holds on a mispredicted path:

- Each access is to the box's base plus a zero-extended offset, or to a fixed slot of the frame.
- The base is never taken from the box, and no address of the guest reaches the box, a branch, a
  helper or the result.
- Each jump and call lands on an instruction of this code or on a gate, each return goes back to its
  caller with that caller's registers, and the stack is bounded.
- No other instruction than plain integer ones appears.
"""

from __future__ import annotations

import heapq
from importlib import import_module

from unibpf import _native
from unibpf.errors import Error
from unibpf.toolchain.architectures import Architecture, MachineCode
from unibpf.toolchain.checker.state import ARGUMENT_BYTES, Control, Convention, State, Step, Unsafe
from unibpf.toolchain.checker.values import (
    ANY,
    BOX,
    FRAME,
    KEPT,
    SECRET,
    Value,
    number,
    pointer,
    widened,
)

_GATE_ARGUMENTS = 6


def check(machine_code: MachineCode, architecture: Architecture, helpers: int) -> None:
    """`helpers` is how many of them have a gate."""
    checker = _Checker(architecture, helpers)
    try:
        checker.check(machine_code)
    except Unsafe as reason:
        text = checker.texts.get(checker.at)
        place = f"{checker.at:#x}" + (f" ({' '.join(text).strip()})" if text else "")
        raise Error(
            f"the machine code is not signed, since at {place} {reason}. That is a fault of the "
            "compiler, not of the program; the engines jit and interp can still run it"
        ) from None


def _passed(value: Value) -> Value:
    """As another function sees it."""
    return value if value == pointer(BOX) else widened(value)


class _Checker:
    def __init__(self, architecture: Architecture, helpers: int) -> None:
        self.architecture = architecture
        self.isa = import_module(f"{__name__}.{architecture.name}")
        self.convention: Convention = self.isa.CONVENTION
        self.pushed = 8 if self.convention.link is None else 0
        gates = range(_native.GATE_FIRST_HELPER + helpers)
        self.gates = {-(gate + 1) * _native.GATE_SIZE % 2**64: gate for gate in gates}
        self.at = 0
        self.texts: dict[int, tuple[str, str]] = {}
        self.steps: dict[int, tuple[Step, int]] = {}  # each with the address of the next
        self.labels: set[int] = set()
        self.running: list[int] = []
        self.summaries: dict[object, tuple[list[Value] | None, int]] = {}

    def check(self, machine_code: MachineCode) -> None:
        code, entry = machine_code.code, machine_code.entry
        for at, size, mnemonic, operands in self.architecture.decoder().disasm_lite(code, 0):
            self.texts[at] = mnemonic, operands
            step = self.isa.understand(code[at : at + size], mnemonic, operands)
            self.at = at + size
            self.steps[at] = step, self.at
            if step.control in (Control.JUMP, Control.BRANCH):
                self.labels.add(step.target)
        if self.at != len(code):
            raise Unsafe("there is no instruction")

        table = number(64, -(2**32))  # a 32-bit argument
        results, depth = self._function(entry, (pointer(BOX), ANY, table, ANY), ())
        self.at = entry
        if any(value.secret for value in results or ()):
            raise Unsafe("it returns what may be an address of the guest")
        if depth > _native.NATIVE_STACK:
            raise Unsafe(f"it needs {depth} bytes of stack")

    def _function(
        self, start: int, arguments: tuple[Value, ...], stacked: tuple[Value, ...]
    ) -> tuple[list[Value] | None, int]:
        """Returns its results, or None if it never returns; and the stack that it needs."""
        key = start, arguments, stacked
        if start in self.running or len(self.running) > _native.MAX_FRAMES:
            raise Unsafe("calls may go on without end")
        if key not in self.summaries:
            convention = self.convention
            registers = [SECRET] * convention.registers
            for register, value in zip(convention.arguments, arguments, strict=False):
                registers[register] = value
            for register in convention.kept:
                registers[register] = pointer(KEPT, register)
            registers[convention.stack] = pointer(FRAME)
            words = {self.pushed + 8 * index: value for index, value in enumerate(stacked)}
            self.running.append(start)
            self.summaries[key] = self._walk(start, State(registers, words, convention.stack))
            self.running.pop()
        return self.summaries[key]

    def _walk(self, start: int, first: State) -> tuple[list[Value] | None, int]:
        states: dict[int, State] = {}
        pending: list[int] = []
        returned: State | None = None
        depth = 0

        def reach(address: int, state: State) -> None:
            if address not in self.steps:
                raise Unsafe("it leads to no instruction of the program")
            known = states.get(address)
            if (joined := known.joined(state) if known else state.copy()) != known:
                states[address] = joined
                if address not in pending:
                    heapq.heappush(pending, address)

        reach(start, first)
        while pending:
            self.at = heapq.heappop(pending)
            state = states[self.at].copy()
            while True:
                (effect, operands, control, target), following = self.steps[self.at]
                effect(state, *operands)
                if control is not Control.NEXT:
                    if control is Control.CALL:
                        returns, needed = self._call(target, state)
                        depth = max(depth, state.depth + self.pushed + needed)
                        if not returns:
                            break
                    elif control is Control.RETURN:
                        self._return(state)
                        returned = returned.joined(state) if returned else state
                        break
                    else:
                        reach(target, state)
                        if control is Control.JUMP:
                            break
                if following in self.labels or following not in self.steps:
                    reach(following, state)
                    break
                self.at = following
            depth = max(depth, state.deepest)
        results = returned and [returned.registers[each] for each in self.convention.results]
        return results or None, depth

    def _call(self, target: int, state: State) -> tuple[bool, int]:
        """Returns whether the call does, and the stack that it needs."""
        convention, registers = self.convention, state.registers
        arguments = [registers[each] for each in convention.arguments]
        if (state.depth + self.pushed) % 16:
            raise Unsafe("the stack pointer is not aligned")
        results: list[Value] | None = [ANY] * len(convention.results)
        needed = 0
        if target not in self.gates:
            here, places = self.at, range(-state.depth, ARGUMENT_BYTES - state.depth, 8)
            stacked = tuple(_passed(state.words.get(at, SECRET)) for at in places)
            results, needed = self._function(target, tuple(map(_passed, arguments)), stacked)
            self.at = here
        elif self.gates[target] < _native.GATE_FIRST_HELPER:
            results = None
        else:
            for value in arguments[:_GATE_ARGUMENTS]:
                state.reveal(value, "it hands a helper")

        kept = {convention.stack, *convention.kept} - {convention.link}
        state.registers = [value if n in kept else SECRET for n, value in enumerate(registers)]
        for register, value in zip(convention.results, results or (), strict=False):
            state.registers[register] = _passed(value)
        state.flags = -1
        return results is not None, needed

    def _return(self, state: State) -> None:
        kept = self.convention.kept
        if state.depth or any(state.registers[each] != pointer(KEPT, each) for each in kept):
            raise Unsafe("it returns without its caller's stack and registers")
