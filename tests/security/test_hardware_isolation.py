"""isolation="hardware": the CPU keeps a program in its box, also when nothing else does."""

import signal
import struct
import threading

import pytest

import unibpf
from tests.security.hostile import base_of
from tests.support import HASH, HELLO, MACHINE, OBJECT_PROGRAMS, WORDS, fetch
from unibpf.guests.machine import Machine

pytestmark = [pytest.mark.security, pytest.mark.unibpf(lab=True)]

HARDWARE = {"isolation": "hardware"}
# Both take an offset of 64 bits from their data.
READ = "r1 = *(u64 *)(r1 + 0); r1 = *(u64 *)(r1 + 0); r0 = *(u64 *)(r1 + 0); exit"
WRITE = "r1 = *(u64 *)(r1 + 0); r1 = *(u64 *)(r1 + 0); r0 = 7; *(u64 *)(r1 + 0) = r0; exit"
VICTIM = """
    __u64 secret = 0x5ec2e7;
    MAIN { return (__u64)&secret; }"""
COPY_PAGE = "MAIN { return bpf_probe_read_kernel(ctx->data, 4096, *(void **)ctx->data); }"
FRAME = 2**48 - 4096  # in an entry of a page table
NO_EXECUTE = {"x86_64": 1 << 63, "aarch64": 1 << 53}


def capable(guest):
    """Skips where the machine really lacks the feature. An emulated built-in guest never does."""
    try:
        guest.load(HASH, **HARDWARE).unload()
    except unibpf.Error as error:
        machine = Machine(**MACHINE)
        if guest.socket and machine.is_built_in and machine.accelerator == "tcg":
            raise
        pytest.skip(str(error))
    return guest


@pytest.fixture
def guest(unibpf_guest):
    return capable(unibpf_guest)


@pytest.fixture
def built_in():
    """The built-in guest, whichever image is under test."""
    with unibpf.boot(app="httpd", lab=True) as guest:
        yield capable(guest)


def reach(guest, program, address, **options):
    """Runs READ or WRITE on any address, with no box."""
    with guest.load(program, verify=False, omit=["box"], **options) as extension:
        offset = (address - base_of(guest, extension)) % 2**64
        return extension.run(offset.to_bytes(8, "little")).value


def pages(guest, c):
    """The page table's entry for each page that the runtime has committed, by address."""
    with guest.load(c(COPY_PAGE), verify=False) as copy:

        def walk(table, start, shift):
            entries = struct.unpack("<512Q", copy.run(struct.pack("<Q4088x", table)).data)
            for number, entry in enumerate(entries):
                address = start + (number << shift)
                if entry and address and shift > 12:
                    yield from walk(entry & FRAME, address, shift - 9)
                elif entry and address:
                    yield address, entry

        return dict(walk(guest.image.symbols["page_root"], 0, 39))


def test_programs_give_the_same_results(guest):
    assert guest.load(HASH, **HARDWARE).run(b"Hello").value == HELLO
    words = guest.load(WORDS, **HARDWARE)
    assert [words.run(b"word").value for _ in range(3)] == [1, 2, 3]
    for name, expected in OBJECT_PROGRAMS.items():
        extension = guest.load("tests/programs/objects.c", name, **HARDWARE)
        assert [extension.run(b"\3").value for _ in expected] == expected


@pytest.mark.parametrize("access", [READ, WRITE], ids=["read", "write"])
def test_the_hardware_alone_stops_an_access(guest, c, asm, access):
    victim = guest.load(c(VICTIM), verify=False)
    address = base_of(guest, victim) + victim.run().value

    with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
        reach(guest, asm(access), address, **HARDWARE)
    assert victim.globals["secret"] == 0x5EC2E7
    # With neither defence, the very same access succeeds.
    found = reach(guest, asm(access), address)
    assert found == victim.globals["secret"] == (7 if access == WRITE else 0x5EC2E7)


