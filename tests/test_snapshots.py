"""Snapshots: every kind of state comes back exactly, or nothing changes."""

import hashlib
import random
import resource
import stat
from concurrent.futures import ThreadPoolExecutor

import pytest

import unibpf
from programs.net.failover.run import CLIENT, SERVER, datagram
from tests.support import WORDS, boot, cli, compile_object, start_vm
from unibpf import Error, Snapshot

ASK = datagram(CLIENT, 2000, SERVER, 53)
EVERYTHING = """
    struct prefix { __u32 length; __u32 address; };
    MAP(hash, HASH, 5000, __u32, __u64);
    MAP(recent, LRU_HASH, 8, __u32, __u64);
    MAP(array, ARRAY, 4, __u32, __u64);
    MAP(trie, LPM_TRIE, 8, struct prefix, __u32);
    KEYLESS(ring, RINGBUF, 4096);
    struct { __uint(type, BPF_MAP_TYPE_QUEUE); __uint(max_entries, 4); __type(value, int); }
        queue SEC(".maps");
    struct { __uint(type, BPF_MAP_TYPE_STACK); __uint(max_entries, 4); __type(value, int); }
        stack SEC(".maps");
    const volatile __u64 step = 1;
    __u64 total, other;
    char large[70000] = {1};
    MAIN { __u64 *value = bpf_map_lookup_elem(&hash, &(__u32){7});
           return (total += step) + (value ? *value : 0); }
"""
PAIR = "MAP(a, HASH, 8, __u32, __u64); MAP(b, %s, %d, __u32, %s); MAIN { return 0; }"
TAILS = """
    SEC("executable") __u64 %s(struct executable_md *ctx) { return %d; }
    SEC("executable") __u64 %s(struct executable_md *ctx) { return %d; }
    struct { __uint(type, BPF_MAP_TYPE_PROG_ARRAY); __uint(max_entries, 4); __type(key, __u32);
             __array(values, __u64(struct executable_md *)); }
        next SEC(".maps") = {.values = {[0] = one, [1] = two}};
    MAIN { bpf_tail_call(ctx, &next, 0); return 0; }
"""


def contents(ext):
    maps = {name: each for name, each in ext.maps.items() if name != "ring"}
    return dict(ext.globals), {
        name: each.dump() if isinstance(each, unibpf.Map) else list(each)
        for name, each in maps.items()
    }


def fill(ext, seed):
    numbers = random.Random(seed)
    ext.maps["hash"].update({n * seed: n for n in range(2000)})
    ext.maps["recent"].update({n + seed: n for n in range(8)})
    ext.maps["array"][seed] = 5
    ext.maps["trie"][8 * seed, 10] = seed
    for name in ("queue", "stack"):
        ext.maps[name].extend([seed, 9])
    ext.globals["large"], ext.globals["total"] = numbers.randbytes(70000), 100 * seed


def test_all_state_moves_to_another_guest(guest, engine, c, tmp_path):
    with unibpf.local() as first:
        source = first.load(c(EVERYTHING))
        fill(source, 1)
        Snapshot.take(source).save(tmp_path / "state")
        expected = contents(source)
    ext = guest.load(c(EVERYTHING), engine=engine)
    held = ext.maps["hash"]
    fill(ext, 2)
    Snapshot.load(tmp_path / "state").restore(ext)
    assert contents(ext) == expected
    assert (ext.run().value, held[7], ext.id, ext.engine) == (108, 7, 1, engine)
    assert stat.S_IMODE((tmp_path / "state").stat().st_mode) == 0o600


def test_what_a_snapshot_lacks_is_left_alone(here, c):
    ext = here.load(c(EVERYTHING))
    fill(ext, 1)
    snapshot, (_, before) = Snapshot.take(ext, ["hash", "total"]), contents(ext)
    fill(ext, 2)
    ext.globals["other"] = 3
    variables, maps = contents(ext)
    snapshot.restore(ext)
    assert contents(ext) == (variables | {"total": 100}, maps | {"hash": before["hash"]})
    with pytest.raises(Error, match="no map or writable global step; it has: "):
        Snapshot.take(ext, ["step"])


def test_programs_in_a_map_are_found_again_by_name(here, c):
    ext = here.load(c(TAILS % ("one", 1, "two", 2)), "entry")
    ext.maps["next"][0] = "two"
    del ext.maps["next"][1]
    swapped = here.load(c(TAILS % ("two", 2, "one", 1)), "entry")
    Snapshot.take(ext).restore(swapped)
    assert (swapped.maps["next"].dump(), swapped.run().value) == ({0: "two"}, 2)


