"""The three engines agree on generated programs."""

import random
import re

import pytest

import unibpf
from tests.assembler import ARITHMETIC, JUMPS, SIZES, as_source, assemble
from tests.support import boot
from unibpf.guests.connection import ENGINES

EDGES = [0, 1, 2, 31, 32, 33, 63, 64, 0x7F, 0x80, 0xFFFF, 2**31 - 1, 2**31, 2**32 - 1, 2**32]
EDGES += [2**63 - 1, 2**63, 2**64 - 2**31, 2**64 - 1]
FREE = range(8)  # r8 counts rounds, and r9 points to the data
AREA = 64
WIDTHS = {"b": 1, "h": 2, "w": 4, "dw": 8}


class Generator:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.pick = self.chance.choice
        self.labels = 0

    def number(self, bits):
        return self.pick([self.pick(EDGES), self.chance.getrandbits(bits)]) % 2**bits

    def register(self):
        return f"%r{self.pick(FREE)}"

    def operand(self):
        return self.pick([self.register(), self.number(32)])

    def place(self, size, aligned=False):
        offset = self.chance.randrange(0, AREA - 7, WIDTHS[size] if aligned else 1)
        return self.pick([f"[%r9+{offset}]", f"[%r10-{AREA - offset}]"])

    def label(self):
        self.labels += 1
        return f"l{self.labels}"

    def arithmetic(self):
        name = self.pick(ARITHMETIC)
        source = "" if name == "neg" else self.operand()
        return [f"{name}{self.pick(['', '32'])} {self.register()}, {source}"]

    def conversion(self):
        swap = f"{self.pick(['be', 'le', 'bswap'])}{self.pick([16, 32, 64])} {self.register()}"
        widths = self.pick(["832", "1632", "864", "1664", "3264"])
        extend = f"movsx{widths} {self.register()}, {self.register()}"
        return [self.pick([swap, extend, f"lddw {self.register()}, {self.number(64)}"])]

    def access(self):
        size = self.pick(list(SIZES))
        place, signed = self.place(size), self.pick(["", "s"]) * (size != "dw")
        load = f"ldx{signed}{size} {self.register()}, {place}"
        stores = f"stx{size} {place}, {self.register()}", f"st{size} {place}, {self.number(32)}"
        return [self.pick([load, *stores])]

    def atomic(self):
        plain = ["add", "or", "and", "xor"]
        name = self.pick([*plain, *(f"fetch {each}" for each in plain), "xchg", "cmpxchg"])
        suffix, size = self.pick([("", "dw"), ("32", "w")])
        return [f"lock {name}{suffix} {self.place(size, aligned=True)}, {self.register()}"]

    def branch(self):
        label = self.label()
        name = self.pick(JUMPS) + self.pick(["", "32"])
        return [f"{name} {self.register()}, {self.operand()}, {label}", *self.block(3), f"{label}:"]

    def block(self, length):
        kinds = [self.arithmetic] * 6 + [self.conversion, self.access, self.access, self.atomic]
        return [row for _ in range(length) for row in self.pick([*kinds, self.branch])()]

    def loop(self):
        label = self.label()
        body = self.block(6)
        return ["mov %r8, 5", f"{label}:", *body, "sub %r8, 1", f"jne %r8, 0, {label}"]

    def fill(self, registers):
        return [f"ldxdw %r{number}, [%r9+{8 * number}]" for number in registers]

    def function(self, calls):
        rows = [f"stxdw [%r10-{at}], %r1" for at in range(8, AREA + 1, 8)]
        for target in calls:
            rows += [*self.block(8), *self.loop(), f"call {target}", *self.fill(range(1, 6))]
        rows += self.block(12)
        for at in range(8, AREA + 1, 8):
            rows += ["mul %r0, 31", f"add %r0, %r{at // 8 - 1}", f"ldxdw %r8, [%r10-{at}]"]
            rows += ["xor %r0, %r8"]
        return [*rows, "exit"]

    def program(self):
        """A callee gets the pointer to the data in r5."""
        entry = self.function(["local callee", "8", "local callee"])
        entry = [row.replace("call local", "mov %r5, %r9\ncall local") for row in entry]
        callee = ["mov %r9, %r5", *self.fill([0, 5, 6, 7]), *self.function(["8"])]
        return "\n".join(["ldxdw %r9, [%r1]", *self.fill(FREE), *entry, "callee:", *callee])

    def data(self):
        return b"".join(self.number(64).to_bytes(8, "little") for _ in range(AREA // 8))


@pytest.fixture(scope="module")
def guests():
    with unibpf.local(allow_unverified=True) as here, boot(allow_unverified=True) as vm:
        yield here, vm


@pytest.mark.parametrize("seed", range(100))
def test_the_engines_agree(guests, asm, seed):
    generator = Generator(seed)
    bundle = unibpf.sign(asm(as_source(assemble(generator.program()))), verify=False)
    inputs = [generator.data() for _ in range(8)]
    outcomes = {}
    for guest in guests:
        for engine in ENGINES:
            with guest.load(bundle, engine=engine) as ext:
                outcomes[guest.place, engine] = [(r.value, r.data) for r in map(ext.run, inputs)]
    expected = outcomes[guests[0].place, "interp"]
    assert len(set(expected)) > 1
    assert outcomes == dict.fromkeys(outcomes, expected)


@pytest.mark.parametrize("name", ["count_protocols", "track_flows", "balance"])
def test_native_code_has_lookups_inlined_and_pays_only_for_loops(here, name):
    listing = here.load("programs/benchmarks/stateful.c", name).machine_listing()
    assert set(re.findall(r"\b(?:call|bl) (.*)", listing)) <= {"<bpf_map_update_elem>"}


@pytest.mark.unibpf(allow_unverified=True, budget=1000)
def test_a_loop_with_two_ways_in_still_pays(guest, engine, asm):
    text = "r0 = 0; if r1 == 0 goto b; a:; r0 += 1; goto c; b:; goto a; c:; if r0 != 0 goto b; exit"
    with pytest.raises(unibpf.Fault, match="budget"):
        guest.load(asm(text), engine=engine, verify=False).run()
