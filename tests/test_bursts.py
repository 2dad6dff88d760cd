"""Native code runs a burst of packets in one call, behind a scout. None of that may show."""

import errno
import random
import struct

import pytest

import unibpf
from tests.support import Gullible
from unibpf import _native

HEAD = """
    #define ENTRY SEC("xdp") int entry(struct xdp_md *ctx)
    #define INPUT __u32 *in = (void *)(long)ctx->data; \\
        if (in + 4 > (__u32 *)(long)ctx->data_end) return 0
"""
FIRST_NOTE, NEXT_NOTE = 0x30800, _native.CURRENT + 4


def words(*numbers):
    return struct.pack(f"<{len(numbers)}I", *numbers).ljust(16, b"\0")


@pytest.fixture
def passes(c):
    return c(HEAD + "ENTRY { return XDP_PASS; }")


@pytest.fixture
def as_element(guest, c, passes):
    def as_element(text):
        configuration = unibpf.Configuration(f"FromDevice -> x :: XDP({passes}) -> ToDevice")
        pipeline = guest.load_pipeline(configuration)
        return pipeline, pipeline["x"].replace(unibpf.sign(c(HEAD + text), verifier=Gullible()))

    return as_element


SPINS = """
    __u64 runs;
    ENTRY {
        INPUT;
        runs++;
        for (volatile __u32 i = 0; i < in[0]; i++);
        return in[1] ? *(volatile __u32 *)(long)in[1] : XDP_PASS;
    }
"""


@pytest.mark.unibpf(budget=100_000)
def test_each_run_has_its_own_budget_and_its_own_fault(guest, c):
    ext = guest.load(c(HEAD + SPINS), verifier=Gullible())
    rounds = [random.Random(n).choice([0, 1, 300, 5000]) for n in range(200)]
    assert ext.run_many(map(words, rounds)).values == [2] * 200
    for place, packet, cause in ((37, words(10**6), "budget"), (101, words(0, 8), "0x8 of its")):
        before = ext.status.runs
        with pytest.raises(unibpf.Fault, match=f"at packet {place}: .*{cause}"):
            ext.run_many([words(0)] * place + [packet] + [words(0)] * 9)
        assert ext.status.runs == before + place + 1 == ext.globals["runs"]


@pytest.mark.unibpf(budget=100_000)
def test_a_pipeline_drops_only_the_packets_that_fault(as_element):
    pipeline, ext = as_element(SPINS)
    chance = random.Random(1)
    kinds = [(0, 0)] * 6 + [(5000, 0), (10**6, 0), (0, 8)]
    packets = [words(*chance.choice(kinds), number) for number in range(300)]
    good = [each for each in packets if each[:8] in (words(0)[:8], words(5000)[:8])]
    assert pipeline.process(packets) == good
    assert (ext.globals["runs"], ext.status.faults) == (300, 300 - len(good))


LARGE = """
    struct prefix { __u32 length, address; };
    MAP(table, HASH, 1 << 17, __u32, __u64); MAP(array, ARRAY, 1 << 17, __u32, __u64);
    MAP(trie, LPM_TRIE, 1 << 17, struct prefix, __u64); MAP(recent, LRU_HASH, 8, __u32, __u64);
    KEYLESS(ring, RINGBUF, 1 << 20);
    __u64 sum;
    static __noinline long add(void *map, void *key) {
        __u64 *value = bpf_map_lookup_elem(map, key), one = 1;
        return value ? ++*value : bpf_map_update_elem(map, key, &one, 0);
    }
    #define ADD(map, key) ({ __u64 *value = bpf_map_lookup_elem(&map, key), one = 1; \\
        value ? ++*value : bpf_map_update_elem(&map, key, &one, 0); })
    ENTRY {
        INPUT;
        __u32 key = in[0]++, small = in[1];
        struct prefix prefix = {17 + key %% 16, key};
        sum = 31 * sum + ADD(recent, &small) + ADD(table, &key) + ADD(array, &key);
        sum += ADD(trie, &prefix) + %s;
        if (key %% 7 == 0) bpf_map_delete_elem(&table, &key);
        bpf_ringbuf_output(&ring, &sum, 8, 0);
        bpf_xdp_adjust_head(ctx, -4);
        return sum;
    }
"""


@pytest.mark.parametrize("more", ["0", "add(&table, &small)"])
def test_a_scout_changes_nothing(guest, c, more):
    chance = random.Random(1)
    bundle = unibpf.sign(c(HEAD + LARGE % more), architectures=["x86_64", "aarch64"])
    packets = [words(chance.randrange(500), chance.randrange(12)) for _ in range(1500)]
    outcomes = []
    for engine in ("native", "interp"):
        with guest.load(bundle, engine=engine) as ext:
            ran = ext.run_many(packets)
            maps = [dict(ext.maps[name].items()) for name in ("table", "recent")]
            outcomes.append((ran.values, ran.packets, maps, [each.data for each in ext.records()]))
    assert outcomes[0] == outcomes[1]
    assert len(set(ran.values)) > 1400


