import resource
import subprocess
import sys

import pytest

import unibpf
from tests.support import HASH, OBJECT_PROGRAMS, WORDS, as_signed, compile_object
from unibpf import Denied, Error

OBJECTS = "tests/programs/objects.c"
TAIL_CALLS = "tests/programs/tail_calls.c"


@pytest.fixture(scope="module", params=["v1", "v2", "v3", "v4"])
def obj(request, tmp_path_factory):
    output = tmp_path_factory.mktemp("objects") / "objects.o"
    return compile_object(OBJECTS, output, "-g", f"-mcpu={request.param}")


def test_ordinary_compiler_output(guest, engine, obj):
    for name, values in OBJECT_PROGRAMS.items():
        ext = guest.load(obj, name, engine=engine)
        assert [ext.run(b"\3").value for _ in values] == values, name


def test_every_frame_may_be_full(guest, engine, asm):
    def level(n):
        inner = f"call f{n + 1}" if n < 7 else "r0 = 0"
        writes = f"*(u64 *)(r10 - 512) = {n}; *(u64 *)(r10 - 8) = {10 * n}"
        reads = "r1 = *(u64 *)(r10 - 512); r0 += r1; r1 = *(u64 *)(r10 - 8); r0 += r1"
        return f"f{n}:; {writes}; {inner}; {reads}; exit;"

    assert guest.load(asm("".join(map(level, range(8)))), engine=engine).run().value == 11 * 28


def test_a_program_is_named_by_function_or_section(here, c):
    path = c('SEC("xdp/a") int one() { return 1; } SEC("xdp.frags") int two() { return 2; }')
    assert [here.load(path, name).run().value for name in ("one", "xdp/a", "two")] == [1, 1, 2]
    with pytest.raises(Error, match="several programs; name one of: one, two"):
        here.load(path)
    with pytest.raises(Error, match="no program three; it has: one, two"):
        here.load(path, "three")


def test_settings_are_known_to_the_verifier(guest, engine, c):
    path = c("""
        const volatile __u32 at = 100;
        const volatile struct { __u16 a; char b[4]; } pair;
        __u8 bytes[8] = {1, 2, 3};
        MAIN { return bytes[at] + pair.a + pair.b[1]; }
    """)
    with pytest.raises(Denied, match="past the end"):
        guest.load(path, engine=engine)
    ext = guest.load(path, engine=engine, settings={"at": 2, "pair": {"a": 1000, "b": "AB"}})
    assert ext.run().value == 3 + 1000 + ord("B")
    with pytest.raises(Error, match="at is constant"):
        ext.globals["at"] = 3


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"nope": 1}, "no global nope; it has: at"),
        ({"at": 256}, "setting at: u8 takes .* 0 to 255"),
    ],
)
def test_a_bad_setting(c, settings, cause):
    with pytest.raises(Error, match=cause):
        unibpf.verify(c("const volatile __u8 at; MAIN { return at; }"), settings=settings)


def test_an_object_without_btf_and_with_a_legacy_map(guest, engine, write, tmp_path):
    text = """
        #include <bpf_helpers.h>
        struct bpf_map_def SEC("maps") first = {BPF_MAP_TYPE_HASH, 4, 2, 4};
        struct bpf_map_def SEC("maps") second = {BPF_MAP_TYPE_ARRAY, 4, 8, 4};
        int base = 5;
        SEC("executable") __u64 entry(uk_bpf_type_executable_t *ctx) {
            __u64 *value = bpf_map_lookup_elem(&second, &(int){1});
            return value ? *value + base : 0;
        }
    """
    ext = guest.load(compile_object(write(text, ".c"), tmp_path / "old.o"), engine=engine)
    ext.maps["second"][1] = 30
    ext.globals["base"] += 1
    assert ext.run().value == 36


@pytest.mark.unibpf(clock=77)
def test_a_helper_declared_extern(guest, engine, write):
    text = """
        extern long bpf_ktime_get_ns(void);
        __attribute__((section("executable"))) long entry(void) { return bpf_ktime_get_ns(); }
    """
    assert guest.load(write(text, ".c"), engine=engine).run().value == 77


