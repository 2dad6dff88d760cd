"""What the native engine does by itself, where the others call the runtime."""

import itertools
import random
import struct

import pytest

import unibpf
from tests.support import Gullible
from unibpf.toolchain import native
from unibpf.toolchain.architectures import ARCHITECTURES

BOTH = sorted(ARCHITECTURES)
OPERATIONS = """
    typedef struct {{ char bytes[{key}]; }} key_t;
    typedef struct {{ char bytes[{value}]; }} value_t;
    MAP(plain, HASH, 3, key_t, value_t);
    MAP(in_place, PERCPU_HASH, 3, key_t, value_t);
    MAP(array, ARRAY, 3, __u32, value_t);
    struct {{ __uint(type, BPF_MAP_TYPE_QUEUE); __uint(max_entries, 3); __type(value, value_t); }}
        queue SEC(".maps");
    #define KEYED(map, key) \\
        (what == 0 ? bpf_map_update_elem(&map, key, &value, flags) : \\
         what == 1 ? bpf_map_delete_elem(&map, key) : \\
         (found = bpf_map_lookup_elem(&map, key)) ? (value = *found, 0) : 1)
    SEC("xdp") int entry(struct xdp_md *ctx) {{
        __u8 order[3]; key_t key; value_t value, *found;
        if (bpf_xdp_load_bytes(ctx, 0, order, 3) || bpf_xdp_load_bytes(ctx, 3, &key, sizeof(key)) ||
            bpf_xdp_load_bytes(ctx, 3, &value, sizeof(value)))
            return 99;
        __u32 what = order[1], flags = order[2], index = key.bytes[0];
        long result = order[0] == 0 ? KEYED(plain, &key) : order[0] == 1 ? KEYED(in_place, &key) :
                      order[0] == 2 ? KEYED(array, &index) :
                      what ? bpf_map_pop_elem(&queue, &value) :
                             bpf_map_push_elem(&queue, &value, flags);
        bpf_xdp_store_bytes(ctx, 3, &value, sizeof(value));
        return result ?: bpf_csum_diff(0, 0, (void *)&value, sizeof(value), 7);
    }}
"""


@pytest.mark.parametrize(("key", "value"), [(1, 1), (3, 7), (13, 12), (31, 45), (64, 8), (65, 100)])
def test_inlined_helpers_agree_with_the_runtimes_at_any_size(here, c, key, value):
    path, chance = c(OPERATIONS.format(key=key, value=value)), random.Random(0)
    bundle = unibpf.sign(path, architectures=BOTH, verifier=Gullible())
    packets = [
        bytes([chance.randrange(4), chance.randrange(3), chance.randrange(4)])
        + bytes([chance.randrange(5)]) * key
        + chance.randbytes(chance.choice([0, value, value, value]))
        for _ in range(600)
    ]
    ours, theirs = (here.load(bundle, engine=each).run_many(packets) for each in ("native", "jit"))
    assert (ours.values, ours.packets) == (theirs.values, theirs.packets)
    assert len(set(ours.values)) > 8


RESIZES = """
    #define BOTH(n) case n: meta = bpf_xdp_adjust_meta(ctx, -8 * (order & 1)); \\
        if ((long)ctx->data_meta + 8 <= ctx->data) *(__u64 *)(long)ctx->data_meta = 0x123456789a; \\
        result = order & 2 ? bpf_xdp_adjust_head(ctx, n) : bpf_xdp_adjust_tail(ctx, n); \\
        asm volatile("/* " #n " */"); break;
    SEC("xdp") int entry(struct xdp_md *ctx) {
        __s16 *in = (void *)(long)ctx->data;
        if (in + 2 > (__s16 *)(long)ctx->data_end) return 0;
        long order = in[1], result = 0, meta = 0;
        switch (in[0]) { %s }
        __u64 *kept = (void *)(long)ctx->data_meta;
        return result + meta + (kept + 1 <= (__u64 *)(long)ctx->data ? *kept : 0);
    }
"""