def test_it_alone_protects_the_image_and_the_one_to_one_memory(built_in, c, asm):
    guest = built_in
    victim = guest.load(c(VICTIM), verify=False, **HARDWARE)
    address = base_of(guest, victim) + victim.run().value
    alias = (pages(guest, c)[address & ~4095] & FRAME) + address % 4096
    stack_end = guest.image.symbols["image_stack_guard"] + 4096
    for place in (alias, stack_end):
        before = reach(guest, asm(READ), place)
        for access in (READ, WRITE):
            with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
                reach(guest, asm(access), place, **HARDWARE)
        assert reach(guest, asm(READ), place) == before != 7
        assert reach(guest, asm(WRITE), place) == reach(guest, asm(READ), place) == 7
    assert victim.globals["secret"] == 7
    with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
        reach(guest, asm(READ), guest.image.symbols["fs_open"], **HARDWARE)
    assert fetch(guest) == 200


def test_on_arm64_isolated_programs_are_kept_from_each_other(built_in, c, asm):
    """On x86-64 they share a key, as docs/security.md says."""
    victim = built_in.load(c(VICTIM), verify=False, **HARDWARE)
    address = base_of(built_in, victim) + victim.run().value
    if Machine().architecture == "x86_64":
        assert reach(built_in, asm(READ), address, **HARDWARE) == 0x5EC2E7
        return
    with built_in.load(asm(READ), verify=False, omit=["box"], **HARDWARE) as reader:
        offset = (address - base_of(built_in, reader)) % 2**64
        victim.run()  # which leaves its box open
        with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
            reader.run(offset.to_bytes(8, "little"))


def test_what_delivers_a_fault_on_x86_64_gives_a_program_little(built_in, asm):
    if Machine().architecture != "x86_64":
        pytest.skip("arm64 delivers a fault through registers")
    symbols = built_in.image.symbols
    for name in ("gdt", "task_state", "interrupt_gates"):
        with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
            reach(built_in, asm(WRITE), symbols[name], **HARDWARE)
    frame = range(symbols["trap_landing"] + 4096 - 48, symbols["trap_landing"] + 4096, 8)
    assert not any(reach(built_in, asm(READ), place, **HARDWARE) for place in frame)
    with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
        reach(built_in, asm(READ), symbols["trap_stack_top"] - 8, **HARDWARE)


def test_a_cpu_without_protection_keys_is_named():
    with unibpf.boot(arch="x86_64", qemu_args=["-cpu", "max,-pku"]) as guest:
        with pytest.raises(unibpf.Error, match="its CPU has no protection keys"):
            guest.load(HASH, **HARDWARE)
        assert guest.load(HASH).run(b"Hello").value == HELLO


def test_sealed_code_has_no_writable_alias(built_in, c, asm):
    guest, no_execute = built_in, NO_EXECUTE[Machine().architecture]

    def code():
        return {entry & FRAME for entry in pages(guest, c).values() if not entry & no_execute}

    writer = guest.load(asm(WRITE), verify=False, omit=["box"])
    victim = guest.load(HASH, engine="jit")
    alias = min(code())
    assert reach(guest, asm(READ), alias) == 4096  # the size that a block starts with
    assert victim.run(b"Hello").value == HELLO
    with pytest.raises(unibpf.Error, match=f"panic: page fault at address {alias:#x},"):
        writer.run(((alias - base_of(guest, writer)) % 2**64).to_bytes(8, "little"))


def test_a_probe_that_faults_is_detached_and_the_server_goes_on(built_in, asm):
    count = built_in.load("programs/probes/count.c", **HARDWARE).attach("fs_open")
    built_in.load("programs/probes/missing_pages.c", **HARDWARE).attach("fs_open")
    program = asm("r1 = 0x400000000000 ll; *(u64 *)(r1 + 0) = r1; exit", "tracer")
    wild = built_in.load(program, verify=False, omit=["box"], **HARDWARE).attach("fs_open")
    assert [fetch(built_in, path) for path in ("/", "/about.html", "/absent")] == [200, 200, 404]
    assert (wild.status.faults, wild.attached) == (1, [])
    assert sum(count.maps["calls"].dump().values()) == count.status.runs >= 3
    events = [event.text for event in built_in.events()]
    assert "/absent is missing" in events
    assert any("the CPU stopped it" in text for text in events)


