"""isolation="hardware": the CPU keeps a program in its box, also when nothing else does."""

import signal
import threading

import pytest

import unibpf
from tests.support import HASH, HELLO, OBJECT_PROGRAMS, WORDS

pytestmark = [pytest.mark.security, pytest.mark.unibpf(lab=True)]

HARDWARE = {"isolation": "hardware"}
# Both take an offset of 64 bits from their data.
READ = "r1 = *(u64 *)(r1 + 0); r1 = *(u64 *)(r1 + 0); r0 = *(u64 *)(r1 + 0); exit"
WRITE = "r1 = *(u64 *)(r1 + 0); r1 = *(u64 *)(r1 + 0); r0 = 7; *(u64 *)(r1 + 0) = r0; exit"
VICTIM = """
    __u64 secret = 0x5ec2e7;
    MAIN { return (__u64)&secret; }"""


@pytest.fixture
def guest(unibpf_guest):
    """Skips where the machine really lacks the feature. An emulated built-in guest never does."""
    try:
        unibpf_guest.load(HASH, **HARDWARE).unload()
    except unibpf.Error as error:
        if unibpf_guest.socket and "its port does not offer it" not in str(error):
            raise
        pytest.skip(str(error))
    return unibpf_guest


def base_of(guest, extension):
    return int(guest.command(f"ext-box {extension.id}"), 16)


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

    def reach(**options):
        extension = guest.load(asm(access), verify=False, omit=["box"], **options)
        return extension.run(((address - base_of(guest, extension)) % 2**64).to_bytes(8, "little"))

    with pytest.raises(unibpf.Fault, match="the CPU stopped it"):
        reach(**HARDWARE)
    assert victim.globals["secret"] == 0x5EC2E7
    # With neither defence, the very same access succeeds.
    assert reach().value == victim.globals["secret"] == (7 if access == WRITE else 0x5EC2E7)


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
    with pytest.raises(unibpf.Error, match="not signed with the claim hardware_isolation"):
        unibpf_local.load(unibpf.sign(HASH), **HARDWARE)


@pytest.mark.parametrize("defence", ["box", "budget"])
def test_only_a_lab_guest_lets_a_defence_be_omitted(defence, engine):
    with unibpf.local(allow_unverified=True) as guest:
        with pytest.raises(unibpf.Error, match="booted without lab"):
            guest.load(HASH, engine=engine, omit=[defence])
        with pytest.raises(unibpf.Error, match="booted without lab"):
            guest.command(f"ext-box {guest.load(HASH).id}")
