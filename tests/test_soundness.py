"""Each unsafe program that PREVAIL or our second pass might accept is denied, or does no harm."""

from pathlib import Path

import pytest

import unibpf
from unibpf.guests.connection import ENGINES
from unibpf.toolchain.spec import Spec

pytestmark = pytest.mark.security

PROGRAMS = Path(__file__).parent / "programs" / "verifier"
DATA = bytes(range(128))
RECORD = "__u64 *record = bpf_ringbuf_reserve(&ring, 16, 0); if (!record) return 1;"
STRAY_READ = "r0 = *(u64 *)(r10 + 4096); exit"


@pytest.fixture(scope="module")
def local():
    with unibpf.local() as guest:
        yield guest


@pytest.fixture
def assembly(asm):
    return lambda body: asm(body, "xdp")


def denial(path, **options):
    with pytest.raises(unibpf.Denied) as caught:
        unibpf.verify(path, **options)
    return caught.value


def edited(spec, old, new):
    assert old in str(spec)
    return Spec(str(spec).replace(old, new))


IN_C = {
    "write to a constant": (
        "*(volatile __u64 *)&setting = 1; return 0;",
        "writes to read-only data",
    ),
    "helper writes to a constant": (
        "return bpf_xdp_load_bytes(ctx, 0, (void *)&setting, 8);",
        "writes to read-only data",
    ),
    "pop into a constant": (
        "return bpf_map_pop_elem(&queue, (void *)&setting);",
        "writes to read-only data",
    ),
    "write to a read-only value": (
        "__u64 *value = bpf_map_lookup_elem(&frozen, &one); if (value) *value = 1; return 0;",
        "writes to read-only data",
    ),
    "update a read-only map": (
        "return bpf_map_update_elem(&frozen, &one, &(__u64){0}, 0);",
        "read-only to programs",
    ),
    "delete from a read-only map": (
        "return bpf_map_delete_elem(&frozen, &one);",
        "read-only to programs",
    ),
    "pop from a read-only map": (
        "return bpf_map_pop_elem(&frozen_queue, &(__u64){0});",
        "read-only to programs",
    ),
    "null check after arithmetic": (
        "__u64 *value = bpf_map_lookup_elem(&empty, &one); value++; HIDE(value);"
        "return value ? *value : 0;",
        "arithmetic on a pointer that may be null",
    ),
    "null check of a record after arithmetic": (
        "__u64 *record = bpf_ringbuf_reserve(&ring, 16, 0); record++; HIDE(record);"
        "return record ? *record : 0;",
        "arithmetic on a pointer that may be null",
    ),
    "null as optional memory with a size": (
        "return bpf_csum_diff(0, 0, bpf_map_lookup_elem(&empty, &one), 8, 0);",
        "pointer that may be null",
    ),
    "unchecked inner map": (
        "return !bpf_map_lookup_elem(bpf_map_lookup_elem(&outer, &one), &one);",
        "pointer that may be null",
    ),
    "two inner maps taken for one": (
        "void *a = bpf_map_lookup_elem(&outer, &zero), *b = bpf_map_lookup_elem(&outer, &one);"
        "return a != b ? *(volatile int *)8 : 0;",
        "compares one map with another",
    ),
    "one of two maps has the wrong type": (
        "void *map = zero ? (void *)&queue : &ring; HIDE(map); return bpf_ringbuf_query(map, 0);",
        "cannot be used on a map of type queue",
    ),
    "values to print that overhang the stack": (
        '__u64 values[1] = {}; return bpf_trace_vprintk("%d", 3, values, 64);',
        "outside its stack frame",
    ),
    "unchecked record": (
        "bpf_ringbuf_submit(bpf_ringbuf_reserve(&ring, 16, 0), 0); return 0;",
        "pointer that may be null",
    ),
    "submit from the middle of a record": (
        RECORD + "bpf_ringbuf_submit(record + 1, 0); return 0;",
        "not its start",
    ),
    "index past a record": (
        RECORD + "record[one & 3] = 1; return 0;",
        "past the end of a ring-buffer record",
    ),
    "helper past a record": (
        RECORD + "return bpf_xdp_load_bytes(ctx, 0, record + 1, 9);",
        "past the end of a ring-buffer record",
    ),
    "value past a record": (
        RECORD + "return bpf_map_update_elem(&pairs, &one, record + 1, 0);",
        "past the end of a ring-buffer record",
    ),
    "key that overhangs the stack": (
        'char *top; asm volatile("*(u64 *)(r10 - 8) = 0; %0 = r10" : "=r"(top));'
        "return !bpf_map_lookup_elem(&pairs, top - 2);",
        "outside its stack frame",
    ),
    "pop into too little stack": (
        "__u32 value; return bpf_map_pop_elem(&queue, &value);",
        "bpf_map_pop_elem write outside its stack frame",
    ),
    "old value trusted after a pop": (
        "__u64 index = 0; bpf_map_pop_elem(&queue, &index); return (&zero)[index];",
        "before the start of a value",
    ),
    "pop over a spilled pointer": (
        "__u32 *pointer = &one; bpf_map_pop_elem(&queue, &pointer); return *pointer;",
        "must be a pointer",
    ),
    "helper writes over a spilled pointer": (
        "__u32 *pointer = &one; bpf_xdp_load_bytes(ctx, 0, &pointer, 8); return *pointer;",
        "must be a pointer",
    ),
    "helper may write over a spilled map": (
        "void *map = &ring; bpf_xdp_load_bytes(ctx, 0, &map, (one & 7) + 1);"
        "return bpf_ringbuf_query(map, 0);",
        "must be a map",
    ),
    "past the shorter of a map's value and the stack": (
        "__u64 local[4] = {}, *value = bpf_map_lookup_elem(&empty, &one) ?: local;"
        "HIDE(value); value += 2; HIDE(value); return *value;",
        "past the end of a map's value",
    ),
    "store that may miss a spilled pointer": (
        "__u64 slot = (__u64)&one, *place = bpf_map_lookup_elem(&pairs, &one);"
        "if (!place) return 0; if (zero) place = &slot; HIDE(place);"
        "*(volatile __u64 *)place = 0; return *(volatile __u64 *)&slot;",
        "must be a number",
    ),
    "write to the context": ("ctx->ingress_ifindex = 3; return 0;", "writes to its context"),
    "write to a pointer in the context": ("ctx->data = 3; return 0;", "writes to its context"),
    "atomic on the context": (
        "__sync_fetch_and_add(&ctx->rx_queue_index, 1); return 0;",
        "writes to its context",
    ),
    "helper writes to the context": (
        "return bpf_xdp_load_bytes(ctx, 0, &ctx->rx_queue_index, 4);",
        "argument 3 of bpf_xdp_load_bytes",
    ),
    "more than padding is unwritten": (
        "struct pair value; value.first = 1; return bpf_map_update_elem(&pairs, &one, &value, 0);",
        "padding, start the struct with `= {}`",
    ),
    "pointer sent as a value": (
        "void *value = &one; return bpf_map_push_elem(&queue, &value, 0);",
        "holds a pointer",
    ),
    "pointer sent as an event": (
        "void *event = &one; return bpf_ringbuf_output(&ring, &event, 8, 0);",
        "holds a pointer",
    ),
    "pointer sent as a key that may be in a record": (
        RECORD + "void *slot = &one, *value = zero ? (void *)record : &slot; HIDE(value);"
        "return bpf_map_push_elem(&queue, value, 0);",
        "holds a pointer",
    ),
    "read past the least that a helper filled": (
        "__u8 copy[32]; bpf_xdp_load_bytes(ctx, 0, copy, (one & 15) + 9); return copy[9];",
        "never set",
    ),
    "unchecked lookup past an array": (
        "return *(int *)bpf_map_lookup_elem(&pairs, &(__u32){4});",
        "null pointer",
    ),
    "unchecked lookup that may be past an array": (
        "return *(int *)bpf_map_lookup_elem(&pairs, &(__u32){one % 5});",
        "null pointer",
    ),
    "unchecked lookup by a negative index": (
        "return *(int *)bpf_map_lookup_elem(&pairs, &(int){-1});",
        "null pointer",
    ),
    "unchecked lookup by a global": (
        "zero = 0; return *(int *)bpf_map_lookup_elem(&pairs, &zero);",
        "null pointer",
    ),
    "unchecked lookup in an array or a hash map": (
        "void *map = zero ? (void *)&pairs : &empty; HIDE(map);"
        "return *(int *)bpf_map_lookup_elem(map, &(__u32){0});",
        "null pointer",
    ),
    "unchecked lookup in an inner array": (
        "void *map = bpf_map_lookup_elem(&outer, &one);"
        "return map ? *(int *)bpf_map_lookup_elem(map, &(__u32){1}) : 0;",
        "null pointer",
    ),
}


