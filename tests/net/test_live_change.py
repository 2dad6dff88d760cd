"""Replacing an element's program while packets come."""

import threading

import pytest

import unibpf

NET = "tests/programs/net.c"
FILTER = f"FromDevice -> BPFFilter(ID 1, FILE {NET}, FUNCTION obey) -> ToDevice"


def numbered(count):
    return [b"\2.." + n.to_bytes(4) + bytes(53) for n in range(count)]


def numbers(packets):
    return [int.from_bytes(bytes(packet)[3:7]) for packet in packets]


def test_replaces_between_feeds_lose_and_reorder_nothing(guest):
    pipeline = guest.load_pipeline(unibpf.Configuration(FILTER))
    bundles = [unibpf.sign(NET, "obey", settings={"mark": n}) for n in range(2)]
    feeder = threading.Thread(target=pipeline.feed, args=[numbered(50_000)])
    feeder.start()
    for n in range(50):
        pipeline[1].replace(bundles[n % 2])
    feeder.join()
    assert numbers(pipeline.collect()) == list(range(50_000))
    assert pipeline[1].globals["seen"] == 50_000


def test_packets_wait_for_a_migration(guest):
    pipeline, packets = guest.load_pipeline(unibpf.Configuration(FILTER)), numbered(2100)

    def migrate(old, new):
        assert pipeline.process(packets[:2000]) == []
        assert pipeline[1].counters.own == {"held": 2000}

    pipeline[1].replace(NET, "obey", settings={"mark": 1}, migrate=migrate)
    passed = pipeline.process(packets[2000:])
    assert (numbers(passed), {packet[2] for packet in passed}) == (list(range(2100)), {1})


def test_past_the_limit_the_old_program_goes_on(guest):
    pipeline = guest.load_pipeline(unibpf.Configuration(FILTER))
    with pytest.raises(unibpf.Error, match="2048 packets, so the old program has gone on"):
        pipeline[1].replace(
            NET, "obey", settings={"mark": 1}, migrate=lambda *_: pipeline.feed(numbered(9000))
        )
    passed = pipeline.collect()
    assert (numbers(passed), {packet.data[2] for packet in passed}) == (list(range(9000)), {0})


def test_jumbo_packets_end_a_migration_before_any_is_lost(click):
    pipeline = click(
        FILTER.replace("FromDevice", "a :: FromDump(-)").replace("ToDevice", "b :: ToDump(-)")
    )
    packets = [packet + bytes(8000) for packet in numbered(40)]
    with pytest.raises(unibpf.Error, match="4 jumbo packets"):
        pipeline[1].replace(NET, "obey", migrate=lambda *_: pipeline.feed(packets, "a"))
    assert numbers(pipeline.collect("b")) == list(range(40))


def test_a_migration_cannot_start_another_replace(click):
    element = click(FILTER)[1]
    with pytest.raises(unibpf.Error, match="one replace at a time"):
        element.replace(NET, "obey", migrate=lambda *_: element.replace(NET, "obey"))
