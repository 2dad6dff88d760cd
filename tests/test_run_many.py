import random

import pytest

import unibpf
from unibpf.guests import batch

COUNTER = """
__u64 seen;
MAIN {
    char *data = ctx->data;
    if (data + 1 > ctx->data_end)
        return 1ULL << 40;
    ++*data;
    return ++seen;
}"""


def test_it_gives_what_single_runs_give(guest, engine):
    chance = random.Random(1)
    sizes = [0, 1, 65534, 3, 40000, 30000, *(chance.randrange(1500) for _ in range(200))]
    packets = [chance.randbytes(size) for size in sizes]
    with guest.load("programs/benchmarks/stateless.c", "checksum", engine=engine) as ext:
        many = ext.run_many(packets)
        assert many.values == [ext.run(packet).value for packet in packets]
        assert many.packets == packets
        assert ext.status.runs == 2 * len(packets)


@pytest.mark.parametrize("name", ["head", "tail", "meta", "load", "store"])
def test_packets_change_and_grow_as_in_single_runs(here, name):
    amounts = [*range(-70, 70, 7), -216, -217, 2000, *[60000] * 4]
    packets = [amount.to_bytes(4, "little", signed=True) + bytes(range(80)) for amount in amounts]
    ext = here.load("tests/programs/packet_helpers.c", name)
    many = ext.run_many(packets, repeat=2)
    singles = [(each.value, each.data) for each in map(ext.run, packets)]
    assert list(zip(many.values, many.packets, strict=True)) == singles
    assert len(set(singles)) > 2


def test_each_repeat_starts_from_the_packets_as_given(guest, c):
    ext = guest.load(c(COUNTER))
    many = ext.run_many(iter(["a", b"", bytearray(b"x")]), repeat=1000)
    assert (many.values, many.packets) == ([1999, 1 << 40, 2000], [b"b", b"", b"y"])
    assert repr(many).startswith("<Batch of 3 packets, ")
    assert ext.run_many([]) == unibpf.Batch([], [], 0)


def test_the_port_and_tail_calls(here, c):
    ext = here.load(c('SEC("xdp") int f(struct xdp_md *c) { return -c->ingress_ifindex; }'))
    assert ext.run_many(["a", "b"], port=7).values == [2**32 - 7] * 2
    packets = [bytes([first]) * 14 for first in (0, 1, 2, 3, 3, 7, 128, 255)]
    one, other = (here.load("tests/programs/tail_calls.c", "start") for _ in range(2))
    assert one.run_many(packets).values == [other.run(packet).value for packet in packets]


@pytest.mark.unibpf(budget=10_000)
def test_a_fault_names_its_packet_and_ends_the_series(guest, engine, c):
    text = """MAIN {
        volatile char *data = ctx->data;
        while (data + 1 <= ctx->data_end && *data == 'x');
        return 5;
    }"""
    ext = guest.load(c(text), engine=engine)
    with pytest.raises(unibpf.Fault, match=r"entry was stopped at packet 70: .* budget"):
        ext.run_many(["a"] * 70 + ["x", "a"])
    assert (ext.status.runs, ext.status.faults) == (71, 1)
    assert ext.run_many(["a"]).values == [5]


def test_a_long_series_is_answered_in_parts(here, c):
    here.load(c(COUNTER))
    number = here.extensions[-1].id
    here.command(f"batch-load 5 0 {batch.pack([b'a']).hex()}")
    done, _, results = map(int, here.command(f"batch-run {number} {2**60} 0").split())
    assert 0 < done < 2**60
    assert not results


@pytest.mark.parametrize(
    ("packets", "options", "message"),
    [
        (b"abc", {}, "a list of packets, not bytes"),
        (None, {}, "a list of packets, not NoneType"),
        (["a", 7], {}, "packet 1 must be bytes or text"),
        ([bytes(65535)], {}, "packet 0 has 65535 bytes"),
        ([bytes(65534)] * 513, {}, "at most 1048576 packets and 32 MiB"),
        (["a"], {"repeat": 0}, "repeat must be"),
        (["a", "b"], {"repeat": 2**63}, "too many"),
        (["a"], {"port": -1}, "port must be"),
    ],
)
def test_bad_input(here, c, packets, options, message):
    with pytest.raises(unibpf.Error, match=message):
        here.load(c(COUNTER)).run_many(packets, **options)


@pytest.mark.parametrize("packets", ["01", "0200000061", "ffffffff00", "00000000ff"])
def test_the_guest_refuses_a_malformed_batch(here, c, packets):
    ext = here.load(c(COUNTER))
    with pytest.raises(unibpf.Error, match="malformed"):
        here.command(f"batch-load {len(packets) // 2} 0 {packets}")
    with pytest.raises(unibpf.Error, match="no batch"):
        here.command(f"batch-run {ext.id} 1 0")