@pytest.mark.parametrize(("body", "reason"), IN_C.values(), ids=IN_C)
def test_denied_in_c(with_maps, body, reason):
    assert reason in denial(with_maps(body)).reason


CALLEES = """
    __u32 table[10] SEC(".data.table");
    static __noinline int first_byte(__u8 **cursor) { return **cursor; }
    static __noinline int trim(struct xdp_md *ctx) { return bpf_xdp_adjust_tail(ctx, -1); }
    static __noinline int below(int index) { return index > 9 ? 0 : table[index]; }
    static __noinline int within(int index) { return index < 0 || index > 10 ? 0 : table[index]; }
"""
STALE = "packet pointer from before a call of bpf_xdp_adjust_tail"
NEARLY_SAFE = {
    "cursor that was not checked": ("PACKET; return first_byte(&at);", "past the end of the data"),
    "cursor that was never set": ("__u8 *at; return first_byte(&at);", "never written"),
    "cursor that may be null": (
        "__u8 *at = bpf_map_lookup_elem(&empty, &one); return first_byte(&at);",
        "null pointer",
    ),
    "cursor that is partly overwritten": (
        "__u8 *at = (__u8 *)table; *(volatile __u8 *)&at = 0; return first_byte(&at);",
        "holds a pointer",
    ),
    "stale cursor": (
        "PACKET; if (at + 1 > end) return 0; trim(ctx); return first_byte(&at);",
        STALE,
    ),
    "stale pointer": ("PACKET; if (at + 1 > end) return 0; trim(ctx); return *at;", STALE),
    "stale end": (
        "PACKET; HIDE(end); trim(ctx); at = (__u8 *)(long)ctx->data;return at + 1 > end ? 0 : *at;",
        STALE,
    ),
    "number that only looks stale": ("trim(ctx); return *(int *)(long)one;", "must be a pointer"),
    "clamp that is one too high": (
        "__u64 index = bpf_ktime_get_ns(); return table[index > 10 ? 10 : index];",
        "past the end of a map's value",
    ),
    "signed clamp from above only": (
        "__s64 index = bpf_ktime_get_ns(); return table[index > 9 ? 9 : index];",
        "before the start of a value",
    ),
    "argument that may be negative": ("return below(one);", "before the start of a value"),
    "argument that is one too high": ("return within(one);", "past the end of a map's value"),
    "remainder that is one too high": ("return table[one % 11];", "past the end of a map's value"),
    "the same with its quotient": (
        "return table[one % 11] + one / 11;",
        "past the end of a map's value",
    ),
    "remainder by what may be zero": (
        "__u32 divisor = zero & 7; HIDE(divisor); return table[one % divisor];",
        "past the end of a map's value",
    ),
}


