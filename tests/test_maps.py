from errno import E2BIG, EEXIST, EINVAL, ENOENT, ENOSPC

import pytest

from tests.support import ORDER
from unibpf import Error, MissingKey

LOOKUP, UPDATE, DELETE = range(3)
ANY, NOEXIST, EXIST = range(3)


@pytest.fixture
def operate(guest, engine):
    """Has a program use a map of eight entries. Returns its result and its value."""

    def load(kind):
        ext = guest.load("tests/programs/map_operations.c", kind, engine=engine)

        def operate(operation, key=0, value=0, flags=ANY):
            *_, value, result = ORDER.unpack(
                ext.run(ORDER.pack(operation, flags, key, value, 0)).data
            )
            return result, value

        return operate, ext.maps[f"{kind}_map"]

    return load


@pytest.mark.parametrize("kind", ["array", "percpu_array"])
def test_arrays(operate, kind):
    do, table = operate(kind)
    assert [do(LOOKUP, 7, 1), do(LOOKUP, 8)] == [(1, 0), (0, 0)]
    assert [do(UPDATE, 7, 5, flags)[0] for flags in range(4)] == [0, -EEXIST, 0, -EINVAL]
    assert [do(UPDATE, 8)[0], do(DELETE, 0)[0]] == [-E2BIG, -EINVAL]
    assert list(table.values()) == [0] * 7 + [5]


@pytest.mark.parametrize("kind", ["hash", "percpu_hash", "lru_hash", "lru_percpu_hash"])
def test_hashes(operate, kind):
    do, table = operate(kind)
    assert [do(UPDATE, 1, 5, f)[0] for f in (EXIST, NOEXIST, NOEXIST, EXIST, 3)] == (
        [-ENOENT, 0, -EEXIST, 0, -EINVAL]
    )
    assert [do(LOOKUP, 1), do(DELETE, 1), do(DELETE, 1)] == [(1, 5), (0, 0), (-ENOENT, 0)]
    results = [do(UPDATE, key, key)[0] for key in range(20)]
    assert results == [0] * 8 + [0 if "lru" in kind else -E2BIG] * 12
    assert len(table) == 8
    assert do(UPDATE, 19 if "lru" in kind else 0, 1, EXIST)[0] == 0


def test_an_lru_map_keeps_what_is_in_use(operate):
    do, table = operate("lru_hash")
    for key in range(100):
        do(UPDATE, key, key)
        assert do(LOOKUP, 0)[0] == 1
    assert 1 not in table


def test_the_longest_prefix_wins(operate):
    def key(length, *address):
        return length | int.from_bytes(bytes(address), "little") << 32

    do, _ = operate("lpm_trie")
    for value, prefix in enumerate([key(0), key(8, 10), key(9, 10, 128), key(32, 10, 0, 0, 1)]):
        do(UPDATE, prefix, value)
    asked = [key(32, 9), key(32, 10, 127), key(32, 10, 200), key(32, 10, 0, 0, 1), key(8, 10, 200)]
    assert [do(LOOKUP, each)[1] for each in asked] == [0, 1, 2, 3, 1]
    assert [do(DELETE, key(9, 10, 255))[0], do(LOOKUP, key(32, 10, 200))[1]] == [0, 1]
    assert do(UPDATE, key(33))[0] == -EINVAL
    assert [do(UPDATE, key(8, n))[0] for n in range(6)] == [0] * 5 + [-ENOSPC]


@pytest.mark.parametrize(("kind", "order"), [("queue", range(1, 9)), ("stack", range(8, 0, -1))])
def test_queues_and_stacks(operate, kind, order):
    do, values = operate(kind)
    assert do(DELETE, value=9) == (-ENOENT, 0)
    assert [do(UPDATE, value=n)[0] for n in range(9)] == [0] * 8 + [-E2BIG]
    values.push(8, EXIST)
    assert list(values) == list(order)
    assert [do(LOOKUP)[1], do(DELETE)[1], values.pop(), len(values)] == [order[0], *order[:2], 6]


TYPED = """
    struct flow { __u32 address; __u16 port; __u8 kind : 3; __s8 step : 5; };
    struct stats { __s64 balance; char name[6]; __u16 seen[2]; union { __u32 a; __u16 b; }; };
    MAP(flows, HASH, 4, struct flow, struct stats);
    MAP(numbers, HASH, 100000, __u32, __s16);
    MAP(slots, ARRAY, 4, __u32, __u8);
    struct stats latest;
    MAIN {
        struct flow key;
        __builtin_memset(&key, 0, sizeof(key));
        key.address = 1, key.port = 80, key.kind = 5, key.step = -3;
        struct stats *found = bpf_map_lookup_elem(&flows, &key);
        if (!found)
            return 0;
        found->seen[1]++;
        latest = *found;
        return -found->balance + found->name[1] + found->b;
    }
"""


@pytest.fixture
def typed(guest, c):
    return guest.load(c(TYPED))


def test_structs_are_typed_from_btf(typed):
    flows, key = typed.maps["flows"], {"address": 1, "port": 80, "kind": 5, "step": -3}
    flows[key] = {"balance": -1000, "name": "ab", "a": 0x10002}
    assert typed.run().value == 1000 + ord("b") + 2
    ((found, value),) = flows.items()
    assert found == key
    assert (value.balance, value.name, value["seen"]) == (-1000, b"ab\0\0\0\0", (0, 1))
    assert flows[found] == flows[bytes(found)] == flows[1, 80, 5, -3] == typed.globals["latest"]
    assert repr(found) == "flow(address=1, port=80, kind=5, step=-3)"


