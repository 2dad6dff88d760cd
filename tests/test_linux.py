"""Linux as the oracle: the same object, the same packets, the same results. Nothing is attached."""

import os
import platform
import random
import re
import struct
from pathlib import Path

import pytest

from tests.support import OBJECT_PROGRAMS, ORDER, compile_object
from unibpf.experiments import linux
from unibpf.experiments.packets import packets

pytestmark = pytest.mark.skipif(not linux.available(), reason="Linux's BPF is not allowed here")

WORKLOADS = {
    "stateless.c": ("port_filter", "forward", "checksum", "spread", "scan"),
    "stateful.c": ("count_protocols", "blocklist", "track_flows", "limit_rate", "balance"),
}
XDP_FILTERS = sorted(Path(f"/usr/lib/{platform.machine()}-linux-gnu/bpf").glob("xdpfilt_*.o"))


@pytest.fixture(autouse=True)
def on_one_cpu():
    """A guest has one CPU, so Linux must not spread a per-CPU map over several."""
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(allowed)])
    yield
    os.sched_setaffinity(0, allowed)


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")

    def built(source):
        output = folder / f"{Path(source).stem}.o"
        return output if output.exists() else compile_object(source, output, "-g", "-mcpu=v3")

    return built


@pytest.fixture
def in_linux(capfd):
    def load(path, ext):
        try:
            return linux.KernelProgram(path, *(program.name for program in ext.bundle.programs))
        except OSError:
            if lacking := re.search(r"cannot use helper (\w+)", capfd.readouterr().err):
                pytest.skip(f"this kernel does not offer {lacking[1]}")
            raise

    return load


def compare(ext, kernel, inputs):
    outcomes = set()
    for data in inputs:
        result = ext.run(data)
        assert (result.value, result.data) == kernel.run(data), data.hex()
        outcomes.add((result.value, result.data))
    return outcomes