@pytest.mark.parametrize(
    ("kind", "entries", "noted"),
    [("HASH", 1 << 17, 32), ("LRU_HASH", 1 << 17, 32), ("ARRAY", 1 << 17, 32), ("HASH", 99, 0)],
)
def test_a_scout_notes_each_lookup_in_a_large_map(guest, c, kind, entries, noted):
    text = f"""MAP(table, {kind}, {entries}, __u32, __u64);
        ENTRY {{
            INPUT;
            __u32 key = in[0];
            return (key % 2 && bpf_map_lookup_elem(&table, &key) == (void *)1) +
                (*(volatile __u32 *){NEXT_NOTE} - {FIRST_NOTE}) / 4;
        }}"""
    ext = guest.load(c(HEAD + text), verifier=Gullible())
    assert ext.run_many(map(words, range(64))).values == [noted] * 64


def test_a_fault_in_a_scout_is_nobodys(guest, c):
    """The scout skips the store, and follows a null pointer."""
    text = """MAP(table, HASH, 1 << 17, __u32, __u64); __u32 *volatile kept;
        ENTRY {
            INPUT;
            kept = in;
            __u32 key = *kept;
            kept = 0;
            return bpf_map_lookup_elem(&table, &key) ? 0 : key;
        }"""
    ext = guest.load(c(HEAD + text), verifier=Gullible())
    assert ext.run_many(map(words, range(2000))).values == list(range(2000))
    assert (ext.status.runs, ext.status.faults) == (2000, 0)


# Writes a number over one word of the slots, or of the ring buffer's positions.
VANDAL = """
    KEYLESS(ring, RINGBUF, 4096);
    ENTRY {
        INPUT;
        __u32 place = in[0], number = in[1];
        bpf_ringbuf_output(&ring, &number, 4, 0);
        *(volatile __u32 *)(long)place = number;
        bpf_xdp_adjust_head(ctx, -4);
        return XDP_PASS;
    }
"""


def vandalism(chance, places):
    numbers = [0, 1, 0x30000, 0x30020, 0x307E0, 0x40100, 0x50000, 0x7FFFFFFF, 2**32 - 1]
    return [words(chance.choice(places), chance.choice(numbers)) for _ in range(100)]


SLOTS = [*range(_native.CURRENT - 2048, _native.CURRENT, 4), *[_native.CURRENT] * 100]


@pytest.mark.security
@pytest.mark.unibpf(allow_unverified=True)
def test_a_program_that_overwrites_its_slots_or_its_ring_harms_only_itself(guest, c, engine):
    chance, finished = random.Random(1), 0
    ext = guest.load(c(HEAD + VANDAL), engine=engine, verify=False)
    for places in [SLOTS, SLOTS[:8], range(0x100000, 0x100020, 4)] * 8:
        packets = vandalism(chance, places)
        try:
            assert len(ext.run(packets[0]).data) <= _native.MAX_DATA
            assert all(len(each) <= 16 + 216 for each in ext.run_many(packets).packets)
            finished += 1
        except unibpf.Fault:
            pass
        assert sum(8 + len(each.data) for each in ext.records()) <= 4096 + 8
    assert finished >= 8


@pytest.mark.security
def test_a_wrongly_verified_element_cannot_send_more_than_its_buffer(as_element, passes):
    pipeline, ext = as_element(VANDAL)
    chance = random.Random(1)
    sent = [each for _ in range(10) for each in pipeline.process(vandalism(chance, SLOTS))]
    assert 20 < max(map(len, sent)) <= 4096
    ext.replace(passes)
    assert pipeline.process([words(7)] * 99) == [words(7)] * 99


@pytest.mark.security
@pytest.mark.unibpf(allow_unverified=True)
@pytest.mark.parametrize("end", ["head", "tail"])
def test_a_forged_extent_buys_no_more_zeroing_than_a_packet_has(guest, c, engine, end):
    text = """MAP(table, ARRAY, 1 << 17, __u32, __u64);
        ENTRY {
            __u32 first = 0, size = 1 << 19, start = (long)bpf_map_lookup_elem(&table, &first);
            volatile __u32 *extent = (void *)%d;
            extent[0] = 0; extent[4] = -1;
            if (%d) { extent[1] = extent[2] = start + size; extent[3] = start + 100; }
            else { extent[1] = extent[2] = start + size - 100; extent[3] = start; }
            return %s;
        }"""
    call = {"head": "bpf_xdp_adjust_head(ctx, -size)", "tail": "bpf_xdp_adjust_tail(ctx, size)"}
    source = c(HEAD + text % (SLOTS[0], end == "head", call[end]))
    ext = guest.load(source, engine=engine, verify=False)
    ext.maps["table"][9] = 7
    assert (ext.run(words()).value, ext.maps["table"][9]) == (2**32 - errno.EINVAL, 7)


@pytest.mark.security
@pytest.mark.unibpf(allow_unverified=True)
def test_forged_positions_walk_no_ring_twice_and_wrap_no_count(guest, c):
    text = """KEYLESS(ring, RINGBUF, 4096);
        ENTRY {
            INPUT;
            volatile __u64 *positions = (void *)0x100000;
            if (in[0]) return bpf_ringbuf_output(&ring, in, 4, 0);
            positions[0] = 4088; positions[1] = 0; positions[2] = 1ULL << 63;
            return 0;
        }"""
    ext = guest.load(c(HEAD + text), verify=False)
    ext.run_many([words(1), words(2)])
    assert len(ext.records()) == 2
    for _ in range(4):
        ext.run(words(0))
        assert (ext.records(), ext.status.dropped) == ([], 2**62)