def test_inlined_resizing_agrees_with_the_runtimes(here, c):
    amounts = [-256, -216, -209, -20, -4, -1, 0, 3, 4, 30, 256]
    path = c(RESIZES % " ".join(f"BOTH({amount})" for amount in amounts))
    bundle = unibpf.sign(path, architectures=BOTH, verifier=Gullible())
    packets = [
        struct.pack("<hh", amount, order) + bytes(range(size))
        for amount, order, size in itertools.product(amounts, range(4), (10, 40))
    ]
    inlined, called = (here.load(bundle, engine=each) for each in ("native", "jit"))
    assert "adjust_head" not in inlined.machine_listing()
    ours, theirs = inlined.run_many(packets), called.run_many(packets)
    assert (ours.values, ours.packets) == (theirs.values, theirs.packets)
    assert len(set(map(len, ours.packets))) > 15


def shuffled_copies(chance):
    """Loads of neighbouring bytes and their stores, in any order, and maybe overlapping."""
    rows = ["r9 = *(u64 *)(r1 + 0)", "r8 = *(u8 *)(r9 + 0)", "r8 &= 7", "r8 += r9"]
    for label in range(4):
        bits, source, target = chance.choice([8, 8, 16]), *chance.choices(range(12), k=2)
        bases = chance.choices(["r8", "r9"], k=2)
        loads, stores = (
            [form.format(n=n, at=start + n * bits // 8) for n in chance.sample(range(8), 8)]
            for start, form in (
                (source, f"r{{n}} = *(u{bits} *)({bases[0]} + {{at}})"),
                (target, f"*(u{bits} *)({bases[1]} + {{at}}) = r{{n}}"),
            )
        )
        part = [*loads, f"if r1 == 77 goto out; *(u8 *)(r9 + {40 + label}) = r0", *stores]
        for _ in range(chance.randrange(3)):
            stray = chance.choice(["*(u8 *)({} + {}) = r3", "r4 = *(u8 *)({} + {})"])
            place = chance.choice(["r8", "r9"]), chance.randrange(20)
            part.insert(chance.randrange(8, len(part)), stray.format(*place))
        rows += part
    return ";".join([*rows, "out: r0 = 0", "exit"])


def test_widened_copies_move_the_same_bytes(here, asm, monkeypatch):
    chance, texts, widen = random.Random(1), [], native.widen_copies
    monkeypatch.setenv("UNIBPF_NO_CACHE", "1")
    monkeypatch.setattr(native, "widen_copies", lambda text: texts.append(widen(text)) or texts[-1])
    for _ in range(25):
        bundle = unibpf.sign(asm(shuffled_copies(chance)), verifier=Gullible())
        packets = [bytes([shift]) + chance.randbytes(60) for shift in range(8)]
        with here.load(bundle) as ours, here.load(bundle, engine="interp") as theirs:
            assert ours.run_many(packets).packets == theirs.run_many(packets).packets
    assert sum("%wide" in text for text in texts) > 20


@pytest.mark.parametrize(
    "name", ["bridge", "dispatch", "track_connections", "zones", "sample_headers", "tag_by_country"]
)
def test_common_helpers_and_tail_calls_need_no_gate(here, name):
    listing = here.load(f"programs/benchmarks/tuned/{name}.c", name).machine_listing()
    assert "ret" in listing
    assert "<bpf_" not in listing


NESTED = """
    volatile __u64 sum;
    MAIN {{
        for (int a = 0; a < {0}; a++)
            for (int b = 0; b < {0}; b++)
                for (int c = 0; c < {0}; c++)
                    sum += c;
        return sum;
    }}
"""


@pytest.mark.unibpf(allow_unverified=True, budget=100_000)
def test_short_loops_are_unchecked_but_still_pay(guest, c):
    assert guest.load(c(NESTED.format(10)), verify=False).run().value == 4500
    long = guest.load(c(NESTED.format(1000)), verify=False)
    with pytest.raises(unibpf.Fault, match="budget"):
        long.run()
    assert 0 < long.globals["sum"] < 100_000 * 1000


@pytest.mark.unibpf(allow_unverified=True, budget=100_000)
@pytest.mark.parametrize(
    "text",
    [
        "r0 = 0; a:; r0 += 1; if r0 != 1000000 goto a; exit",
        "r0 = 0; a:; r0 += 2; if r0 != 7 goto a; exit",
        "r0 = 0; if r1 == 0 goto b; a:; r0 += 1; b:; r0 += 1; goto a",
        "r0 = 0; a:; r2 = 0; b:; r2 += 1; if r2 < 3 goto b; goto a",
        "r6 = 0; a:; call f; r6 += 1; if r6 < 3000 goto a; exit;"
        "f:; r0 = 0; b:; r0 += 1; if r0 < 3000 goto b; exit",
        "r6 = 3; r8 = 0; goto outer; latch:; r7 += 1; if r7 < 1 goto inner; outer:; .rept 200;"
        "r6 *= r6; r6 += 1; .endr; r8 += 1; if r8 == 2000 goto end; r7 = 0; inner:; r6 ^= r7;"
        "goto latch; end:; r0 = r6; exit",
    ],
    ids=["long", "endless", "two entries", "around a short one", "in a call", "closed by another"],
)
def test_no_other_loop_escapes_the_budget(here, asm, text):
    with pytest.raises(unibpf.Fault, match="budget"):
        here.load(asm(text), verify=False).run()


CORRUPT_REFERENCE = """
    struct shape { __uint(type, BPF_MAP_TYPE_ARRAY); __uint(max_entries, 1); __type(key, __u32);
                   __type(value, __u64); } inner SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS); __uint(max_entries, 1); __type(key, __u32);
             __array(values, struct shape); } outer SEC(".maps");
    MAIN {
        __u32 zero = 0;
        // The map of maps follows the other, after an unmapped page.
        volatile __u32 *slot = bpf_map_lookup_elem(&inner, &zero) + 0x2000;
        *slot = 50;  // an entry of the table that no map has
        __u64 found = (__u64)bpf_map_lookup_elem(bpf_map_lookup_elem(&outer, &zero), &zero), x = 3;
        asm volatile("" : "+r"(found));
        __u64 rounds = (found - 1) >> 26;  // at most 63, unless nothing is found
        asm volatile("" : "+r"(rounds));
        #pragma nounroll
        for (__u64 i = 0; i < rounds; i++)
            x = x * x + i;
        return x;
    }
"""


@pytest.mark.unibpf(allow_unverified=True, budget=100_000)
def test_no_bound_rests_on_a_map_being_intact(here, c):
    with pytest.raises(unibpf.Fault, match="budget"):
        here.load(c(CORRUPT_REFERENCE), verify=False).run()


def test_many_long_loops_take_few_passes(here, asm, monkeypatch):
    passes, optimised = [], native._optimised
    monkeypatch.setattr(native, "_optimised", lambda *given: passes.append(1) or optimised(*given))
    loop = "r1 = 0; {0}:; r0 *= r0; r0 += r1; r1 += 1; if r1 != 20000 goto {0};"
    text = "r0 = 1;" + "".join(loop.format(f"loop{n}") for n in range(12)) + "exit"
    values = {here.load(asm(text), engine=each).run().value for each in ("native", "jit")}
    assert (len(values), len(passes)) == (1, 4)


def test_a_mask_that_the_code_generator_drops_is_put_back(here, asm, monkeypatch):
    """It knows that this sum has 32 bits, which the checker cannot tell."""
    asked, confine = [], native.confine
    monkeypatch.setenv("UNIBPF_NO_CACHE", "1")
    monkeypatch.setattr(native, "confine", lambda *given: asked.append(given[1]) or confine(*given))
    text = "r2 = *(u64 *)(r1 + 0); r2 >>= 40; r2 |= 0x30000; r0 = *(u8 *)(r2 + 8); exit"
    here.load(asm(text), verifier=Gullible()).run()
    assert asked == [False, True]