def test_an_object_without_btf(here, c, tmp_path):
    path = compile_object(c("static __u64 n; MAIN { return ++n; }"), tmp_path / "bare.o")
    ext = here.load(path)
    ext.run(repeat=5)
    snapshot = Snapshot.take(ext)
    ext.run(repeat=5)
    snapshot.restore(ext)
    assert ext.run().value == 6


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PAIR % ("HASH", 8, "__s64"), "b has changed its layout"),
        (PAIR % ("ARRAY", 8, "__u64"), "its b is a lru_hash, and the program's a array"),
        (PAIR % ("LRU_HASH", 2, "__u64"), "b has room for 2, not for 3"),
        ("MAP(a, HASH, 8, __u32, __u64); MAIN { return 0; }", "no map or writable global b"),
    ],
    ids=["layout", "type", "room", "missing"],
)
def test_a_mismatched_snapshot_changes_nothing(here, c, text, cause):
    source = here.load(c(PAIR % ("HASH" if "layout" in cause else "LRU_HASH", 8, "__u64")))
    source.maps["a"][1] = 1
    source.maps["b"].update({1: 1, 2: 2, 3: 3})
    ext = here.load(c(text))
    ext.maps["a"][5] = 5
    before = contents(ext)
    with pytest.raises(Error, match=cause):
        Snapshot.take(source).restore(ext)
    assert contents(ext) == before


def test_every_damaged_file_is_refused(here):
    ext = here.load(WORDS)
    ext.run(b"a")
    data = bytes(Snapshot.take(ext))
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :]):
            with pytest.raises(Error, match=r"f (is not a snapshot|is damaged|has version)"):
                Snapshot.parse(damaged, "f")
    body = data[:-32].replace(b'"parts"', b'"parks"')
    with pytest.raises(Error, match="notes are malformed"):
        Snapshot.parse(body + hashlib.sha256(body).digest(), "f")
    with pytest.raises(Error, match="has version 2, and this UniBPF reads version 1"):
        Snapshot.parse(data[:8] + b"\2" + data[9:], "f")


def test_a_failed_save_keeps_the_old_file(here, c, tmp_path):
    path, large = tmp_path / "state", Snapshot.take(here.load(c(EVERYTHING)))
    Snapshot.take(here.load(WORDS)).save(path)
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(Error, match="cannot write"):
            large.save(path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (Snapshot.load(path).program, list(tmp_path.iterdir())) == ("count_words", [path])
    path.write_text("a key")
    with pytest.raises(Error, match="not a snapshot, so it is not overwritten"):
        large.save(path)


def test_restores_give_their_memory_back(c):
    with boot(memory=64) as guest:
        ext = guest.load(c("MAP(big, HASH, 500000, __u64, __u64); MAIN { return 0; }"))
        ext.maps["big"][1] = 2
        snapshot = Snapshot.take(ext)
        for _ in range(6):
            snapshot.restore(ext)
        assert ext.maps["big"].dump() == {1: 2}


def test_packets_flow_while_a_restore_is_staged(click, monkeypatch):
    pipeline = click("FromDevice(0) -> f :: BPFFilter(programs/net/port_filter.c) -> ToDevice(0)")
    pipeline["f"].maps["blocked"].update(dict.fromkeys(range(1, 1025), 0))
    snapshot, passed = Snapshot.take(pipeline["f"]), []
    pipeline["f"].maps["blocked"].clear()
    update = unibpf.Map.update_bytes

    def update_and_send(self, entries):
        update(self, entries)
        passed.extend(pipeline.process([ASK]))

    monkeypatch.setattr(unibpf.Map, "update_bytes", update_and_send)
    snapshot.restore(pipeline["f"])
    assert (len(passed), pipeline.process([ASK])) == (1, [])


def test_another_thread_reads_on_through_restores(click):
    pipeline = click("FromDevice(0) -> f :: BPFFilter(programs/net/port_filter.c) -> ToDevice(0)")
    element = pipeline["f"]
    element.maps["blocked"][23] = 5
    snapshot, seen = Snapshot.take(element), set()
    with ThreadPoolExecutor(1) as pool:
        restoring = pool.submit(lambda: [snapshot.restore(element) for _ in range(30)])
        while not (seen and restoring.done()):
            seen.add((element.maps["blocked"][23], element.globals["blocked_port"]))
    assert (len(restoring.result()), seen) == (30, {(5, 0)})


def test_the_command_line(tmp_path):
    vm, path = start_vm(), tmp_path / "words"
    try:
        with unibpf.connect(vm.socket) as guest:
            guest.load(WORDS).run(b"a")
        saved = cli("state", "save", "-u", vm.socket, "count_words", "-o", path)
        assert saved.stdout == f"Saved to {path}: total, counts\n"
        with unibpf.connect(vm.socket) as guest:
            guest.extensions[0].run(b"a", repeat=5)
        assert cli("state", "restore", "-u", vm.socket, "count_words", path).returncode == 0
        wrong = cli("state", "restore", "-u", vm.socket, "words", path)
        assert wrong.returncode == 2
        assert "no extension words; the guest has: count_words" in wrong.stderr
        with unibpf.connect(vm.socket) as guest:
            assert guest.extensions[0].run(b"a").value == 2
    finally:
        vm.stop()
