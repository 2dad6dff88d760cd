"""Replication through a real redis-server."""

import os
import random
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, closing, contextmanager

import pytest
import redis

import unibpf
from programs.net.failover import run as failover
from tests.support import WORDS, boot, cli, eventually, start_vm
from unibpf import Error, Replica
from unibpf.cli import main
from unibpf.guests.remote import connect_when_free
from unibpf.state import lease, scan

TABLE = "MAP(table, %s, %d, __u32, %s); __u64 total; MAIN { return 0; }"


@pytest.fixture(autouse=True)
def long_leases(monkeypatch):
    """So that none lapses because the machine is busy."""
    monkeypatch.setattr(lease, "_SECONDS", 3600)


@pytest.fixture
def folder(tmp_path_factory):
    """With a short path, for a socket."""
    return tmp_path_factory.mktemp("r")


@pytest.fixture
def store(folder):
    with failover.own_store(folder) as url:
        yield url


@pytest.fixture
def join(folder):
    """Gives a new guest's extension, and its replica, which works only when told."""
    with ExitStack() as held:

        def join(name, program=WORDS, maps=("counts",), guest=None, **options):
            if not guest:
                guest = held.enter_context(unibpf.local())
                guest.load(program)
            (ext,) = guest.extensions
            ext.guest = guest
            options = {"store": f"unix://{folder}/redis", "group": "g", "name": name} | options
            return ext, held.enter_context(closing(Replica(guest, ext.name, maps, **options)))

        yield join


def counts(ext):
    return {key.rstrip(b"\0").decode(): value for key, value in ext.maps["counts"].items()}


@pytest.fixture
def pair(join):
    """For a store that is running."""

    def pair():
        (first, a), (second, b) = join("a"), join("b")
        first.run(b"x")
        a.promote()
        b.sync()
        assert (a.role, b.role, counts(second)) == ("active", "standby", {"x": 1})
        return first, a, second, b

    return pair