@pytest.mark.parametrize("cpu", ["v1", "v2", "v3", "v4"])
@pytest.mark.parametrize(("body", "reason"), NEARLY_SAFE.values(), ids=NEARLY_SAFE)
def test_nearly_safe_program(with_maps, body, reason, cpu):
    assert reason in denial(with_maps(body, CALLEES), cflags=[f"-mcpu={cpu}"]).reason


@pytest.mark.parametrize("section", ["executable", "bpffilter", "tracer"])
def test_no_context_is_writable(tmp_path, section):
    path = tmp_path / "program.s"
    path.write_text(f'.section {section}, "ax"\nr0 = 0\n*(u8 *)(r1 + 0) = r0\nexit\n')
    assert "writes to its context" in denial(path).reason


@pytest.mark.parametrize("flaw", ["*(volatile int *)8", "bpf_redirect(1, 0)"])
def test_denial_says_why_a_sibling_was_linked(with_maps, flaw):
    sibling = f"""
        SEC("xdp") int other() {{ return {flaw}; }}
        struct {{
            __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 1); __type(key, __u32);
            __array(values, int());
        }} steps SEC(".maps") = {{.values = {{other}}}};
    """
    denied = denial(with_maps("bpf_tail_call(ctx, &steps, 0); return 0;", sibling), name="entry")
    assert "in other, which is linked because a program array may hold it" in denied.reason
    assert flaw in denied.source


