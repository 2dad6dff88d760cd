"""Guarantee 3 on mispredicted paths, over the machine code of the shipped guest image."""

import itertools
import random

import pytest

from tests.security.emulator import Machine
from tests.security.hostile import words
from tests.security.misprediction import CONDITIONAL, Mispredictor

pytestmark = pytest.mark.security

MAPS = """
    struct wide { __u32 words[5]; };
    #define LIST(name, kind) struct { __uint(type, BPF_MAP_TYPE_##kind); \\
        __uint(max_entries, 1); __type(value, struct wide); } name SEC(".maps")
    MAP(a, HASH, 1, struct wide, struct wide); MAP(b, ARRAY, 2, __u32, struct wide);
    MAP(c, LRU_PERCPU_HASH, 1, __u64, __u64); MAP(d, LPM_TRIE, 2, struct wide, __u64);
    LIST(e, QUEUE); LIST(f, STACK); MAP(g, PROG_ARRAY, 1, __u32, __u32);
    KEYLESS(h, RINGBUF, 4096); KEYLESS(i, PERF_EVENT_ARRAY, 1);
"""
HASH, ARRAY, LRU, TRIE, QUEUE, STACK, PROGRAMS, RING, PERF = range(1, 10)
# Calls the helper that the data names, and stores the result where a leak shows.
CALLER = """
    #define CALL(id) if (in[0] == id) in[0] = ((long (*)(long, long, long, long, long))id)(\\
        in[1], in[2], in[3], in[4], in[5]); else
    SEC("%s") int entry(__u32 *ctx) {
        volatile long *in = (void *)(long)ctx[0];
        %s;
        return 0;
    }
"""
DATA = 0x40100
# Where these follow the call's six words in the data.
KEY, OTHER_KEY, WILD_KEY, FORMAT, TEXT = (DATA + 48 + 64 * n for n in range(5))
FORMATS = b"%-5s%+05d%llx%pI4%pi6%c%%% 3i%zu%px%X\0"
TAIL = b"".join(
    each.ljust(64, b"\0") for each in (b"\x48\0\0\0key", b"\1", b"\xff" * 64, FORMATS, b"%s %u")
)
WILD = 0xFFFF_FFFF_FFFF_FFF7


def map_calls():
    for each, key in itertools.product((HASH, ARRAY, LRU, TRIE), (KEY, OTHER_KEY, WILD_KEY)):
        yield "map_update_elem", each, key, KEY, 0
        yield "map_lookup_elem", each, key
    for each in (HASH, ARRAY, LRU, TRIE):
        yield "map_update_elem", each, KEY, WILD_KEY, 2
        yield "map_delete_elem", each, KEY
    for each in (QUEUE, STACK):
        yield from [("map_push_elem", each, KEY, 2)] * 2
        yield from ((name, each, KEY) for name in ("map_peek_elem", "map_pop_elem"))
    yield from (("tail_call", 0, PROGRAMS, index) for index in (0, WILD))


OTHER_CALLS = [
    ("ringbuf_output", RING, KEY, 21, 0),
    ("ringbuf_output", RING, KEY, WILD, 0),
    ("ringbuf_reserve", RING, 8, 0),
    *(("ringbuf_query", RING, question) for question in (1, 5, 2**40)),
    ("perf_event_output", 0, PERF, 11 << 32, KEY, 21),
    ("perf_event_output", 0, PERF, WILD, KEY, WILD),
    ("trace_printk", TEXT, 64, FORMAT, 12),
    ("trace_vprintk", FORMAT, 64, DATA, 96),
    ("trace_vprintk", FORMAT, 64, WILD, WILD),
    ("puts", TEXT, 1),
    ("csum_diff", KEY, 7, OTHER_KEY, 40, 1),
    *((f"xdp_adjust_{end}", 0, by) for end in ("head", "tail", "meta") for by in (-20, 9, 2**31)),
    *((f"xdp_{verb}_bytes", 0, at, KEY, 19) for verb in ("load", "store") for at in (99, WILD)),
    *((f"map_{verb}", WILD, 2, 3) for verb in ("get", "put", "put", "get", "del")),
]


class Subject:
    """A program that calls every helper of its type, in a guest whose branches can be forced."""

    def __init__(self, machine, c, kind, engine, maps=MAPS):
        guest = machine.guest
        helpers = guest.spec.helpers_for(guest.spec.program_types[kind]).values()
        self.helpers = {each.name[4:]: each for each in helpers}
        calls = " ".join(f"CALL({each.id})" for each in self.helpers.values())
        self.ext = guest.load(c(maps + CALLER % (kind, calls)), engine=engine, verify=False)
        self.machine = machine

    def call(self, name, *arguments):
        number = self.helpers[name].id if name else 0
        self.ext.run(words(number, *arguments).ljust(48, b"\0") + TAIL)

    def corrupt_maps(self):
        """As an unverified program could. Each map begins on a page of its own."""
        box, chance = self.boxes[0].start + (2 << 20), random.Random(1)
        for offset in range(0x100000, 0x100000 + 0x14000, 4096):
            self.machine.uc.mem_write(box + offset, chance.randbytes(256))

    @property
    def boxes(self):
        return [place for place in self.machine.reserved if len(place) > 2**32]


