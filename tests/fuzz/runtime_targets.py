"""The targets in C. Each gives a script for fuzzer.c, and the inputs that it starts from."""

import re
import struct
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from scapy.layers.inet import ICMP, TCP, UDP

import unibpf
from tests.assembler import assemble
from tests.net import test_control as control
from tests.net import test_damaged_packets as damaged
from tests.net.packets import frame, ip, raw
from tests.security.hostile import every_helper
from tests.support import WORDS, sections_of, signed
from unibpf import _native
from unibpf.net import bundle
from unibpf.toolchain import isa

KEY = unibpf.Key()
PROGRAM_LENGTH = 96  # as in fuzzer.c
FILTER = "programs/net/port_filter.c"
DATA, MAPS = 0x40100, 0x100000
FORMAT = b"%s %pI6 %-9lld%c\0"


def trusted(data):
    """The fuzzer's runtime trusts the key of all zeros."""
    return bytes(data).replace(KEY.public, bytes(32))


def upload(data):
    return f"{len(data)} 0 {trusted(data).hex()}"


def load_pipeline(text):
    data = trusted(pipeline_bundle(text))
    return "".join(
        f"net-load {len(data)} {at} {data[at : at + _native.PIECE].hex()}\n"
        for at in range(0, len(data), _native.PIECE)
    )


@cache
def spec():
    with unibpf.local() as guest:
        return guest.spec


@cache
def program_bundle(path, name=None):
    return bytes(unibpf.sign(path, name, key=KEY, spec=spec(), verify=False))


@cache
def caller():
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "caller.c").write_text(every_helper(spec()))
        return program_bundle(path)


def split(sections):
    while sections:
        kind, size = struct.unpack_from("<II", sections)
        end = 8 + size + -size % 8
        yield kind, sections[:end]
        sections = sections[end:]


def without_notes(data):
    kept = (each for kind, each in split(sections_of(data)) if kind != _native.SECTION_NOTES)
    return trusted(b"".join(kept))


def pipeline_bundle(text):
    return bundle.sign(unibpf.Configuration(text), spec(), KEY)


def shared_file():
    return trusted(unibpf.sign(FILTER, key=KEY, spec=spec()))


def inspect(number):
    dumps = "".join(f"map-dump {number} {each} 0\nmap-pop {number} {each}\n" for each in range(10))
    return f"{dumps}ext-status {number}\nevents\n"


def call(number, *arguments):
    return struct.pack("<6Q", number, *arguments, *[0] * (5 - len(arguments))) + FORMAT


def bundle_target():
    run = call(2, 1, DATA, DATA).hex()
    script = f"ext-load jit $B\next-run 1 1 0 {run}\next-replace 1 interp $B\next-run 1 1 0 {run}\n"
    script += f"ext-load native $B\n{inspect(2)}"
    programs = [(WORDS,), ("tests/programs/tail_calls.c", "start")]
    programs += [("tests/programs/objects.c", name) for name in ("map_in_map", "sections_of_data")]
    seeds = [without_notes(each) for each in (caller(), *(program_bundle(*p) for p in programs))]
    no_parts = (each for kind, each in split(seeds[1]) if kind != _native.SECTION_PARTS)
    return script, [*seeds, b"".join(no_parts)]


def console_target():
    script = f"ext-load interp {upload(caller())}\next-load jit {upload(program_bundle(WORDS))}\n"
    script += load_pipeline("FromDump(-) -> Print -> ToDump(-)") + "$T\n"
    with unibpf.local() as guest:
        usages = guest.command("help").splitlines()
    values = {"ID": "1", "SERIAL": "1", "MAP": "1", "KEYS": "01000000", "ENTRIES": "00" * 24}
    lines = [re.sub(r"\[?\b([A-Z]\w*)]?", lambda m: values.get(m[1], "00"), u) for u in usages]
    lines = [re.sub(r"\|\S+", "", line) for line in lines]
    lines += [f"@7 1 {line};\n@7 1 again;" for line in lines[:3]]
    lines += [f"ext-stage 2 jit {upload(signed(without_notes(program_bundle(WORDS)), KEY))}"]
    lines[-1] += "\nmap-dump 2 0 0\next-commit 3\n"
    return script, [line.encode() for line in lines]


def program_target():
    """The caller's bundle, with the input in place of its instructions."""
    exits = isa.encode(assemble("exit")) * PROGRAM_LENGTH
    program, native = 5, 6  # types of sections
    sections = [
        _native.plain_section(kind, b"entry".ljust(64, b"\0") + exits) if kind == program else each
        for kind, each in split(without_notes(caller()))
        if kind != native
    ]
    template = upload(signed(b"".join(sections), KEY)).replace(exits.hex(), "$C")
    script = "".join(
        f"ext-load {engine} {template}\nmap-update {n} 4 0 0000000001000000\n"
        f"ext-run {n} 3 0 {FORMAT.hex()}\n{inspect(n)}"
        for n, engine in enumerate(("interp", "jit"), 1)
    )
    seeds = [
        f"mov %r1, {each}\nmov %r2, {DATA}\nmov %r3, %r10\nsub %r3, 64\nmov %r4, 0\nmov %r5, 8\n"
        f"call {helper}\nmov %r1, {MAPS + 0x2000 * (each - 1)}\nstxdw [%r1+16], %r10\nexit"
        for helper in spec().helpers_for(spec().program_types["xdp"])
        for each in (range(1, 11) if helper in (1, 2, 3) else (6, 8))
    ]
    seeds += ["f:\ncall local f\nexit", "f:\nlock add [%r10-8], %r1\nsdiv %r0, %r1\nja f"]
    return script, [isa.encode(assemble(each)) for each in seeds]