IN_ASSEMBLY = {
    "division by a constant zero": ("r0 = 1; r0 /= 0; exit", "divides by zero"),
    "remainder by a register that is zero": ("r0 = 1; r2 = 0; r0 %= r2; exit", "divides by zero"),
    "division by a lower half that is zero": (
        "r0 = 1; r2 = 0x100000000 ll; w0 /= w2; exit",
        "divides by zero",
    ),
    "32-bit addition to a pointer": ("w1 += 4; r0 = *(u32 *)(r1 + 8); exit", "must be a pointer"),
    "32-bit addition makes no number": ("w1 += 4; r0 = r1; exit", "must be a number"),
    "signed 32-bit bounds check": (
        "r2 = *(u32 *)(r1 + 0); r3 = *(u32 *)(r1 + 4); r0 = 0; if w2 s> w3 goto +0; exit",
        "signed 32-bit",
    ),
    "comparison far past the data": (
        "r2 = *(u32 *)(r1 + 0); r3 = *(u32 *)(r1 + 4); r0 = 0; r2 += 0x7fffffff;"
        "if w2 > w3 goto +0; exit",
        "far past the data",
    ),
    "read from a dead frame": (
        "call f; r0 = *(u64 *)(r0 + 0); exit; f: *(u64 *)(r10 - 8) = 1; r0 = r10; r0 += -8; exit",
        "outside its stack frame",
    ),
    "dead frame handed to the next callee": (
        "call f; r1 = r0; call g; exit; f: *(u64 *)(r10 - 8) = 1; r0 = r10; r0 += -8; exit;"
        "g: r0 = *(u64 *)(r1 + 0); exit",
        "never written",
    ),
    "pointer beside a number": (
        "*(u64 *)(r10 - 16) = 1; *(u64 *)(r10 - 8) = r1; r2 = r10; r2 += -16;"
        "r0 = *(u64 *)(r2 + 8); exit",
        "must be a number",
    ),
    "unwritten stack beside a number, fetched by an atomic": (
        "*(u64 *)(r10 - 16) = 1; r2 = r10; r2 += -16; r0 = 0; r0 = xchg_64(r2 + 8, r0); exit",
        "never set",
    ),
    "unwritten frame below a full one": (
        "*(u64 *)(r10 - 512) = 1; r2 = r10; r2 += -512; call f; exit;"
        "f: *(u64 *)(r2 + 0) = 1; r0 = *(u64 *)(r10 - 8); exit",
        "never set",
    ),
    "unwritten stack stored at a variable offset": (
        "*(u64 *)(r10 - 16) = 0; *(u64 *)(r10 - 8) = 0; call 7; r0 &= 8; r0 += r10;"
        "r2 = *(u64 *)(r10 - 64); *(u64 *)(r0 - 16) = r2; r0 = *(u64 *)(r10 - 8); exit",
        "never set",
    ),
    "callee relies on its caller's r6": ("r6 = 7; call f; exit; f: r0 = r6; exit", "never set"),
    "callee relies on its caller's r0": ("r0 = 7; call f; exit; f: exit", "never set"),
    "half of a spilled pointer": (
        "*(u64 *)(r10 - 8) = r1; r2 = r10; r0 = *(u32 *)(r2 - 8); exit",
        "holds a pointer",
    ),
    "index checked on a widened copy, and used whole": (
        "call 5; r2 = r0; r2 <<= 32; r2 >>= 32; if r2 > 7 goto +2; r0 += r10; *(u8 *)(r0 - 8) = 0;"
        "r0 = 0; exit",
        "outside its stack frame",
    ),
    # Each of the next three made the stray read look dead.
    "negative constant on the stack": (
        "*(u64 *)(r10 - 8) = -3; r0 = *(u64 *)(r10 - 8); r2 = 0; if r2 < r0 goto +1; exit;"
        f"{STRAY_READ}",
        "outside its stack frame",
    ),
    "word pieced together": (
        "*(u32 *)(r10 - 8) = 0; *(u32 *)(r10 - 4) = -3; r0 = *(u64 *)(r10 - 8); r2 = 0;"
        f"if r2 < r0 goto +1; exit; {STRAY_READ}",
        "outside its stack frame",
    ),
    "byte swap into the sign": (
        f"r0 = 0xc6; r0 = be64 r0; r2 = 0; if r0 >= r2 goto +1; exit; {STRAY_READ}",
        "outside its stack frame",
    ),
    # The rest guard the second pass.
    "flaw in a loop's last round": (
        "r0 = 0; r2 = r10; r2 += -160; loop: *(u64 *)(r2 + 0) = 0; r2 += 8; r0 += 1;"
        "if r0 != 21 goto loop; exit",
        "outside its stack frame",
    ),
    "flaw after a loop too long to follow": (
        f"r0 = 0; loop: r0 += 1; if r0 != 1000000 goto loop; {STRAY_READ}",
        "outside its stack frame",
    ),
    "flaw reached by a jump into a loop": (
        "call 7; r2 = r10; r3 = 0; if r0 == 0 goto head; r2 += 8; goto middle;"
        "head: r3 += 1; middle: *(u64 *)(r2 - 8) = 0; if r3 < 4 goto head; exit",
        "outside its stack frame",
    ),
    "flaw on one of many paths": (
        "r6 = 0;"
        + "".join(f"call 7; if r0 == 0 goto +1; r6 += {1 << bit};" for bit in range(9))
        + f"if r6 == 300 goto +1; exit; {STRAY_READ}",
        "outside its stack frame",
    ),
    "index whose upper half is unknown": (
        "call 5; if w0 > 7 goto +2; r0 += r10; *(u8 *)(r0 - 8) = 0; r0 = 0; exit",
        "outside its stack frame",
    ),
    "index that may be negative": (
        "call 7; w2 = w0; if w2 s> 7 goto +2; r2 += r10; *(u8 *)(r2 - 8) = 0; exit",
        "outside its stack frame",
    ),
    "shift that may go too far": (
        "call 7; r0 &= 3; r2 = 1; r2 <<= r0; r2 += r10; *(u8 *)(r2 - 8) = 0; exit",
        "outside its stack frame",
    ),
    "shift whose count wraps": (
        "call 7; r0 &= 3; r0 += 30; r2 = 8; w2 >>= w0; r2 += r10; *(u8 *)(r2 - 8) = 0; exit",
        "outside its stack frame",
    ),
    "endless loop after one that needs following": (
        "r0 = 0; r2 = r10; loop: r2 += -8; *(u64 *)(r2 + 0) = 0; r0 += 1; if r0 != 20 goto loop;"
        "again: r0 += 1; goto again",
        "no way out",
    ),
}


