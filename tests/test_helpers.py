import struct
from errno import EAGAIN, EINVAL

import pytest

import unibpf
from tests.support import as_signed, boot


@pytest.fixture
def load(guest, engine, c):
    return lambda text: guest.load(c(text), engine=engine)


def test_printk(guest, load):
    text = r"""
        MAIN {
            char name[] = "stack";
            __u8 address[] = {10, 0, 0, 200};
            bpf_printk("plain");
            bpf_printk("%d %u %llx\n", -1, -1, -1LL);
            bpf_printk("%s %s %pI4", name, "constant", address);
            bpf_printk("%5d|%-5d|%05x|%c|100%%|%s", 1, 2, 0xab, 'z', name);
            return bpf_trace_printk("%f", 3, 1);
        }
    """
    ext = load(text)
    assert as_signed(ext.run().value) == -EINVAL
    events = guest.events()
    assert {(event.kind, event.extension) for event in events} == {("printk", ext.id)}
    assert [event.text for event in events] == [
        "plain",
        "-1 4294967295 ffffffffffffffff",
        "stack constant 10.0.0.200",
        "    1|2    |000ab|z|100%|stack",
    ]
    assert guest.events() == []


def test_a_full_buffer_counts_what_it_drops(guest, load):
    ext = load('__u32 n; MAIN { bpf_printk("%u", n++); return 0; }')
    ext.run(repeat=30_000)
    *kept, dropped = guest.events()
    assert [event.text for event in kept] == [str(n) for n in range(len(kept))]
    assert dropped.dropped == ext.status.dropped == 30_000 - len(kept) > 0


def test_a_ring_buffer(guest, load):
    text = """
        KEYLESS(out, RINGBUF, 4096);
        __u64 n;
        MAIN {
            __u64 *record = bpf_ringbuf_reserve(&out, 16, 0);
            if (!record)
                return bpf_ringbuf_output(&out, &n, 8, 0);
            record[0] = n, record[1] = ~0;
            n++ % 2 ? bpf_ringbuf_discard(record, 0) : bpf_ringbuf_submit(record, 0);
            return bpf_ringbuf_query(&out, BPF_RB_AVAIL_DATA);
        }
    """
    ext = load(text)
    for lap in range(3):  # so that it wraps round
        assert ext.run(repeat=100).value == 2400
        expected = [struct.pack("<Qq", n, -1) for n in range(100 * lap, 100 * lap + 100, 2)]
        assert [(e.map, e.data) for e in guest.events()] == [("out", each) for each in expected]
    assert as_signed(ext.run(repeat=200).value) == -EAGAIN
    ext.unload()
    *records, dropped = guest.events()
    assert (len(records), records[0].map, dropped.kind) == (85, "out", "dropped")


def test_perf_output_with_part_of_the_packet(guest, load):
    text = """
        struct { __uint(type, BPF_MAP_TYPE_PERF_EVENT_ARRAY); } samples SEC(".maps");
        SEC("xdp") int entry(struct xdp_md *ctx) {
            __u16 head = 0x4241;
            return bpf_perf_event_output(ctx, &samples, BPF_F_CURRENT_CPU | 3ULL << 32, &head, 2);
        }
    """
    assert load(text).run(b"packet").value == 0
    assert [(e.kind, e.map, e.data) for e in guest.events()] == [("perf", "samples", b"ABpac")]


def test_a_set_clock(guest, load):
    ext = load(
        "MAIN { return bpf_ktime_get_ns() + bpf_ktime_get_boot_ns() + bpf_get_smp_processor_id(); }"
    )
    guest.clock = 21
    guest.clock += 100
    assert ext.run().value == 242


@pytest.mark.unibpf(clock=None)
def test_the_real_clock_moves_on(guest, load):
    ext = load("MAIN { return bpf_ktime_get_ns(); }")
    assert 0 < ext.run().value < ext.run().value
    with pytest.raises(unibpf.Error, match="manual clock"):
        guest.clock = 0


@pytest.mark.parametrize("start", [unibpf.local, boot])
def test_random_numbers_repeat_only_with_a_seed(start, c):
    def numbers(**settings):
        with start(**settings) as guest:
            ext = guest.load(c("MAIN { return bpf_get_prandom_u32(); }"))
            return tuple(ext.run().value for _ in range(4))

    assert numbers(seed=1) == numbers(seed=1)
    assert len({*numbers(seed=1), *numbers(seed=2), *numbers(), *numbers()}) == 16


def test_space_added_to_a_packet_is_zeroed(load):
    text = """
        int head, tail;
        SEC("bpffilter") int entry(struct bpffilter_md *ctx) {
            long result = bpf_packet_add_space(head, tail);
            return result ? result : ctx->port + (ctx->data_end - ctx->data);
        }
    """
    ext = load(text)

    def resized(head, tail, data):
        ext.globals["head"], ext.globals["tail"] = head, tail
        result = ext.run(data, port=100)
        return result.value, result.data

    assert resized(-1, -2, b"x" * 8) == (105, b"xxxxx")
    assert resized(2, 3, b"abc") == (108, b"\0\0abc\0\0\0")
    assert resized(1000, 0, b"abc") == resized(-2, -2, b"abc") == (2**32 - EINVAL, b"abc")


@pytest.mark.parametrize(
    ("name", "amount", "value", "change"),
    [
        ("head", 4, 0, lambda data: data[4:]),
        ("head", -2, 0, lambda data: b"xx" + data),
        ("head", 30, 2**32 - EINVAL, bytes),
        ("tail", 3, 0, lambda data: data + bytes(3)),
        ("meta", -8, 77, lambda data: data[4:]),
        ("load", 36, 0x23222120, bytes),
        ("load", 37, 2**32 - EINVAL, bytes),
        ("store", 36, 0, lambda data: data[:36] + data[4:8]),
        (
            "csum_add",
            0,
            (sum(struct.unpack("<14H", bytes(range(28)))) + 0x03020100) % 0xFFFF,
            bytes,
        ),
    ],
)
def test_xdp_helpers(guest, engine, name, amount, value, change):
    data = struct.pack("<i", amount) + bytes(range(36))
    result = guest.load("tests/programs/packet_helpers.c", name, engine=engine).run(data)
    assert (result.value, result.data) == (value, change(data))


def test_the_events_of_one_extension_leave_the_others(here):
    first, second = (here.load("programs/count_words.c") for _ in range(2))
    for word in "abc":
        first.run(word)
        second.run(word)
    assert [event.extension for event in here.events(second)] == [second.id] * 3
    assert [event.text[-8:] for event in here.events()] == ["0 in all", "1 in all", "2 in all"]