SOURCES = [
    "CheckIPHeader(14, CHECKSUM false) -> Strip(14)",
    "Null",
    "MarkIPHeader(14) -> Strip(40)",
]
NAT = """
    flows :: IPRewriter(pattern 10.0.1.2 1024-1027 - - 0 0, MAPPING_CAPACITY 8); again :: Tee;
    pings :: ICMPPingRewriter(pattern 10.0.1.2 1024-1027 - - 0 0, MAPPING_CAPACITY 8);
    errors :: ICMPRewriter(flows pings);
    nat :: FromDump(-) -> CheckIPHeader(14, CHECKSUM false) -> Strip(14) -> again;
    again[0] -> flows -> Discard; again[1] -> pings -> Discard; again[2] -> errors -> Discard;"""


def bench(element):
    """One element, with three sources that mark its packets' header in different ways."""
    inputs = damaged.INPUTS.get(element.partition("(")[0], 1)
    text = f"it :: {element}; in :: RoundRobinSwitch; out :: ToDump(-);"
    text += "".join(f"FromDump(-) -> {way} -> in;" for way in SOURCES)
    text += "".join(f"in[{n}] -> [{n}] it;" for n in range(inputs))
    return text + "".join(f"it[{n}] -> out;" for n in range(damaged.ELEMENTS[element]))


def sources_of(text):
    return [n for n, node in enumerate(unibpf.Configuration(text).nodes) if node.kind == "FromDump"]


def sound_packets():
    flows = [ip() / UDP(sport=1, dport=2), ip() / TCP(flags="FA"), ip() / ICMP(id=3)]
    return [each for each in damaged.sound() if len(each) < 200] + raw(*map(frame, flows))


def feeding(feed):
    later = "".join(f"{feed}\nnet-collect 0\nclock {n * 400 * 10**9}\n" for n in (1, 2))
    return f"{later}net-collect 0\n" + "".join(f"net-counters {n}\n" for n in range(12))


def packets_target():
    texts = [NAT, *map(bench, damaged.ELEMENTS)]
    seeds = [
        bytes([number]) + b"\xfe\xfe".join(bytes([source]) + each for each in sound_packets())
        for number, text in enumerate(texts)
        for source in sources_of(text)
    ]
    return "\f".join(load_pipeline(text) + feeding("net-feed $P") for text in texts), seeds


def with_extreme_settings(graphs):
    """For each setting of each class, a graph in which only that one is extreme, or missing."""
    seen = set()
    for graph in graphs:
        for element in (each for kind, each in split(graph) if kind == _native.SECTION_ELEMENT):
            kind, *settings = (each for _, each in split(element[8:]))
            for setting in settings:
                head, size = setting[:32], len(setting) - 32
                if (kind, head[8:]) not in seen:
                    seen.add((kind, head[8:]))
                    values = [bytes(size), b"\xff" * size, b"\1".ljust(size, b"\0")[:size]]
                    values.append(b"\x80".rjust(size, b"\0")[:size])
                    for changed in (*(head + each for each in values), head[:8] + bytes(24 + size)):
                        yield graph.replace(element, element.replace(setting, changed))


def graph_target():
    texts = [NAT, *map(bench, damaged.ELEMENTS)]
    texts += [
        f"FromDump(-) -> {each} -> Discard"
        for each in (
            f"BPFFilter(ID 1, FILE {FILTER})",
            "Classifier(12/0800)",
            "PaintTee(0) -> IPClassifier(udp)",
            "Queue(2) -> PullTee",
            "Paint(1) -> Counter -> Print(a) -> Unstrip(2) -> HashSwitch(1, 2)",
        )
    ]
    texts += ["InfiniteSource(LIMIT 5) -> Queue -> ToDevice(0); FromDevice(0) -> Control"]
    records = b"".join(
        struct.pack("<QIIHH", 0, len(each), 0, 0, 0) + each for each in sound_packets()
    )
    script = f"net-load $B\n{feeding(f'net-feed {records.hex()}')}"
    graphs = [without_notes(pipeline_bundle(text)) for text in texts]
    empty = b"".join(each for kind, each in split(graphs[0]) if kind != _native.SECTION_ELEMENT)
    return script, [empty, *graphs, *with_extreme_settings(graphs)]


def control_target():
    text = f"""FromDevice(0) -> MarkIPHeader(14) -> Control(UNAUTHENTICATED true);
        Idle -> BPFFilter(ID 1, FILE {FILTER}) -> Discard"""
    source = [node.kind for node in unibpf.Configuration(text).nodes].index("FromDevice")
    ticket = struct.pack("<QQ", 1, 1)  # the fuzzer's port has no other random number
    request = control.REQUEST.pack(b"UniBPFc1", ticket, 1, 7, bytes(32))
    name = struct.pack("<Q", 3) + b"a/b"
    messages = [request, request + b"a/b" + bytes(64), b"control\1" + bytes(7) + name * 2]
    messages += [request[:-1] + b"\1a/b" + bytes(64)]  # a stranger's key
    seeds = [bytes([source]) + bytes(control.HEADERS / UDP() / each) for each in messages]
    return load_pipeline(text) + feeding("net-feed $P"), seeds


TARGETS = {
    "bundle": bundle_target,
    "console": console_target,
    "graph": graph_target,
    "control": control_target,
    "packets": packets_target,
    "program": program_target,
}