@pytest.mark.parametrize("kind", ["HASH", "LRU_HASH", "ARRAY", "PERCPU_HASH"])
def test_a_standby_follows_every_change(store, join, c, kind):
    program, numbers = c(TABLE % (kind, 6000, "struct { char bytes[21]; }")), random.Random(1)
    (first, a), (second, b) = (join(name, program, ["table"]) for name in "ab")
    table = first.maps["table"]
    a.promote()
    for size in (5000, 0, 1, 300, 5000, 2):
        keys = numbers.sample(range(20000 if kind == "LRU_HASH" else 6000), size)
        table.update({key: numbers.randbytes(21) for key in keys})
        if kind != "ARRAY":
            table.delete(numbers.sample(range(6000), size // 2))
        a.sync()
        b.sync()
        assert second.maps["table"].dump() == table.dump()


def test_a_trie_and_the_largest_entries(store, join, c):
    text = "struct k { __u32 n, a; }; MAP(trie, LPM_TRIE, 9, struct k, int);"
    program = c(text + TABLE % ("HASH", 256, "struct { char bytes[1020]; }"))
    (first, a), (second, b) = (join(name, program, ["table", "trie"]) for name in "ab")
    a.promote()
    b.sync()
    first.maps["table"].update({n: bytes([n]) * 1020 for n in range(256)})
    first.maps["trie"].update({(8, 10): 1, (16, 10): 2})
    a.sync()
    b.sync()
    for name in ("table", "trie"):
        assert second.maps[name].dump() == first.maps[name].dump() != {}


def test_only_changes_travel(store, pair):
    first, a, second, b = pair()
    first.maps["counts"].update({str(n): n for n in range(1000)})
    a.sync()
    first.run(b"x")  # which writes through a pointer
    a.sync()
    a.sync()
    with redis.Redis.from_url(store) as client:
        rounds = client.xrange("unibpf:1:g:log")
    assert (len(rounds), len(rounds[-1][1][b"+counts"])) == (3, 24)
    b.sync()
    assert counts(second) == counts(first)


def test_a_full_map_that_changes_during_a_scan(store, join, c, monkeypatch):
    """The scan finds the old entries in its first blocks, and new ones in the later."""
    program = c(TABLE % ("LRU_HASH", 8192, "__u64"))
    (first, a), (second, b) = (join(name, program, ["table"]) for name in "ab")
    table, unhex, turns = first.maps["table"], scan.unhex, iter(range(1, 100))
    table.update(dict.fromkeys(range(8192), 0))
    numbers = random.Random(1)
    a.promote()
    b.sync()

    def churn(*arguments):
        monkeypatch.setattr(scan, "unhex", unhex)
        start = 8192 * next(turns)
        table.update(dict.fromkeys(range(start, start + 8192), 1))
        return unhex(*arguments)

    for _ in range(8):
        table.update(dict.fromkeys(numbers.sample(range(1 << 20, 1 << 30), 100), 2))
        monkeypatch.setattr(scan, "unhex", churn)
        for _ in range(2):
            a.sync()
            b.sync()
        assert second.maps["table"].dump() == table.dump()


def test_nobody_publishes_before_a_promotion(store, join):
    ext, a = join("a")
    ext.run(b"x")
    a.sync()
    with redis.Redis.from_url(store) as client:
        assert (a.role, client.keys()) == ("waiting", [b"unibpf:1:g:replica:a"])


def test_a_restarted_guest_restores_before_it_publishes(store, pair, join):
    _, a, second, b = pair()
    a.close()
    again, a = join("a")
    again.run(b"early")
    a.sync()
    again.run(b"x")
    a.sync()
    b.sync()
    assert (a.role, counts(again), counts(second)) == ("active", {"x": 2}, {"x": 2})


def test_a_restarted_replica_does_not_take_its_guest_back(store, pair, join):
    first, a, second, b = pair()
    a.close()
    first.run(b"x")
    join("a", guest=first.guest)[1].sync()
    b.sync()
    assert counts(first) == counts(second) == {"x": 2}


def test_a_promotion_fences_the_old_active_one(store, pair):
    first, a, second, b = pair()
    first.run(b"published")
    a.sync()
    first.run(b"lost")
    second.run(b"own")
    b.promote()
    a.sync()
    assert (a.role, b.role) == ("standby", "active")
    assert counts(first) == counts(second) == {"x": 1, "published": 1, "own": 1}


def test_a_round_that_a_promotion_overtakes_is_not_stored(store, pair, monkeypatch):
    first, a, second, b = pair()
    first.run(b"late")
    take_in = scan.Scan.take_in

    def overtaken(self, blocks):
        monkeypatch.setattr(scan.Scan, "take_in", take_in)
        b.promote()
        return take_in(self, blocks)

    monkeypatch.setattr(scan.Scan, "take_in", overtaken)
    with pytest.raises(Error, match="changed during a round"):
        a.sync()
    a.sync()
    assert counts(first) == counts(second) == {"x": 1}


def test_a_standby_that_is_far_behind_catches_up(store, pair):
    first, a, second, b = pair()
    del first.maps["counts"]["x"]
    for _ in range(110):
        first.run(b"y")
        a.sync()
    b.sync()
    assert counts(second) == {"y": 110}


@pytest.mark.parametrize("saved", [False, True], ids=["empty", "older"])
def test_a_store_that_loses_its_contents_takes_nothing_from_a_guest(folder, pair, saved):
    with failover.own_store(folder) as url:
        first, a, second, b = pair()
        if saved:
            with redis.Redis.from_url(url) as client:
                client.save()
        first.run(b"x")
        a.sync()
        b.sync()
    first.run(b"meanwhile")
    with pytest.raises(Error, match="the store has failed"):
        a.sync()
    assert "stalled" in repr(a)
    with failover.own_store(folder):
        b.sync()
        assert counts(second) == {"x": 2}
        a.sync()
        b.sync()
    assert (a.role, a.error, counts(second)) == ("active", None, {"x": 2, "meanwhile": 1})


@pytest.mark.parametrize("saved", [False, True], ids=["empty", "older"])
@pytest.mark.parametrize("told", [False, True], ids=["missed", "seen"])
def test_a_store_that_loses_a_promotion_takes_nothing_from_a_guest(folder, pair, join, saved, told):
    with failover.own_store(folder) as url:
        first, a, second, b = pair()
        if saved:
            with redis.Redis.from_url(url) as client:
                client.save()
        second.run(b"two")
        b.promote()
        third, c = join("c")
        for each in (c, a) if told else (c,):
            each.sync()
    second.run(b"outage")
    first.run(b"deposed")
    with failover.own_store(folder):
        a.sync()
        c.sync()
        assert (a.role, counts(third)) == ("waiting" if told else "active", {"x": 1, "two": 1})
        for each in (b, a, c):
            each.sync()
    assert (a.role, b.role) == ("standby", "active")
    assert counts(first) == counts(second) == counts(third) == {"x": 1, "two": 1, "outage": 1}


def test_a_name_has_one_holder_and_only_a_held_one_is_promoted(
    store, pair, join, monkeypatch, capsys
):
    monkeypatch.setattr(lease, "_PATIENCE", 0.1)
    _, a, _, b = pair()
    assert main(["state", "promote", "--store", store, "--group", "g", "typo"]) == 2
    assert "no replica named typo is running" in capsys.readouterr().err
    ext, twin = join("b")
    with pytest.raises(Error, match="has another replica named b"):
        twin.promote()
    a.sync()
    assert (a.role, counts(ext)) == ("active", {})
    b.close()
    twin.sync()
    assert counts(ext) == {"x": 1}


def test_a_lease_is_renewed_until_its_replica_has_gone(store, join, monkeypatch):
    monkeypatch.setattr(lease, "_SECONDS", 0.2)
    monkeypatch.setattr(lease, "_PATIENCE", 30)
    ext, heir = join("b")
    dropped = Replica(ext.guest, ext.name, ["counts"], store=store, group="g", name="b")
    dropped.sync()
    with redis.Redis.from_url(store) as client:
        client.delete("unibpf:1:g:replica:b")
        eventually(lambda: client.exists("unibpf:1:g:replica:b"))
    del dropped  # like one that is killed, it does not free its name
    heir.sync()
    assert heir.rounds == 1


@pytest.mark.parametrize(("address", "least"), [("ssh://127.0.0.1/s", 2), ("/s", 0.05)])
def test_rounds_that_log_in_are_further_apart(monkeypatch, address, least):
    replica, pauses = Replica(address, "e", ["m"], store="unix:///s", group="g", name="a"), []
    monkeypatch.setattr(replica, "sync", lambda: None)
    monkeypatch.setattr(replica._stop, "wait", lambda pause: pauses.append(pause) or pause)
    replica.run()
    assert pauses == [0, least]


def test_a_replace_does_not_end_replication(store, pair, c):
    first, a, second, b = pair()
    text = "MAP(before, HASH, 4, int, int); MAP(counts, HASH, 1024, char[16], __u64);"
    first.replace(c(text + "MAIN { return 0; }"))
    first.maps["counts"]["y"] = 5
    a.sync()
    b.sync()
    assert counts(second) == {"x": 1, "y": 5}


def test_other_maps_or_a_damaged_store_change_nothing(store, pair, join, c):
    pair()
    ext, other = join("c", c("MAP(counts, HASH, 1024, char[16], __s64); MAIN { return 0; }"))
    ext.maps["counts"]["own"] = 1
    with pytest.raises(Error, match="the group g has other maps"):
        other.sync()
    with redis.Redis.from_url(store) as client:
        client.hset("unibpf:1:g:map:counts", "short", "1")
    fresh, late = join("d")
    with pytest.raises(Error, match="malformed entry for counts"):
        late.sync()
    assert (counts(ext), counts(fresh)) == ({"own": 1}, {})


def test_what_cannot_be_replicated(store, join, c):
    with pytest.raises(Error, match="total is a global; only hashes"):
        join("a", maps=["total"])[1].sync()
    with pytest.raises(Error, match="1028 bytes, and the limit"):
        join("b", c(TABLE % ("HASH", 2, "char[1024]")), ["table"])[1].sync()
    with pytest.raises(Error, match="a store is redis://") as caught:
        join("a", store="http://:secret@127.0.0.1")
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "lie", [b"0 1", b"", b"0 1 00\nend 1", b"999 1 \nend 1", b"0 %d \nend 1" % 2**64, None]
)
def test_a_malformed_or_endless_scan_is_an_error(store, join, monkeypatch, lie):
    ext, a = join("a")
    request = ext._console.request

    def lying(command, data=b""):
        if not command.startswith("map-changes"):
            return request(command, data)
        return b"%d 1" % (int(command.split()[-1]) + 1) if lie is None else lie

    monkeypatch.setattr(ext._console, "request", lying)
    with pytest.raises(Error, match="map-changes is malformed"):
        a.promote()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("map-changes 1 1 0 0 0000000000000000", "usage"),
        (f"map-changes 1 1 65536 0 {'00' * 16}", "usage"),
        ("map-changes 1 1 2 2147483647 0000000000000000", "usage"),
        ("map-changes 1 1 1 0 00", "not whole records"),
        ("ext-renew 1 jit 0000000000000000 {size} 0 {data}", "no such map or global"),
    ],
)
def test_the_guest_refuses_a_bad_scan_or_renewal(here, words, cause):
    ext = here.load(WORDS)
    data = bytes(ext.bundle)
    with pytest.raises(Error, match=cause):
        here.command(words.format(size=len(data), data=data.hex()))
    assert ext.run(b"a").value == 1