@pytest.fixture
def machine():
    return Machine(lab=True)


def branches(machine, function):
    code = machine.instructions(function)
    return {at for at, _, mnemonic, _ in code if CONDITIONAL.fullmatch(mnemonic)}


def test_no_wrong_path_of_a_helper_leaves_the_box(machine, c):
    """On `jit`, which inlines none of them."""
    subject = Subject(machine, c, "xdp", "jit")
    cpu = Mispredictor(machine)
    calls = [*map_calls(), *OTHER_CALLS]
    calls += [(name,) for name in subject.helpers.keys() - {call[0] for call in calls}]
    for call in calls:
        subject.call(*call)
    for name, helper in subject.helpers.items():
        if "map_" in name or "ringbuf" in name:
            subject.call(name, 2**40 + helper.id, WILD_KEY)
    subject.corrupt_maps()
    for call in itertools.islice(map_calls(), 0, None, 3):
        subject.call(*call)
    assert not cpu.escapes

    forced = {branch for branch, _ in cpu.forced}
    entered = [place for _, place in machine.symbols if any(at in place for at in forced)]
    every = set().union(*(branches(machine, place) for place in entered))
    assert len(forced & every) > 0.97 * len(every) > 300


def test_a_map_helper_is_safe_in_an_extension_with_no_maps(machine, c):
    subject = Subject(machine, c, "bpffilter", "jit", maps="")
    cpu = Mispredictor(machine)
    for name in subject.helpers:
        if name.endswith("_elem"):
            subject.call(name, 1, WILD_KEY, WILD_KEY)
    subject.call("packet_add_space", 9, -9)
    subject.call("tail_call", 0, 1, 0)
    assert cpu.forced
    assert not cpu.escapes


def test_native_code_and_its_gates_are_confined_too(machine, c):
    subject = Subject(machine, c, "xdp", "native")
    cpu = Mispredictor(machine)
    for call in [*map_calls(), *OTHER_CALLS][::4]:
        subject.call(*call)
    assert any(branch not in machine.text for branch, _ in cpu.forced)
    assert not cpu.escapes


PRIVILEGED = """
    MAIN {
        volatile __u64 *in = (void *)ctx->data;
        char *to = ctx->data;
        if (in[0] == 1) bpf_probe_read_kernel(to, in[1], (void *)in[2]);
        if (in[0] == 2) bpf_probe_read_kernel_str(to, in[1], (void *)in[2]);
        if (in[0] == 3) bpf_probe_read(in[2], in[1]);
        if (in[0] == 4) bpf_notify(in[2]);
        return 0;
    }
"""


def stray_into_privileged_helpers(machine, c):
    ext = machine.guest.load(c(PRIVILEGED), verify=False)
    cpu = Mispredictor(machine)
    ext.run(words(0, 8, machine.text.start))
    return cpu.escapes


def test_no_wrong_path_reads_the_guests_memory(machine, c):
    assert not stray_into_privileged_helpers(machine, c)


def test_one_does_without_the_fence(machine, c):
    start = machine.place("read_value").start
    fence, nop = machine.cpu.fence, machine.cpu.nop
    at = start + machine.read(machine.place("read_value")).index(fence)
    machine.uc.mem_write(at, nop * (len(fence) // len(nop)))
    assert "unibpf_port_read: the guest's memory" in stray_into_privileged_helpers(machine, c)


def remove_clamps(machine, function):
    """Turns the conditional move of each ub_if_below into nothing."""
    code, nop = machine.instructions(machine.place(function)), machine.cpu.nop
    for before, (at, size, mnemonic, _), after in zip(code, code[1:], code[2:], strict=False):
        if (before[2], mnemonic) == ("cmp", "cmovae") or after[2] == "csdb":
            machine.uc.mem_write(at, nop * (size // len(nop)))
    machine.uc.ctl_flush_tb()


@pytest.mark.parametrize(
    ("function", "call"),
    [
        ("lookup_elem", ("map_lookup_elem", 2**40, KEY)),
        ("tail_call", ("tail_call", 0, PROGRAMS, 0)),
        ("ringbuf_query", ("ringbuf_query", RING, 2**36)),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_missing_clamp_is_noticed(machine, c, function, call):
    subject = Subject(machine, c, "xdp", "jit")
    cpu = Mispredictor(machine)
    subject.call(*call)
    assert not cpu.escapes
    remove_clamps(machine, function)
    subject.call(*call)
    assert [escape for escape in cpu.escapes if escape.startswith(f"{function}: ")]
