"""Safe programs are verified and give the right value, and the verifier always comes to an end."""

from pathlib import Path

import pytest

import unibpf
from unibpf.guests.connection import ENGINES

PROGRAMS = Path(__file__).parent / "programs" / "verifier"
SAFE = PROGRAMS / "safe.c"
PADDING = PROGRAMS / "padding.c"
EXAMPLES = Path(__file__).parent.parent / "programs"
DATA = bytes(range(128))
every_cpu = pytest.mark.parametrize("cpu", ["v1", "v2", "v3", "v4"])

VALUES = {
    "countdown": 6,
    "stride": 361,
    "backwards": 301,
    "walk": 1984,
    "whole_packet": 2080,
    "options": 6,
    "nested": 99,
    "triangle": 18,
    "two_loops": 360,
    "long_then_short": 20026,
    "unbounded_outer": 133,
    "clamped": 36,
    "calls_in_loop": 324,
    "shift": 12,
    "shift_by_range": 6,
    "word_index": 1,
    "signed_index": 1,
    "result_index": 1,
    "swapped_index": 1,
    "remembered_check": 19,
    "parser_cursor": 35,
    "either_counter": 42,
    "clamped_index": 256,
    "clamped_by_variable": 49,
    "clamped_size": 79,
    "least_size": 13,
    "int_argument": 35,
    "remainder_index": 5,
    "digits": 31,
    "wide_remainder": 106,
}


@pytest.fixture(scope="module")
def local():
    with unibpf.local() as guest:
        yield guest


@every_cpu
@pytest.mark.parametrize(("name", "value"), VALUES.items())
def test_safe_program(local, name, value, cpu):
    with local.load(SAFE, name, cflags=[f"-mcpu={cpu}"], engine="interp") as extension:
        assert extension.run(DATA).value == value


@pytest.mark.parametrize(
    ("file", "name"),
    [
        ("hash.c", "hash"),
        ("benchmarks/stateless.c", "checksum"),
        ("benchmarks/stateless.c", "scan"),
    ],
)
def test_example_with_a_loop(file, name):
    assert unibpf.verify(EXAMPLES / file, name).denial is None


@pytest.mark.parametrize("mode", ["alw", "dny"])
@pytest.mark.parametrize("features", ["all", "eth", "ip", "tcp", "udp"])
def test_xdp_filter(mode, features):
    found = list(Path("/usr/lib").glob(f"*/bpf/xdpfilt_{mode}_{features}.o"))
    if not found:
        pytest.skip("needs Debian's libxdp1")
    assert unibpf.verify(found[0]).denial is None


@pytest.mark.parametrize("name", ["countdown", "stride", "walk", "nested", "two_loops"])
def test_counted_loop_is_proved_to_end(name):
    assert unibpf.verify(SAFE, name, require_termination=True).denial is None


@every_cpu
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["in_place", "filled_by_callee", "sent_by_callee"])
def test_padding_is_zero_whatever_the_stack_held(local, name, engine, cpu):
    with local.load(PADDING, name, cflags=[f"-mcpu={cpu}"], engine=engine) as extension:
        assert extension.run(DATA, repeat=2).value == 0
        record = b"\1\0\0\0\0\0\0\0" + b"\2\0\0\0\0\0\0\0" + b"\3\0\0\0\0\0\0\0"
        assert [event.data for event in local.events()] == [record, record]


@every_cpu
def test_padded_key_finds_its_padded_value(local, cpu):
    with local.load(PADDING, "key_and_value", cflags=[f"-mcpu={cpu}"]) as extension:
        assert [extension.run(DATA).value for _ in range(3)] == [0, 6, 6]
        assert len(extension.maps["records"]) == 1


@every_cpu
@pytest.mark.parametrize("key", ["3", "one & 3"])
def test_lookup_within_an_array_needs_no_check(local, with_maps, key, cpu):
    program = with_maps(f"return ++*(__u64 *)bpf_map_lookup_elem(&pairs, &(__u32){{{key}}});")
    with local.load(program, cflags=[f"-mcpu={cpu}"]) as extension:
        assert [extension.run(DATA).value for _ in range(2)] == [1, 2]