def test_the_date_is_the_same_in_every_guest(c):
    for start in (unibpf.local, boot):
        with start() as guest:
            ext = guest.load(c("MAIN { return bpf_ktime_get_tai_ns(); }"))
            assert abs(ext.run().value / 1e9 - time.time()) < 60


def test_the_example(capsys):
    failover.main()
    assert [line.split()[-1] for line in capsys.readouterr().out.splitlines()] == ["1000"] * 3


def test_a_nat_outlasts_a_frozen_store_and_then_its_own_death(store):
    with (
        failover.nat() as active,
        failover.nat() as standby,
        failover.replica(active, "a", store, timeout=1) as a,
        failover.replica(standby, "b", store) as b,
        redis.Redis.from_url(store) as client,
    ):
        server = client.info()["process_id"]
        eventually(lambda: a.rounds and b.rounds)
        assert cli("state", "promote", "--store", store, "--group", "nat", "a").returncode == 0
        ports = active.ask(range(1000, 1100))
        eventually(lambda: a.role == "active")
        os.kill(server, signal.SIGSTOP)
        eventually(lambda: a.error)
        ports += active.ask(range(1100, 1200))
        os.kill(server, signal.SIGCONT)
        assert len(ports) == 200
        maps, copies = (each.guest.pipeline["nat"].maps for each in (active, standby))
        eventually(lambda: len(copies["slots"]) == 200)
        eventually(lambda: copies["bindings"].dump_bytes() == maps["bindings"].dump_bytes())
        active.kill()
        b.promote()
        assert standby.answer(ports) == list(range(1000, 1200))
        new = standby.ask(range(1000, 1300))
        assert (new[:200], len(set(new))) == (ports, 300)


