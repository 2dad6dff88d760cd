"""Runs a program, and then goes back to each of its branches and its helpers' to take it wrongly.

This models a CPU that mispredicts, and measures none. A wrong path ends at a fence, after WINDOW
instructions, or with the run. Outside the boxes it may touch the image's constants, what the run
has itself put on the stack, and the fixed records: the extension's own, and the runtime's first
pages, which hold its settings and the head of the queue of events.
"""

import contextlib
import random
import re
from collections import defaultdict
from typing import NamedTuple

import unicorn

from tests.security.emulator import DONE, PAGE, STACK, STACK_TOP

WINDOW = 512
CONDITIONAL = re.compile(r"j(?!mp)\w+|b\.\w+|[ct]bn?z")
INDIRECT = re.compile(r"call|jmp|blr|br")
STOPS = ("ub_run_out_of_budget", "ub_run_too_deep")
# The runtime's own printf shares call sites with a program's.
PRINTF = [("next", "next_c_argument"), ("string", "c_string")]


class Block(NamedTuple):
    length: int
    last: int
    ways: tuple  # of a conditional branch at its end
    indirect: bool


class Fork(NamedTuple):
    context: object
    writes: int
    branch: int
    target: int


class Mispredictor:
    def __init__(self, machine):
        self.machine, self.uc = machine, machine.uc
        self.forced = set()  # each branch and target that a wrong path has taken
        self._real, self._wrong, self._blocks = set(), {}, {}
        self._chance = random.Random(1)
        self._boxes = [place for place in machine.reserved if len(place) > 2**32]
        runtime, *blocks = (place for place in machine.reserved if place not in self._boxes)
        self._records = [runtime[: 4 * PAGE], machine.constants, range(PAGE), *blocks]
        self._records.append(machine.place("ub_types"))
        self._rivals = self._find_rivals()
        self._stops = {machine.place(name).start for name in STOPS}
        self._on_block = self._wait
        self._touched = None

        fence, text = machine.cpu.fence, machine.text
        for found in re.finditer(re.escape(fence), machine.read(text)):
            at = text.start + found.start()
            self.uc.hook_add(unicorn.UC_HOOK_CODE, self._at_fence, begin=at, end=at)
        self.uc.hook_add(unicorn.UC_HOOK_BLOCK, lambda _, at, size, __: self._on_block(at, size))
        self.uc.hook_add(unicorn.UC_HOOK_MEM_READ | unicorn.UC_HOOK_MEM_WRITE, self._access)
        self.uc.hook_add(unicorn.UC_HOOK_MEM_UNMAPPED, self._access)
        self.uc.ctl_flush_tb()
        machine.run = self._run

    @property
    def escapes(self):
        """What only wrong paths did, each with the function that did it."""
        return {how for cell, how in self._wrong.items() if cell not in self._real}

    def _find_rivals(self):
        """A call through a pointer may be mispredicted for any function that it ever calls."""
        machine, groups, rivals = self.machine, defaultdict(set), defaultdict(set)
        for name, place in machine.symbols:
            if re.fullmatch(r"ub_\w+_operations", name):
                for slot, at in enumerate(place[::8]):
                    groups[slot].add(machine.word(at))
            for pair in PRINTF:
                if name in pair:
                    groups[pair].add(place.start)
        for group in groups.values():
            for each in group - {0}:
                rivals[each] |= group - {0, each}
        return rivals

    def _block(self, start, size):
        if (start, size) not in self._blocks:
            code = self.machine.instructions(range(start, start + size))
            last, _, mnemonic, operands = code[-1]
            target = operands.rpartition(" ")[2].lstrip("#")
            ways = (int(target, 0), start + size) if CONDITIONAL.fullmatch(mnemonic) else ()
            indirect = bool(INDIRECT.fullmatch(mnemonic) and not re.fullmatch("#?0x.*", operands))
            self._blocks[start, size] = Block(len(code), last, ways, indirect)
        return self._blocks[start, size]

    def _others(self, block, target):
        if block.ways:
            return [way for way in block.ways if way != target]
        return sorted(self._rivals.get(target, ())) if block.indirect else []

    def _access(self, uc, kind, address, size, value, _):
        if self._touched is None:
            return
        write = kind == unicorn.UC_MEM_WRITE
        if write:
            with contextlib.suppress(unicorn.UcError):
                self._writes.append((address, uc.mem_read(address, size)))
        if STACK <= address < STACK_TOP:
            cells = range(address, address + size)
            if write and address < self._frame:
                self._written.update(
                    (at, len(self._writes)) for at in cells if at not in self._written
                )
            elif write or any(at not in self._written for at in cells):
                self._touch(("stack", self._last.last, address), "what is not its own on the stack")
        elif any(address in box for box in self._boxes):
            if write and STACK <= value < self.machine.reserved[-1].stop:
                self._touch(("leak", self._last.last), "an address of the guest, into the box")
        elif not any(address in place for place in self._records):
            self._touch(("access", self._last.last), "memory outside the box")

    def _touch(self, cell, what):
        if self._touched is self._real:
            assert cell[0] == "stack", what  # such as a word that only aligns it
            self._real.add(cell)
        elif cell not in self._wrong:
            self._wrong[cell] = f"{self.machine.name_at(self._last.last)}: {what}"

    def _wait(self, start, size):
        """A run begins with the first instruction that is not the image's."""
        if start not in self.machine.text and start != DONE:
            self._frame = self.uc.reg_read(self.machine.cpu.sp)
            self._end = self.machine.return_address()
            self._writes, self._written, self._forks = [], {}, {}
            if not self.machine.cpu.link:  # the return address
                self._written = dict.fromkeys(range(self._frame, self._frame + 8), 0)
            self._touched, self._on_block = self._real, self._follow
            self._last = self._block(start, size)

    def _follow(self, start, size):
        assert start not in self._stops
        if start == self._end:
            self._resume = start
            self.uc.emu_stop()
            return
        branch = self._last.last
        for target in self._others(self._last, start):
            # The program's own branches are the same for every helper.
            fresh = branch in self.machine.text or (branch, target) not in self.forced
            if fresh and (branch, target) not in self._forks:
                fork = Fork(self.uc.context_save(), len(self._writes), branch, target)
                self._forks[branch, target] = fork
        self._last = self._block(start, size)

    def _stray(self, start, size):
        others, branch = self._others(self._last, start), self._last.last
        target = self._steer(branch, start, others) if others else start
        if others:
            self.forced.add((branch, target))
        if target != start:
            self._resume, self._last = target, self._last._replace(ways=(), indirect=False)
            self.uc.emu_stop()
        elif start < STACK and start not in self.machine.text:
            self._touch(("jump", start), "a jump out of the code")
            self.uc.emu_stop()
        elif self._left <= 0 or start == self._end or start in self._stops:
            self.uc.emu_stop()
        else:
            self._last = self._block(start, size)
            self._left -= self._last.length

    def _at_fence(self, uc, *_):
        if self._touched is self._wrong:
            uc.emu_stop()

    def _undo(self, kept):
        while len(self._writes) > kept:
            address, old = self._writes.pop()
            self.uc.mem_write(address, bytes(old))
        self._written = {at: when for at, when in self._written.items() if when <= kept}

    def _take(self, fork, steer):
        self._undo(fork.writes)
        self.uc.context_restore(fork.context)
        self.forced.add((fork.branch, fork.target))
        self._steer, self._left, self._resume = steer, WINDOW, fork.target
        self._last, reads = Block(0, fork.branch, (), False), self.machine.guest_reads
        while self._resume is not None:
            start, self._resume = self._resume, None
            with contextlib.suppress(unicorn.UcError):  # _access has seen what was not mapped
                self.uc.emu_start(start, DONE)
        if self.machine.guest_reads != reads:
            self._wrong["read", fork.branch] = "unibpf_port_read: the guest's memory"

    def _wander(self, branch, target, others):
        untried = [other for other in others if (branch, other) not in self.forced]
        return self._chance.choice(
            untried or (others if self._chance.random() < 0.25 else [target])
        )

    def _run(self, start):
        self._resume = None
        self.uc.emu_start(start, DONE)
        if self._resume is None:
            return
        end, context = self._resume, self.uc.context_save()
        after = [(at, bytes(self.uc.mem_read(at, len(old)))) for at, old in self._writes]
        self._touched, self._on_block = self._wrong, self._stray
        for fork in reversed(self._forks.values()):
            # The same branch each time, so that a loop runs on; and then any branch at all.
            self._take(fork, lambda at, real, _, f=fork: f.target if at == f.branch else real)
            self._take(fork, self._wander)
        self._undo(0)
        for at, new in after:
            self.uc.mem_write(at, new)
        self.uc.context_restore(context)
        self._touched, self._on_block = None, self._wait
        self._run(end)
