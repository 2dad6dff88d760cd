"""How packets move: their order, their counters, and the elements that know no protocol."""

import pytest

import unibpf
from tests.support import send_bundle
from unibpf.net import bundle
from unibpf.toolchain.keys import signing_key

FRAMES = [bytes([n % 256, n // 256]) * 30 for n in range(1000)]


def through(click, middle, packets=FRAMES):
    pipeline = click(f"in :: FromDump(-) -> {middle} -> out :: ToDump(-)")
    return pipeline.process(packets, "in", "out")


def test_devices_in_every_guest(guest):
    pipeline = guest.load_pipeline(
        unibpf.Configuration("FromDevice(0) -> c :: Counter -> ToDevice(1)")
    )
    assert pipeline.process(FRAMES, 0, 1) == FRAMES
    assert pipeline["c"].counters == (1000, [1000], {}, {"count": 1000, "byte_count": 60000})


def test_paths_that_part_and_meet_keep_the_order(click):
    text = "s :: RoundRobinSwitch -> Null -> Null -> m :: Null; s[1] -> m; s[2] -> Null -> m; m"
    assert through(click, text) == FRAMES


def test_copies_come_in_clicks_order(click):
    text = "s :: RoundRobinSwitch -> t :: Tee -> Strip(1) -> m :: Null; t[1] -> m; s[1] -> m; m"
    expected = [
        each for a, b in zip(FRAMES[::2], FRAMES[1::2], strict=True) for each in (a[1:], a, b)
    ]
    assert through(click, text) == expected


def test_a_copy_has_the_stripped_bytes_and_the_paint(click):
    text = """Strip(9) -> Paint(3) -> t :: Tee; t[1] -> Discard;
        t -> p :: PaintTee(3) -> Discard; p[1] -> Unstrip(9)"""
    assert through(click, text) == FRAMES


def test_new_room_holds_nothing_of_earlier_packets(click):
    pipeline = click("""a :: FromDump(-) -> Unstrip(20)
        -> XDP(tests/programs/net.c, FUNCTION scribble) -> Discard;
        b :: FromDump(-) -> Unstrip(20) -> out :: ToDump(-)""")
    pipeline.feed(FRAMES, "a")
    assert pipeline.process(FRAMES, "b", "out") == [bytes(20) + frame for frame in FRAMES]


@pytest.mark.parametrize("loop", ["p :: Null -> p; Idle", "t :: Tee; t[0], t[1] -> t; Idle"])
def test_a_packet_in_a_cycle_is_dropped(click, loop):
    pipeline = click(f"FromDevice -> {loop} -> Discard; FromDevice(1) -> ToDevice(1)")
    pipeline.feed(FRAMES[:100])
    assert any(
        {"caught in a cycle", "copied too often"} & set(e.counters.drops) for e in pipeline.values()
    )
    assert pipeline.process(FRAMES, 1, 1) == FRAMES


def test_runts_and_jumbo_frames_are_counted(click):
    pipeline = click("from :: FromDevice -> ToDevice")
    assert pipeline.process(
        [b"", bytes(13), bytes(14), bytes(1600), bytes(1601), bytes(99999)]
    ) == [bytes(14), bytes(1600)]
    assert pipeline["from"].counters.drops == {"too short": 2, "too long": 2}


def test_a_file_may_have_packets_of_any_size(click):
    packets = [b"", *(bytes([n]) * size for n in range(40) for size in (9000, 65534, 1))]
    assert through(click, "t :: Tee; t[1] -> Discard; t", packets) == packets


def test_each_reader_of_a_device_gets_every_frame(click):
    pipeline = click("FromDevice(0) -> ToDevice(1); FromDevice(0) -> Strip(2) -> ToDevice(2)")
    assert pipeline.process(FRAMES, 0, 1) == FRAMES
    assert len(pipeline.collect(2)) == 1000


def test_a_queue_holds_only_what_cannot_be_pulled(click):
    assert through(click, "Tee -> Queue(1) -> Null") == FRAMES
    pipeline = click("FromDevice -> q :: Queue(10) -> Null -> Idle")
    pipeline.feed(FRAMES)
    assert pipeline["q"].counters[2:] == (
        {"the queue is full": 990},
        {"length": 10, "highwater_length": 10},
    )


def test_a_hash_switch(click):
    pipeline = click("FromDevice -> h :: HashSwitch(0, 2) => ToDevice(0), ToDevice(1), ToDevice(2)")
    assert pipeline.process(FRAMES, 0, 2) == [each for each in FRAMES if sum(each[:2]) % 3 == 2]


def test_a_source_and_print(click):
    pipeline = click(r"""InfiniteSource(DATA "ab\<1b>", LENGTH 10, LIMIT 20000, STOP true)
        -> Print("a\<1b>", 6) -> Print(CONTENTS ASCII) -> Print(ACTIVE false) -> Discard""")
    lines = []
    pipeline.run(say=lines.append)
    assert lines[0] == r"a\x1b:   10 | 61621b61 621b"
    assert lines[-1] == "  10 |  ab.ab.ab .a"
    assert (len(lines), pipeline.stops) == (40000, 1)


def test_the_driver_manager(click):
    lines = []
    click("""InfiniteSource(LIMIT 7, STOP true) -> c :: Counter -> Discard;
        DriverManager(pause, print "seen", print c.count, read c.byte_count, stop, print c.count)
    """).run(say=lines.append)
    assert lines == ["seen", "7", "c.byte_count:\n483"]


def test_only_a_signed_pipeline_runs(guest):
    configuration = unibpf.Configuration("Idle -> Discard")
    data = bundle.sign(configuration, guest.spec, signing_key(None))
    for bad, cause in (
        (bundle.sign(configuration, guest.spec, unibpf.Key()), "does not trust"),
        (data[:200] + bytes([data[200] ^ 1]) + data[201:], "signature is wrong"),
        (bytes(unibpf.sign("programs/hash.c")), "not the bundle of a pipeline"),
    ):
        with pytest.raises(unibpf.Error, match=cause):
            guest.command(f"net-load {len(bad)} 0 {bad.hex()}")
    with pytest.raises(unibpf.Error, match="bundle of a pipeline, not of a program"):
        send_bundle(guest, data)
    guest.load_pipeline(configuration)
    with pytest.raises(unibpf.Error, match="already has a pipeline"):
        guest.load_pipeline(configuration)