@pytest.mark.parametrize(("body", "reason"), IN_ASSEMBLY.values(), ids=IN_ASSEMBLY)
def test_denied_in_assembly(assembly, body, reason):
    assert reason in denial(assembly(body)).reason


def test_denial_names_the_real_flaw_and_not_the_loop_before_it(with_maps):
    denied = denial(
        with_maps("""
            static volatile __u32 squares[20];
            #pragma nounroll
            for (int i = 0; i < 20; i++)
                squares[i] = i * i;
            return *(__u8 *)(long)ctx->data;
        """)
    )
    assert "past the end of the data" in denied.reason
    assert "ctx->data" in denied.source
    assert "Second pass" in denied.log


def test_loop_with_no_known_bound_is_not_proved_to_end(assembly):
    program = assembly("loop: call 7; if r0 != 0 goto loop; exit")
    assert unibpf.verify(program).denial is None
    assert "not proved to end" in denial(program, require_termination=True).reason


def test_privileged_comparison_does_not_hide_code(local, assembly):
    spec = edited(local.spec, ",xdp:0,", ",xdp:1,")
    program = assembly(f"if r1 == r10 goto +0; {STRAY_READ}")
    assert "different objects" in denial(program, spec=spec).reason


def test_helper_with_an_argument_after_an_ignored_one(local, assembly):
    spec = edited(local.spec, "bpf_ktime_get_ns()", "bpf_ktime_get_ns(0,b,2)")
    assert "cannot check" in denial(assembly("call 5; exit"), spec=spec).reason


def test_helper_that_is_unsupported(local, assembly):
    spec = edited(local.spec, "bpf_ktime_get_ns()", "bpf_ktime_get_ns(c)")
    assert "cannot check" in denial(assembly("call 5; exit"), spec=spec).reason


def test_helper_of_another_program_type(assembly):
    assert "cannot call" in denial(assembly("r1 = 0; r2 = 0; call 0x10000; exit")).reason