def test_a_hook_decides_and_gives_the_default_after_a_fault(built_in, c):
    program = c("MAIN { return ctx->data[1] == 'i' ? *(volatile char *)(1L << 46) : 0; }")
    guard = built_in.load(program, verify=False, omit=["box"], **HARDWARE).attach("allow_file")
    paths = ("/about.html", "/index.html") * 2
    assert [fetch(built_in, path) for path in paths] == [403, 200] * 2
    assert guard.status.faults == 2


def test_pipeline_elements_pass_change_and_drop_packets(guest, tmp_path):
    for name in ("obey", "resize"):
        bundle = unibpf.sign("tests/programs/net.c", name, spec=guest.spec, **HARDWARE)
        bundle.save(tmp_path / name)
    text = f"FromDevice -> f :: BPFFilter({tmp_path}/obey) -> BPFRewriter({tmp_path}/resize)"
    pipeline = guest.load_pipeline(unibpf.Configuration(f"{text} -> ToDevice"))
    frames = [bytes([first]).ljust(60, b"\0") for first in (2, 1, 255, 2)]
    assert pipeline.process(frames) == [bytes(8) + frames[0]] * 2
    assert pipeline["f"].counters.drops == {"filtered": 1, "the program faulted": 1}
    with pytest.raises(unibpf.Error, match="only the engine native"):
        pipeline["f"].replace("tests/programs/net.c", "obey", engine="jit")


def test_an_address_that_cannot_exist_is_a_fault_too(guest, asm):
    extension = guest.load(asm(READ), verify=False, omit=["box"], **HARDWARE)
    with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
        extension.run((1 << 62).to_bytes(8, "little"))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("r1 = 0; r0 = *(u64 *)(r1 + 0); exit", "read offset 0x0 "),
        ("r1 = 8; r2 = 8; call 6; exit", "read offset 0x8 "),
        ("r0 = 0; again:; r0 += 1; goto again", "budget"),
        ("call entry; exit", "frames deep"),
    ],
    ids=["program", "helper", "budget", "depth"],
)
def test_the_guest_goes_on_after_each_kind_of_fault(guest, asm, text, reason):
    extension = guest.load(asm(text), verify=False, **HARDWARE)
    for _ in range(2):
        with pytest.raises(unibpf.Fault, match=reason):
            extension.run()
    assert guest.load(HASH, **HARDWARE).run(b"Hello").value == HELLO


def test_a_replace_keeps_the_isolation(guest, asm):
    words = guest.load(WORDS, **HARDWARE)
    words.run(b"word")
    assert words.replace(WORDS).run(b"word").value == 2
    with pytest.raises(unibpf.Error, match="only the engine native"):
        words.replace(WORDS, engine="jit")
    with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
        words.replace(asm(READ), verify=False, omit=["box"]).run((1 << 40).to_bytes(8, "little"))
    with pytest.raises(unibpf.Error, match="cannot add hardware isolation"):
        guest.load(WORDS).replace(WORDS, **HARDWARE)


def test_signals_and_other_threads_do_no_harm(guest):
    words, results = guest.load(WORDS, **HARDWARE), []
    before = signal.signal(signal.SIGVTALRM, lambda *_: None)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.001, 0.001)
    try:
        thread = threading.Thread(target=lambda: results.append(words.run(b"a", repeat=20_000)))
        thread.start()
        thread.join()
        results.append(words.run(b"a", repeat=20_000))
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert [result.value for result in results] == [20_000, 40_000]


@pytest.mark.parametrize("engine", ["jit", "interp"])
def test_it_is_never_dropped_in_silence(unibpf_local, engine):
    with pytest.raises(unibpf.Error, match="only the engine native"):
        unibpf_local.load(HASH, engine=engine, **HARDWARE)
    with pytest.raises(unibpf.Error, match="not signed with isolation=hardware"):
        unibpf_local.load(unibpf.sign(HASH), **HARDWARE)


@pytest.mark.parametrize("defence", ["box", "budget"])
def test_only_a_lab_guest_lets_a_defence_be_omitted(defence, engine):
    with unibpf.local(allow_unverified=True) as guest:
        with pytest.raises(unibpf.Error, match="booted without lab"):
            guest.load(HASH, engine=engine, omit=[defence])
        with pytest.raises(unibpf.Error, match="booted without lab"):
            guest.command(f"ext-box {guest.load(HASH).id}")