def test_the_nat_mends_maps_that_disagree():
    with failover.nat() as nat:
        nat.ask([1000, 1001])
        nat.guest.pipeline["nat"].maps["bindings"].clear()
        assert nat.answer(nat.ask([1000, 1001])) == [1000, 1001]


@contextmanager
def replicating(socket, store):
    command = [sys.executable, "-m", "unibpf", "state", "replicate", "-u", socket, "count_words"]
    command += ["counts", "--group", "g", "--name", "c"]
    environment = os.environ | {"UNIBPF_STORE": store}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout
        finally:
            process.terminate()
    assert process.returncode == 0


def test_the_command_shares_the_console_and_follows_a_restart(store, pair, folder):
    pair()
    link, vms = folder / "console", [start_vm(), start_vm()]
    try:
        for vm in vms:
            with unibpf.connect(vm.socket) as guest:
                guest.load(WORDS)
        link.symlink_to(vms[0].socket)
        with replicating(link, store) as lines:
            assert [next(lines), next(lines)] == ["restored counts with 1\n", "standby\n"]
            vms[0].stop()
            assert next(lines).startswith("stalled: ")
            link.unlink()
            link.symlink_to(vms[1].socket)
            assert "standby\n" in lines
            with connect_when_free(link, 30) as guest:
                assert counts(guest.extensions[0]) == {"x": 1}
    finally:
        for vm in vms:
            vm.stop()


def test_the_command_waits_for_a_store_that_is_down(folder):
    vm = start_vm()
    try:
        with unibpf.connect(vm.socket) as guest:
            guest.load(WORDS)
        with replicating(vm.socket, f"unix://{folder}/redis") as lines:
            assert next(lines).startswith("stalled: the store has failed")
            with failover.own_store(folder):
                assert "waiting\n" in lines
    finally:
        vm.stop()


def test_a_store_is_not_ready_until_it_listens(folder):
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(folder / "redis"))
        assert not failover.listens(folder / "redis")
        server.listen()
        assert failover.listens(folder / "redis")