def test_tail_calls(guest, engine):
    ext = guest.load(TAIL_CALLS, "start", engine=engine)
    assert [ext.run(bytes([slot])).value for slot in (0, 1, 2, 200)] == [1000, 33, 2000, 1000]
    steps = ext.maps["steps"]
    assert dict(steps) == {1: "again", 2: "last"}
    steps[0] = "last"
    del steps[2]
    assert [ext.run(bytes([slot])).value for slot in (0, 2)] == [2000, 1000]
    with pytest.raises(Error, match="not one of this extension's: start, again, last"):
        steps[0] = "other"


def test_the_longest_program(here, engine, asm):
    text = "r0 = 0; .rept {}; r0 += 1; .endr; exit"
    assert here.load(asm(text.format(65533)), engine=engine).run().value == 65533
    with pytest.raises(Denied, match="limit of 65535 instructions"):
        here.load(asm(text.format(65534)), engine=engine)


def test_the_result_is_unsigned(here, engine, c):
    path = c('MAIN { return -2; } SEC("xdp") int narrow() { return -2; }')
    assert as_signed(here.load(path, "entry", engine=engine).run().value) == -2
    assert here.load(path, "narrow", engine=engine).run().value == 2**32 - 2


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MAIN { return bpf_get_current_uid_gid(); }", r"bpf_get_current_uid_gid \(helper 15\)"),
        (
            "MAIN { return bpf_xdp_get_buff_len((void *)ctx); }",
            "executable cannot call bpf_xdp_get",
        ),
        ("extern int absent(void); MAIN { return absent(); }", "absent is neither defined"),
        ("extern int absent; MAIN { return absent; }", "absent is not a map or a global"),
        (
            "MAP(m, DEVMAP, 1, int, int); MAIN { return !bpf_map_lookup_elem(&m, &(int){0}); }",
            "map m has type devmap",
        ),
        ('char *volatile p = "x"; MAIN { return *p; }', "R_BPF_64_ABS64"),
        (
            'SEC("kprobe/x") int f() { return 0; }',
            "kprobe/x is not .* executable, bpffilter, xdp, tracer",
        ),
        ("MAIN { return ((long (*)(void))ctx->data_meta)(); }", "callx"),
        ("static int f() { return 1; } MAIN { return (long)f; }", "address of a function"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(c, text, cause):
    with pytest.raises(Denied, match=cause):
        unibpf.verify(c(text))


def test_a_field_of_a_kernel_type_is_refused(c):
    text = """
        struct task { int pid; } __attribute__((preserve_access_index));
        MAIN { return bpf_core_field_exists(((struct task *)0)->pid); }
    """
    with pytest.raises(Denied, match="CO-RE"):
        unibpf.verify(c("#include <bpf/bpf_core_read.h>" + text))


def test_packet_headers_as_vmlinux_h_declares_them(here, write):
    text = """
        #pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
        struct xdp_md { unsigned data, data_end, data_meta, ingress_ifindex, rx_queue, egress; };
        struct udphdr { unsigned short source, dest, len, check; };
        #pragma clang attribute pop
        __attribute__((section("xdp"))) int entry(struct xdp_md *ctx) {
            struct udphdr *udp = (void *)(long)ctx->data;
            return (long)(udp + 1) > ctx->data_end ? 0 : udp->len;
        }
    """
    assert here.load(write(text, ".c")).run(bytes(range(8))).value == 0x0504
    with pytest.raises(Denied, match="CO-RE relocation asks about Linux's udphdr"):
        here.load(write(text.replace("source, dest, ", ""), ".c"))


def test_an_object_from_rust(guest, engine, tmp_path):
    listing, obj = tmp_path / "count_ports.s", tmp_path / "count_ports.o"
    flags = ["--edition=2024", "--target=bpfel-unknown-none", "--crate-type=lib", "--emit=asm"]
    source = "programs/rust/count_ports.rs"
    subprocess.run(["/usr/bin/rustc", *flags, "-O", source, "-o", listing], check=True)
    for path in (listing, compile_object(listing, obj, "-w")):
        ext = guest.load(path, engine=engine)
        assert [ext.run(bytes(size), port=3).value for size in (13, 14)] == [1, 2]
        assert (ext.name, ext.maps["PACKETS"][3]) == ("main", 2)


def test_unused_library_functions_in_text_are_no_programs(here, write):
    text = """
        void *memcpy(char *to, char *from, long n) { while (n--) to[n] = from[n]; return to; }
        __attribute__((section("bpffilter"))) int main(void) { return 2; }
    """
    assert here.load(write(text, ".c"), cflags=["-g0", "-w"]).run().value == 2


MUTATE = """
import random, sys, unibpf
from pathlib import Path
good, chance, outcomes = Path(sys.argv[1]).read_bytes(), random.Random(int(sys.argv[3])), set()
guest, path = unibpf.local(budget=10_000), Path(sys.argv[1]).with_suffix(".mutant")
for _ in range(700):
    data = bytearray(good)
    for _ in range(chance.choice([1, 1, 2, 8])):
        at = chance.randrange(len(data))
        data[at : at + 1] = chance.choice([b"\\0", b"\\xff", b"\\x7f", chance.randbytes(1)])
    path.write_bytes(data[: chance.choice([None] * 30 + [chance.randrange(len(data))])])
    try:
        with guest.load(path, sys.argv[2], engine="jit", time_limit=1) as ext:
            ext.run(b"\\3")
        outcomes.add("ran")
    except unibpf.Error as error:
        outcomes.add(type(error).__name__)
print(*sorted(outcomes))
"""


@pytest.mark.parametrize(("source", "name"), [(OBJECTS, "map_in_map"), (TAIL_CALLS, "start")])
def test_a_mutated_object_gives_an_error_or_runs(tmp_path, monkeypatch, source, name):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
        resource.setrlimit(resource.RLIMIT_CPU, (120, 120))

    monkeypatch.setenv("UNIBPF_NO_CACHE", "1")
    path = compile_object(source, tmp_path / "good.o", "-g")
    command = [sys.executable, "-c", MUTATE, path, name, "1"]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap)
    assert done.stderr == ""
    assert {"Denied", "Error", "ran"} <= set(done.stdout.split())