def entries(ours, theirs):
    """Of a map in both, with Linux's per-CPU values cut down to the CPU in use."""
    size, cpu = ours.value_type.size, min(os.sched_getaffinity(0))
    start = cpu * -(-size // 8) * 8 if "percpu" in ours.type else 0
    keys, values = theirs.dump_batch()
    keys = struct.iter_unpack(f"{theirs.key_size}s", keys)
    values = struct.iter_unpack(f"{theirs.value_size}s", values)
    kernel = {k: v[start : start + size] for (k,), (v,) in zip(keys, values, strict=True)}
    return dict(struct.iter_unpack(f"{theirs.key_size}s{size}s", ours.dump_bytes())), kernel


@pytest.mark.parametrize(
    "name", ["array", "percpu_array", "hash", "percpu_hash", "lpm_trie", "queue", "stack"]
)
def test_maps(guest, engine, in_linux, built, name):
    path, chance = built("tests/programs/map_operations.c"), random.Random(name)

    def key():
        if name != "lpm_trie":
            return chance.randrange(12)
        address = bytes([10, chance.choice([0, 128, 129]), 0, chance.randrange(2)])
        return (
            chance.choice([0, 8, 9, 16, 31, 32, 32, 33]) | int.from_bytes(address, "little") << 32
        )

    orders = [
        ORDER.pack(chance.choice([0, 1, 1, 2, 3]), chance.choice([0, 0, 0, 1, 2, 3]), key(), at, 0)
        for at in range(600)
    ]
    ext = guest.load(path, name, engine=engine)
    with in_linux(path, ext) as kernel:
        outcomes = compare(ext, kernel, orders)
        assert len({ORDER.unpack(data)[-1] for _, data in outcomes}) >= 4
        if name not in ("queue", "stack"):
            ours, theirs = entries(ext.maps[f"{name}_map"], kernel.map(f"{name}_map"))
            assert ours == theirs


@pytest.mark.parametrize(
    "name",
    ["head", "tail", "meta", "length", "load", "store", "csum_both", "csum_add", "csum_remove"],
)
def test_packet_helpers(guest, engine, in_linux, built, name):
    path, chance = built("tests/programs/packet_helpers.c"), random.Random(name)
    amounts = [*range(-70, 70), -216, -217, -256, 200, 0xFFFF, 0x10000, -(2**31), 2**31 - 1]
    inputs = [struct.pack("<i", a) + chance.randbytes(60 + a % 2) for a in amounts]
    inputs += [bytes(64), b"\xff" * 64]
    ext = guest.load(path, name, engine=engine)
    with in_linux(path, ext) as kernel:
        assert len(compare(ext, kernel, inputs)) > 100


@pytest.mark.parametrize(
    ("source", "name"),
    [*(("objects.c", name) for name in OBJECT_PROGRAMS), ("tail_calls.c", "start")],
)
def test_objects(guest, engine, in_linux, built, source, name):
    path = built(f"tests/programs/{source}")
    inputs = [bytes([first]) * 14 for first in (0, 1, 2, 3, 3, 7, 128, 255)]
    ext = guest.load(path, name, engine=engine)
    with in_linux(path, ext) as kernel:
        outcomes = compare(ext, kernel, inputs)
    assert len({value for value, _ in outcomes}) > 2


@pytest.mark.parametrize(
    ("file", "name"), [(file, name) for file, names in WORKLOADS.items() for name in names]
)
def test_benchmark_programs(here, engine, in_linux, built, file, name):
    path = built(f"programs/benchmarks/{file}")
    ext = here.load(path, name, engine=engine)
    with in_linux(path, ext) as kernel:
        compare(ext, kernel, packets(200) * 2)
        for each in ext.maps.values():
            ours, theirs = entries(each, kernel.map(each.name))
            assert ours == theirs


def frames(chance):
    """IPv4 and IPv6, with VLAN tags, options and extension headers; some cut short."""
    for _ in range(400):
        host, protocol = chance.randrange(1, 4), chance.choice([6, 17, 1])
        ports = struct.pack("!HHHxx4xB7x", *chance.choices([53, 80, 443], k=2), 20, 0x50)
        if chance.random() < 0.5:
            extra = chance.choice([0, 0, 2])
            ip = struct.pack("!HB8xBxx4B", 0x0800, 0x45 + extra, protocol, 10, 0, 0, host)
            ip += bytes([10, 0, 0, 4 - host]) + bytes(4 * extra)
        else:
            hop = chance.choice([b"", bytes([protocol]) + bytes(7)])
            ip = struct.pack("!HB5xBx", 0x86DD, 0x60, 0 if hop else protocol)
            ip += host.to_bytes(16) + (4 - host).to_bytes(16) + hop
        ends = b"".join(chance.randrange(1, 6).to_bytes(6) for _ in range(2))
        frame = ends + chance.choice([b"", b"\x81\x00\x00\x07"]) + ip + ports
        yield frame[: chance.choice([None] * 5 + [chance.randrange(14, len(frame))])]


@pytest.mark.parametrize("path", XDP_FILTERS, ids=lambda path: path.stem)
def test_xdp_filter(guest, engine, in_linux, path):
    rules = {
        "filter_ports": {struct.pack("!Hxx", 80): 0b1110},
        "filter_ipv4": {bytes([10, 0, 0, 1]): 0b01},
        "filter_ipv6": {(3).to_bytes(16): 0b10},
        "filter_ethernet": {(2).to_bytes(6): 0b11},
    }
    ext = guest.load(path, engine=engine)
    with in_linux(path, ext) as kernel:
        for name in rules.keys() & ext.maps.keys():
            for key, flags in rules[name].items():
                ext.maps[name][key] = flags
                theirs = kernel.map(name)
                theirs.update(key, struct.pack("<Q", flags) * (theirs.value_size // 8))
        outcomes = compare(ext, kernel, frames(random.Random(1)))
        assert {value for value, _ in outcomes} >= {1, 2}
        for each in ext.maps.values():
            ours, theirs = entries(each, kernel.map(each.name))
            assert ours == theirs
