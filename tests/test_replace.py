"""`Extension.replace`: what is kept, what must be migrated, and that it is all or nothing."""

import pytest

import unibpf
from tests.exercise import PROBES
from tests.support import HASH, boot

COUNTER = """
    MAP(counts, {kind}, {entries}, __u32, {value});
    const volatile __u64 step = {step};
    {globals}
    MAIN {{ {body} }}
"""
COUNT = """
    __u32 key = 0;
    __u64 *count = bpf_map_lookup_elem(&counts, &key);
    total += step;
    return count ? *count += step : 0;
"""
PAIR = "struct { __u32 a; __u32 b; }"


@pytest.fixture
def counter(c):
    defaults = {"kind": "HASH", "entries": 4, "value": "__u64", "step": 1, "body": COUNT}
    return lambda **changes: c(COUNTER.format(**defaults | {"globals": "__u64 total;"} | changes))


def test_state_is_kept_and_constants_are_new(guest, engine, counter):
    ext = guest.load(counter(), engine=engine)
    counts = ext.maps["counts"]
    counts[0] = 10
    ext.run()
    assert ext.replace(counter(step=100, globals="__u32 added = 5; __u64 total = 7;")) is ext
    assert (ext.run().value, counts[0]) == (111, 111)
    assert dict(ext.globals) == {"step": 100, "added": 5, "total": 101}
    assert (guest.extensions, ext.id, ext.engine, ext.status.runs) == ([ext], 1, engine, 2)


@pytest.mark.parametrize("kind", ["HASH", "LRU_HASH", "ARRAY", "PERCPU_HASH"])
def test_a_map_that_grows_keeps_its_entries(here, counter, kind):
    ext = here.load(counter(kind=kind, entries=1000))
    entries = {n: n * n for n in range(1000)}
    ext.maps["counts"].update(entries)
    ext.replace(counter(kind=kind, entries=1001))
    ext.maps["counts"][1000] = 1
    assert ext.maps["counts"].dump() == entries | {1000: 1}


@pytest.mark.parametrize("kind", ["QUEUE", "STACK"])
def test_a_queue_that_grows_keeps_its_order(here, c, kind):
    text = """struct { __uint(type, BPF_MAP_TYPE_%s); __uint(max_entries, %d); __type(value, int); }
        line SEC(".maps"); MAIN { return 0; }"""
    ext = here.load(c(text % (kind, 3)))
    ext.maps["line"].extend([1, 2, 3])
    before = list(ext.maps["line"])
    assert list(ext.replace(c(text % (kind, 9))).maps["line"]) == before


@pytest.mark.parametrize("size", [4096, 8192])
def test_each_record_of_a_ring_buffer_arrives_once(here, c, size):
    text = """KEYLESS(ring, RINGBUF, %d); __u8 n;
        MAIN { n++; return bpf_ringbuf_output(&ring, &n, 1, 0); }"""
    ext = here.load(c(text % 4096))
    ext.run()
    ext.replace(c("MAP(first, ARRAY, 1, int, int);" + text % size)).run()
    assert [(event.map, event.data) for event in here.events()] == [
        ("ring", b"\1"),
        ("ring", b"\2"),
    ]


def test_a_program_array_follows_its_programs_by_name(here, c):
    text = """MAP(jumps, PROG_ARRAY, 2, __u32, __u32); %s
        SEC("executable") long chosen(void *ctx) { return %d; }
        MAIN { bpf_tail_call(ctx, &jumps, 1); return 0; }"""
    ext = here.load(c(text % ("", 1)), "entry")
    ext.maps["jumps"][1] = "chosen"
    ext.replace(c(text % ('SEC("executable") long another(void *ctx) { return 9; }', 2)), "entry")
    assert (ext.run().value, ext.maps["jumps"].dump()) == (2, {1: "chosen"})


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"value": PAIR}, "map counts has changed its layout"),
        ({"value": "__s64"}, "map counts has changed its layout"),
        ({"kind": "LRU_HASH"}, "map counts has changed its layout"),
        ({"entries": 3}, "map counts has fewer entries"),
        ({"globals": "__s64 total;"}, "global total has changed its layout"),
        ({"entries": 10**9}, "2 GiB"),
        ({"body": "return *(long *)ctx->data;"}, "past the end"),
    ],
)
def test_a_replace_that_fails_changes_nothing(guest, counter, changes, cause):
    ext = guest.load(counter())
    ext.maps["counts"][0] = 10
    with pytest.raises(unibpf.Error, match=cause):
        ext.replace(counter(step=5, **changes))
    assert (ext.run().value, ext.globals["total"]) == (11, 1)


def test_fields_that_swap_are_a_change_and_a_new_tag_is_not(here, counter):
    ext = here.load(counter(value="struct one { __u32 a; __u32 b; }"))
    ext.replace(counter(value="struct two { __u32 a; __u32 b; }"))
    with pytest.raises(unibpf.Error, match="changed its layout"):
        ext.replace(counter(value="struct two { __u32 b; __u32 a; }"))


def test_the_type_cannot_change(here):
    with pytest.raises(unibpf.Error, match="has the type tracer, and the old one has executable"):
        here.load(HASH).replace(PROBES, "anywhere")


def test_a_migration_fills_what_has_changed(guest, counter):
    ext = guest.load(counter())
    stale = ext.maps["counts"]
    stale.update({0: 10, 1: 20})
    ext.run()

    def migrate(old, new):
        assert (list(new.maps), set(new.globals)) == (["counts"], set())
        new.maps["counts"].update({key: {"b": count} for key, count in old.maps["counts"].items()})

    ext.replace(counter(value=PAIR), migrate=migrate)
    assert (ext.maps["counts"][1].b, ext.globals["total"]) == (20, 1)
    with pytest.raises(unibpf.Error, match="a replace has changed or removed map counts"):
        stale[0]


def test_a_migration_that_fails_cannot_have_changed_anything(guest, counter):
    ext = guest.load(counter())

    def migrate(old, new):
        new.maps["counts"][0] = {"a": 1}
        old.globals["total"] = 5

    with pytest.raises(unibpf.Error, match="can only read the old"):
        ext.replace(counter(value=PAIR), migrate=migrate)
    with pytest.raises(ZeroDivisionError):
        ext.replace(counter(value=PAIR), migrate=lambda old, new: 1 / 0)
    assert (ext.maps["counts"].dump(), ext.globals["total"]) == ({}, 0)


def test_a_probe_stays_attached_and_misses_no_call(app):
    probe = app.guest.load(PROBES, "pairs").attach("descend", "descend")
    for number in range(20):
        probe.replace(PROBES, ("anywhere", "pairs")[number % 2])
    app.go_on()
    assert probe.attached == ["descend"]
    probe.detach()
    assert probe.globals["entries"] == probe.globals["returns"] == probe.status.runs / 2 > 0


def test_a_hook_stays_attached(vm_app, c):
    text = 'SEC("router") long entry(void *ctx) { return %d; }'
    vm_app.guest.load(c(text % 1)).attach("choose_route").replace(c(text % 2))
    vm_app.go_on()
    assert vm_app.answer == 2


def test_a_vm_gets_back_what_each_replace_has_left(c):
    with boot() as guest:
        bundles = [
            unibpf.sign(c(f"MAP(m{n}, ARRAY, 2000000, __u32, __u64); MAIN {{ return {n}; }}"))
            for n in range(2)
        ]
        ext = guest.load(bundles[0])
        assert [ext.replace(bundles[n % 2]).run().value for n in range(40)] == [0, 1] * 20