@every_cpu
@pytest.mark.parametrize(
    ("kind", "test", "off", "on"),
    [("_Bool", "flag", 0, 1), ("int", "flag > 2", -1, 3), ("__u32", "flag & 4", 3, 4)],
)
@pytest.mark.parametrize("call", ["bpf_redirect(1, 0)", "forward()"])
def test_missing_helper_that_a_setting_rules_out(local, with_maps, call, kind, test, off, on, cpu):
    program = with_maps(
        f"return {test} ? {call} : 2;",
        f"const volatile {kind} flag; __noinline int forward() {{ return bpf_redirect(1, 0); }}",
    )
    with local.load(program, cflags=[f"-mcpu={cpu}"], settings={"flag": off}) as extension:
        assert extension.run(DATA).value == 2
    with pytest.raises(unibpf.Denied, match="does not have bpf_redirect"):
        local.load(program, cflags=[f"-mcpu={cpu}"], settings={"flag": on})


@every_cpu
def test_sibling_that_the_guest_cannot_run_is_left_out(local, with_maps, cpu):
    program = with_maps(
        "bpf_tail_call(ctx, &programs, 1); return 2;",
        'SEC("xdp") int foreign() { return bpf_redirect(1, 0); }'
        'SEC("xdp") int next() { return 3; }',
    )
    with local.load(program, "entry", cflags=[f"-mcpu={cpu}"]) as extension:
        assert extension.run(DATA).value == 2
        extension.maps["programs"][1] = "next"
        assert extension.run(DATA).value == 3
        with pytest.raises(unibpf.Error, match="not one of this extension's"):
            extension.maps["programs"][1] = "foreign"


@pytest.mark.parametrize(
    ("steps", "value"),
    [
        ("r2 = r0; r2 /= 10; r2 *= 10; r0 -= r2", (2**32 + 13) % 10),
        ("w2 = w0; w2 /= 10; w2 *= 10; w0 -= w2", 3),
        ("r0 = -r0; r2 = r0; r2 s/= 10; r2 *= 10; r0 -= r2; r0 = -r0", (2**32 + 13) % 10),
        ("r2 = r0; r2 <<= 32; r2 >>= 32; r2 /= 10; r2 *= 10; r0 -= r2; r0 <<= 32; r0 >>= 32", 3),
        # None of the rest is a remainder.
        ("r2 = r0; r2 <<= 32; r2 >>= 32; r2 /= 10; r2 *= 10; r0 -= r2", 2**32 + 3),
        ("w2 = w0; r2 /= 10; r2 *= 10; r0 -= r2", 2**32 + 3),
        ("w2 = w0; w2 /= 10; w2 *= 9; w0 -= w2", 4),
        ("w2 = w0; w2 /= 10; w2 *= 10; w0 += 10; w0 -= w2", 13),
        ("w2 = w0; w2 /= 10; w2 *= 10; w2 *= 10; w0 -= w2", 2**32 - 87),
    ],
)
def test_restoring_a_remainder_keeps_the_value(local, asm, steps, value):
    with local.load(asm(f"r0 = 0x10000000d ll; {steps}; exit")) as extension:
        assert extension.run(DATA).value == value


@every_cpu
def test_lost_remainder_is_denied_with_a_remedy_that_works(local, with_maps, cpu):
    start = """
        static volatile __u32 table[8] = {0, 10, 20};
        __u64 number = one + 9, count = (zero & 3) + 4, index = number % count;
    """
    check = "barrier_var(index); if (index >= 8) return 0;"
    use = "return table[index] + number / count;"
    with pytest.raises(unibpf.Denied, match=r"remainder, check it after `barrier_var"):
        local.load(with_maps(start + use), cflags=[f"-mcpu={cpu}"])
    with local.load(with_maps(start + check + use), cflags=[f"-mcpu={cpu}"]) as extension:
        assert extension.run(DATA).value == 22


def test_record_is_memory(local, with_maps):
    program = with_maps("""
        __u8 *record = bpf_ringbuf_reserve(&ring, 16, 0);
        if (!record)
            return 1;
        bpf_xdp_load_bytes(ctx, 100, record + 8, 8);
        bpf_map_push_elem(&queue, record + 8, 0);
        bpf_map_pop_elem(&queue, record);
        record[one & 7] = 0;
        bpf_ringbuf_submit(record, 0);
        return 0;
    """)
    with local.load(program) as extension:
        assert extension.run(DATA).value == 0
        assert [event.data for event in local.events()] == [b"d\0fghijkdefghijk"]


