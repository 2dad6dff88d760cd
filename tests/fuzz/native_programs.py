"""Random unverified programs that call helpers and stray about their box. `native` must do what
`interp` does, and its machine code must pass the checker.

Hash maps have secret seeds and a native frame may be in registers, so nothing strays into those.
"""

import random
import re
import time

import unibpf
from tests.assembler import SIZES, as_source, assemble
from tests.test_engines import Generator

MAPS = {"ARRAY": 4, "HASH": 8, "LRU_HASH": 5, "LPM_TRIE": 8, "PERCPU_HASH": 12}
MARK = 0x7E57_0000_7E57_0000  # plus N, in a 64-bit load, stands for map N
# Mapped: the packet's area, and the array. The others are not.
PLACES = [0x40000] * 20 + [0x100000] * 20 + [0, 0x7FFF0000, 0xFFFFFF00]


class Strayer(Generator):
    def stray(self):
        pointer, size = self.register(), self.pick(list(SIZES))
        place = f"[{pointer}+{self.chance.randrange(64)}]"
        # The upper half of the register stays as it is, and must not matter.
        rows = [
            f"lddw %r7, {0xFFFFFFFF_000000FF}",
            f"and {pointer}, %r7",
            f"mov32 %r7, {self.pick(PLACES)}",
        ]
        rows += [f"or {pointer}, %r7"]
        # What is loaded is stored, since native code need not fault on a load that nothing uses.
        load = [f"ldx{size} %r7, {place}", "lock xor [%r9+64], %r7"]
        return rows + self.pick([load, [f"stx{size} {place}, {self.register()}"]])

    def use_map(self):
        label, helper = self.label(), self.pick([1, 1, 2, 2, 3])
        rows = [f"lddw %r1, {MARK + self.chance.randrange(len(MAPS))}"]
        rows += [f"stdw [%r10-80], {self.pick([0, 1, 9])}", "stdw [%r10-72], 0"]
        rows += [
            "mov %r2, %r10",
            "add %r2, -80",
            "mov %r3, %r9",
            f"mov %r4, {self.pick([0, 0, 1, 2])}",
        ]
        rows += [f"call {helper}"]
        if helper == 1:
            rows += [
                f"jeq %r0, 0, {label}",
                "lock add [%r0+0], %r6",
                "ldxdw %r0, [%r0]",
                f"{label}:",
            ]
        return rows + self.fill(range(1, 6))

    def access(self):
        return self.pick([super().access, self.stray, self.use_map])()

    def source(self, in_bursts):
        """Large maps give it a scout."""
        section, large = ("bpffilter", 1 << 16) if in_bursts else ("executable", 8)
        code = as_source(assemble(self.program()))
        for number, name in enumerate(MAPS):
            load = as_source(assemble(f"lddw %r1, {MARK + number}"))
            code = code.replace(load, f"r1 = {name} ll")
        maps = "".join(
            f"struct {{ __uint(type, BPF_MAP_TYPE_{name}); "
            f"__uint(max_entries, {large if name in ('HASH', 'LPM_TRIE') else 8});"
            f'__uint(key_size, {size}); __uint(value_size, 8); }} {name} SEC(".maps");\n'
            for name, size in MAPS.items()
        )
        body = "".join(f'"{row}\\n"\n' for row in code.split(";"))
        entry = f'SEC("{section}") __attribute__((naked)) long entry(void) {{ asm({body}); }}'
        return f"#include <unibpf/bpf.h>\n{maps}{entry}\n"


def _outcome(ext, packets):
    try:
        ran = ext.run_many(packets)
    except unibpf.Fault as fault:
        return re.sub(r"it tried to .*", "it strayed", str(fault))
    return ran.values, ran.packets, ext.maps["ARRAY"].dump_bytes()


def compare(guest, seed, path):
    """Returns how many runs ended without a fault."""
    generator, in_bursts = Strayer(seed), seed % 2
    path.write_text(generator.source(in_bursts))
    bundle, finished = unibpf.sign(path, verify=False), 0
    with guest.load(bundle, engine="interp") as expected, guest.load(bundle) as native:
        for _ in range(4):
            packets = [generator.data() + bytes(8) for _ in range(12 if in_bursts else 1)]
            outcome = _outcome(expected, packets)
            assert _outcome(native, packets) == outcome, f"seed {seed}: see {path}"
            if isinstance(outcome, str):
                break  # what a run has stored before its fault may differ
            finished += 1
    return finished


def compare_for(seconds, folder):
    start, programs, finished = time.monotonic(), 0, 0
    with unibpf.local(allow_unverified=True) as guest:
        while time.monotonic() < start + seconds:
            finished += compare(guest, random.getrandbits(32), folder / "program.c")
            programs += 1
    return f"native: {programs} programs in {seconds} s, {finished} whole runs, no finding"