def test_the_c_librarys_headers_give_64_bit_types(here, write):
    headers = (
        "stdint.h",
        "string.h",
        "arpa/inet.h",
        "linux/icmp.h",
        "linux/if_arp.h",
        "unibpf/bpf.h",
    )
    text = "".join(f"#include <{header}>\n" for header in headers)
    text += 'SEC("executable") int f(void *c) { return sizeof(uintptr_t) * 10 + sizeof(uint64_t); }'
    assert here.load(write(text, ".c")).run().value == 88


def test_a_constant_must_be_volatile_to_be_set(here, c):
    with pytest.raises(unibpf.Error, match="declare it const volatile"):
        here.load(c("const int fixed = 5; MAIN { return fixed; }"), settings={"fixed": 6})
    table = c("const volatile int table[2]; MAIN { return table[1]; }")
    assert here.load(table, settings={"table": [1, 2]}).run().value == 2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda guest: guest.load(HASH, setings={}),
            "no option setings here; did you mean settings",
        ),
        (lambda guest: guest.load(b"\x7fELF"), "named by its path"),
        (lambda guest: guest.load(HASH, cflags=[1]), "a list of strings"),
        (lambda guest: guest.load(WORDS).maps["counts"].delete("ab"), "takes a list of keys"),
        (lambda guest: guest.load(HASH).detach(3), "given by its name"),
        (lambda guest: unibpf.local(memory=64), "no option memory"),
        (lambda guest: unibpf.sign(HASH, not_after=2030), "a moment is a datetime"),
    ],
)
def test_a_wrong_argument_is_an_error(here, call, cause):
    with pytest.raises(unibpf.Error, match=cause):
        call(here)