@pytest.mark.parametrize("helper", ["pop", "peek"])
def test_helper_fills_a_value_that_was_never_written(local, with_maps, helper):
    program = with_maps(f"""
        __u64 value;
        bpf_map_push_elem(&queue, &(__u64){{42}}, 0);
        bpf_map_{helper}_elem(&queue, &value);
        return value;
    """)
    with local.load(program) as extension:
        assert extension.run(DATA).value == 42


def test_one_of_two_maps_with_another_between_them(local, with_maps):
    program = with_maps("""
        void *map = zero ? (void *)&pairs : &more_pairs;
        HIDE(map);
        struct pair *found = bpf_map_lookup_elem(map, &one);
        return found ? ++found->second : 0;
    """)
    with local.load(program) as extension:
        assert extension.run(DATA).value == 1


def test_pointer_that_starts_before_its_value(local, with_maps):
    program = with_maps("""
        __u64 *before = bpf_map_lookup_elem(&pairs, &one);
        if (!before)
            return 0;
        before -= 1;
        HIDE(before);
        return ++before[2];
    """)
    with local.load(program) as extension:
        assert extension.run(DATA).value == 1


def test_pointer_to_the_stack_or_to_a_map_moves_in_a_loop(local, with_maps):
    program = with_maps("""
        __u64 fallback[2] = {3, 4}, sum = 0, *value = bpf_map_lookup_elem(&empty, &one);
        value = value ?: fallback;
        #pragma nounroll
        for (int i = 0; i < 2; i++, value++) {
            HIDE(value);
            sum += *value;
        }
        return sum;
    """)
    with local.load(program) as extension:
        assert extension.run(DATA).value == 7


def test_flag_set_by_a_bounds_check_after_many_branches(local, asm):
    """More paths reach the check than the second pass keeps apart."""
    branches = "".join(f"call 7; if r0 == 0 goto +1; r6 += {1 << bit};" for bit in range(5))
    program = asm(f"""
        r7 = *(u64 *)(r1 + 0); r8 = *(u64 *)(r1 + 8); r6 = 0; {branches}
        r2 = r7; r2 += 10; r0 = 0; if r2 > r8 goto +1; r0 = 1
        if r0 == 0 goto +1; r0 = *(u8 *)(r7 + 9); exit
    """)
    with local.load(program) as extension:
        assert extension.run(DATA).value == 9


def test_pointers_among_the_values_to_print(local, with_maps):
    program = with_maps('char word[] = "four"; return bpf_printk("%d %d %d %s", 1, 2, 3, word);')
    with local.load(program) as extension:
        extension.run(DATA)
        assert [event.text for event in local.events()] == ["1 2 3 four"]


def test_difference_of_pointers_needs_no_bounds(local, asm):
    program = asm("""
        r2 = *(u64 *)(r1 + 0); r0 = *(u64 *)(r1 + 8); r0 += 1000000; r0 -= r2; exit
    """)
    with local.load(program) as extension:
        assert extension.run(DATA).value == 1000128


def test_nested_loops_whose_widening_changes_nothing(asm):
    program = asm("""
        r0 = 6; r3 = 19; r5 = 0
        outer: r4 = 0
        inner: r0 += 10; r4 += 1; if r4 s< 5 goto inner
        r5 += 1; if r5 s< r3 goto outer
        exit
    """)
    assert unibpf.verify(program, time_limit=10).denial is None


FAN_OUT = "".join(f"call f{depth};" * 6 + f"exit; f{depth}:" for depth in range(7)) + "r0 = 0; exit"


def test_fan_out_stops_at_the_time_limit(asm):
    with pytest.raises(unibpf.Denied, match=r"within 0\.1 s; simplify .* from fewer places"):
        unibpf.verify(asm(FAN_OUT), time_limit=0.1)


def test_fan_out_stops_at_the_memory_limit(asm):
    with pytest.raises(unibpf.Denied, match=r"in 16 MiB; simplify .* from fewer places"):
        unibpf.verify(asm(FAN_OUT), memory_limit=16 << 20)


def test_loop_too_long_to_follow_is_denied_with_advice(asm):
    """It is safe, since the offset reaches 488. Only following every round shows that."""
    program = asm("""
        r0 = 0; r2 = 0
        loop: r3 = r2; r3 >>= 12; r3 += r10; *(u8 *)(r3 - 512) = r0
        r2 += 2; r0 += 1; if r0 != 1000000 goto loop
        exit
    """)
    with pytest.raises(unibpf.Denied, match=r"outside its stack frame .*too long to follow"):
        unibpf.verify(program)