def test_a_map_is_a_mapping(typed):
    numbers = typed.maps["numbers"]
    numbers.update({1: -1, 2: 2, 3: 3})
    assert (numbers.pop(3), numbers.get(3), 2 in numbers, len(numbers)) == (3, None, True, 2)
    assert numbers.lookup([2, 9, 1]) == [2, None, -1]
    assert dict(numbers) == {1: -1, 2: 2}
    assert repr(numbers) == "<hash map numbers: 100000 of u32 -> s16>"
    with pytest.raises(MissingKey, match="numbers has no key 9"):
        del numbers[9]
    numbers.clear()
    assert not numbers


def test_many_entries_go_in_batches(typed):
    entries = {key * 7919: key % 30000 for key in range(100_000)}
    numbers = typed.maps["numbers"]
    numbers.update(entries)
    assert numbers.dump() == entries
    assert numbers.delete(list(entries)[::2]) == 50_000
    assert numbers.lookup(entries) == [
        None if i % 2 == 0 else v for i, v in enumerate(entries.values())
    ]


@pytest.mark.parametrize(
    ("name", "key", "value", "cause"),
    [
        ("numbers", 2**32, 0, "u32 takes an integer from 0 to 4294967295"),
        ("numbers", -1, 0, "u32 takes an integer"),
        ("numbers", 1, 40000, "s16 takes an integer from -32768 to 32767"),
        ("numbers", 1, 1.5, "s16 takes an integer"),
        ("numbers", b"abc", 1, "takes 4 bytes, not 3"),
        ("slots", 4, 1, "has 4 entries, so it has no index 4"),
        ("flows", {"kind": 8}, {}, "kind takes an integer from 0 to 7"),
        ("flows", {"prot": 8}, {}, "has the fields address, port"),
        ("flows", {}, {"name": "too long"}, "takes 6 bytes, not 8"),
        ("flows", {}, {"a": 1, "b": 2}, "contradicts"),
    ],
)
def test_nothing_is_cut_to_fit(here, c, name, key, value, cause):
    table = here.load(c(TYPED)).maps[name]
    before = table.dump()
    with pytest.raises(Error, match=cause):
        table[key] = value
    assert table.dump() == before


def test_a_full_map_says_how_far_a_batch_got(typed):
    with pytest.raises(Error, match=r"full, at 4 entries \(E2BIG\), after 4 entries were stored"):
        typed.maps["flows"].update([({"port": port}, {}) for port in range(9)])


def test_the_largest_keys_values_and_globals(guest, engine, c):
    text = """
        MAP(big, HASH, 3, char[512], char[65536]);
        char key[512], area[300000];
        MAIN { char *value = bpf_map_lookup_elem(&big, key); return value ? value[65535] : 0; }
    """
    ext = guest.load(c(text), engine=engine)
    entries = {bytes([n]) * 512: bytes([n + 1]) * 65536 for n in range(3)}
    ext.maps["big"].update(entries)
    ext.globals["key"], ext.globals["area"] = b"\2" * 512, b"xyz" * 100_000
    assert ext.run().value == 3
    assert ext.maps["big"].dump() == entries
    assert ext.globals["area"] == b"xyz" * 100_000


def test_a_hash_of_maps(guest, engine, c):
    text = """
        struct inner { __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 2);
                       __type(key, int); __type(value, __u64); };
        struct inner red SEC(".maps"), blue SEC(".maps");
        MAP(odd, ARRAY, 2, int, __u8);
        struct { __uint(type, BPF_MAP_TYPE_HASH_OF_MAPS); __uint(max_entries, 2);
                 __type(key, __u64); __array(values, struct inner); } outer SEC(".maps");
        MAIN {
            void *inner = bpf_map_lookup_elem(&outer, &(__u64){500});
            __u64 *value = inner ? bpf_map_lookup_elem(inner, &(int){1}) : 0;
            return value ? *value : 0;
        }
    """
    ext = guest.load(c(text), engine=engine)
    ext.maps["red"][1], ext.maps["blue"][1] = 11, 22
    seen = [ext.run().value]
    for choice in ("red", ext.maps["blue"]):
        ext.maps["outer"][500] = choice
        seen.append(ext.run().value)
    assert seen == [0, 11, 22]
    with pytest.raises(Error, match="cannot hold"):
        ext.maps["outer"][500] = "odd"


@pytest.mark.parametrize(
    ("definition", "cause"),
    [
        ("MAP(m, HASH, 0, int, int)", "max_entries is 0"),
        ("MAP(m, ARRAY, 1, __u64, int)", "keys must have 4 bytes"),
        ("MAP(m, HASH, 1, char[513], int)", "limit of 512 bytes"),
        ("MAP(m, HASH, 1, int, char[65537])", "limit of 65536 bytes"),
        ("MAP(m, ARRAY, 300000000, int, __u64)", "2 GiB"),
        ("KEYLESS(m, RINGBUF, 5000)", "power of two"),
    ],
)
def test_a_map_past_the_limits_is_refused(here, c, definition, cause):
    with pytest.raises(Error, match=f"map m cannot be made: .*{cause}"):
        here.load(c(f"{definition}; MAIN {{ return 0; }}"))