@pytest.mark.parametrize("engine", ENGINES)
class TestHarmless:
    def test_32_bit_bounds_check_is_a_real_one(self, local, assembly, engine):
        program = assembly("""
            r2 = *(u32 *)(r1 + 0); r3 = *(u32 *)(r1 + 4); r0 = 0; r2 += 65534
            if w2 > w3 goto +1; r0 = *(u8 *)(r2 - 1); exit
        """)
        with local.load(program, engine=engine) as extension:
            assert extension.run(b"\7" * 65533).value == 0
            assert extension.run(b"\7" * 65534).value == 7

    def test_no_packet_is_longer_than_assumed(self, local, with_maps, engine):
        program = with_maps("return -bpf_xdp_adjust_tail(ctx, 1);")
        with local.load(program, engine=engine) as extension:
            assert extension.run(bytes(65534)).value == 22
            with pytest.raises(unibpf.Error, match="65534"):
                extension.run(bytes(65535))

    def test_divisor_that_turns_out_zero(self, local, assembly, engine):
        program = assembly(
            "r2 = *(u32 *)(r1 + 12); r0 = 7; r3 = 9; r0 %= r2; r3 /= r2; r0 += r3; exit"
        )
        with local.load(program, engine=engine) as extension:
            assert extension.run(DATA, port=0).value == 7
        assert "may divide by zero" in denial(program, strict_division=True).reason

    @pytest.mark.parametrize(
        "body",
        [
            pytest.param(
                "*(u64 *)(r10 - 8) = 7; call f; exit; f: r0 = *(u64 *)(r10 + 504); exit",
                id="into the caller's",
            ),
            pytest.param(
                "r1 = r10; call f; exit; f: *(u64 *)(r10 - 8) = 7; r0 = *(u64 *)(r1 - 520); exit",
                id="into the callee's",
            ),
            pytest.param(
                "call f; r1 = r0; call g; exit; f: r0 = r10; exit;"
                "g: *(u64 *)(r10 - 8) = 7; r0 = *(u64 *)(r1 - 8); exit",
                id="from a dead one",
            ),
        ],
    )
    def test_pointer_into_another_frame_sees_what_was_verified(self, local, assembly, engine, body):
        with local.load(assembly(body), engine=engine) as extension:
            assert extension.run(DATA).value == 7

    def test_misaligned_atomic(self, local, assembly, engine):
        program = assembly("""
            *(u64 *)(r10 - 16) = 0; *(u64 *)(r10 - 8) = 0; r2 = 0x1234
            lock *(u64 *)(r10 - 9) += r2; r0 = *(u8 *)(r10 - 8); exit
        """)
        with local.load(program, engine=engine) as extension:
            assert extension.run(DATA).value == 0x12

    def test_tail_call_past_its_array(self, local, with_maps, engine):
        program = with_maps("bpf_tail_call(ctx, &programs, ctx->ingress_ifindex - 1); return 9;")
        with local.load(program, engine=engine) as extension:
            assert [extension.run(DATA, port=port).value for port in (0, 5)] == [9, 9]

    def test_failed_helper_still_fills_its_memory(self, local, with_maps, engine):
        program = with_maps("""
            __u64 first = (__u64)&one, second = (__u64)&one;
            bpf_xdp_load_bytes(ctx, 1000, &first, 8);
            bpf_map_pop_elem(&queue, &second);
            return first | second;
        """)
        with local.load(program, engine=engine) as extension:
            assert extension.run(DATA).value == 0

    @pytest.mark.parametrize(
        ("misuse", "sent"),
        [
            pytest.param("", [], id="leaked"),
            pytest.param(
                "bpf_ringbuf_submit(record, 0); record[1] = 2;", [(1, 2)], id="used later"
            ),
            pytest.param("bpf_ringbuf_submit(record, 0);" * 2, [(1, 1)], id="submitted twice"),
        ],
    )
    def test_misused_record_affects_only_itself(self, local, with_maps, engine, misuse, sent):
        program = with_maps(f"""
            {RECORD} record[0] = record[1] = 1; {misuse}
            return bpf_ringbuf_output(&ring, &(struct pair){{3, 4}}, 16, 0);
        """)
        with local.load(program, engine=engine) as extension:
            for _ in range(2):
                assert extension.run(DATA).value == 0
                records = [(event.data[0], event.data[8]) for event in local.events()]
                assert records == [*sent, (3, 4)]
