import gc
import random
import re
from pathlib import Path

import pytest

import unibpf
from tests.security.hostile import WILD, every_helper, words
from tests.support import HASH, HELLO, Gullible, ask_monitor, boot, send_bundle
from unibpf import Fault
from unibpf.guests.connection import ENGINES

pytestmark = pytest.mark.security


@pytest.fixture
def load(guest, engine):
    return lambda path: guest.load(path, engine=engine, verifier=Gullible())


@pytest.mark.parametrize(
    "access",
    [
        "r0 = *(u64 *)(r2 + 0)",
        "r2 = *(s8 *)(r2 - 32768); r0 = r2",
        "*(u64 *)(r2 + 0) = r2",
        "*(u32 *)(r2 + 0) = 7",
        "lock *(u64 *)(r2 + 0) += r2",
        "r0 = cmpxchg_64(r2 + 0, r0, r1)",
    ],
)
def test_a_wild_access_faults(guest, load, asm, access):
    ext = load(asm(f"r1 = *(u64 *)(r1 + 0); r2 = *(u64 *)(r1 + 0); r0 = 0; {access}; exit"))
    for address in WILD:
        with pytest.raises(Fault, match="of its box"):
            ext.run(words(address))
    assert guest.load(HASH).run(b"Hello").value == HELLO


def test_the_upper_half_of_an_address_is_ignored(load, asm):
    text = "r1 = *(u64 *)(r1 + 0); r2 = *(u64 *)(r1 + 0); r2 += r1; r0 = *(u64 *)(r2 + 8); exit"
    ext = load(asm(text))
    assert [ext.run(words(high << 32, 77)).value for high in (1, 0x7FFF, 2**32 - 1)] == [77] * 3


def test_one_extension_cannot_reach_another(load, c):
    peek = c("__u64 secret; MAIN { return *(volatile __u64 *)*(__u64 *)ctx->data; }")
    owner = load(c("__u64 secret = 0x5ec2e7; MAIN { return (__u64)&secret; }"))
    assert load(peek).run(words(owner.run().value)).value == 0


def test_a_new_box_holds_nothing_of_an_old_one(load, c):
    text = "MAIN { __u64 *p = (void *)ctx->data + 4096, old = *p; *p = 7; return old; }"
    for _ in range(3):
        with load(c(text)) as ext:
            assert [ext.run().value, ext.run().value] == [0, 7]


def test_read_only_data_and_the_table_cannot_be_written(load, c):
    constant = load(c("const int fixed = 1; MAIN { *(volatile int *)&fixed = 2; return 0; }"))
    table = load(c("MAIN { *(volatile int *)0x100000 = 2; return 0; }"))
    for ext in (constant, table):
        with pytest.raises(Fault, match="not writable"):
            ext.run()


@pytest.mark.parametrize("before", ["", "call 8", "call callee"])
def test_no_register_holds_an_address_of_the_guest(load, asm, before):
    merged = "; ".join(f"r0 |= r{number}" for number in range(1, 11))
    callee = f"callee:; {merged}; exit" if "callee" in before else ""
    assert load(asm(f"{before}; {merged}; exit; {callee}")).run().value < 2**31


def test_an_unwritten_stack_shows_nothing_of_the_guest(load, asm):
    reads = "; ".join(f"r1 = *(u64 *)(r10 - {at}); r0 |= r1" for at in range(8, 520, 8))
    assert load(asm(f"r0 = 0; {reads}; exit")).run().value == 0


def test_helpers_and_maps_withstand_hostile_arguments_and_corruption(guest, load, c, bystander):
    ids = list(guest.spec.helpers_for(guest.spec.program_types["xdp"]))
    ext = load(c(every_helper(guest.spec)))
    chance, faults = random.Random(1), 0
    in_maps = [0x100000 + 0x2000 * page + 8 * word for page in range(12) for word in range(6)]
    kinds = [WILD, in_maps, range(10), range(10), [0x40100, 0x1FF00, 0x38400, 0x38800]]
    for _ in range(1500):
        arguments = (chance.choice(chance.choice(kinds)) for _ in range(5))
        try:
            ext.run(words(chance.choice([*ids, 0, 0, 0, 1, 2, 2]), *arguments))
        except Fault:
            faults += 1
    assert 50 < faults < 1400
    for name in "abcdh":
        try:
            ext.maps[name].dump_bytes()
        except unibpf.Error as error:
            assert re.search("corrupted|malformed", str(error))  # noqa: PT017 - either is right
    assert guest.events()
    assert guest.load(HASH).run(b"Hello").value == HELLO


def test_no_page_of_a_vm_is_writable_and_executable(tmp_path):
    path = tmp_path / "monitor"
    options = ["-monitor", f"unix:{path},server=on,wait=off"]
    with boot(arch="x86_64", qemu_args=options) as guest:  # test_architectures.py has arm64
        for engine in ENGINES:
            guest.load(HASH, engine=engine).run()
        listing = ask_monitor(path, "info tlb")
    # In QEMU's listing, X marks a page that cannot be executed.
    flags = re.findall(rb"[0-9a-f]{16}: [0-9a-f]{16} (\S{9})", listing)
    executable = [each for each in flags if b"X" not in each]
    assert executable
    assert not [each for each in executable if b"W" in each]


def test_the_local_guest_maps_no_page_writable_and_executable(here):
    bundle = unibpf.sign(HASH)
    gc.collect()  # or an earlier test's guest may unmap its code between the two counts
    before = Path("/proc/self/maps").read_text()
    for engine in ENGINES:
        here.load(bundle, engine=engine).run()
    after = Path("/proc/self/maps").read_text()
    assert after.count(" r-xp ") > before.count(" r-xp ")
    assert after.count(" rwxp ") == before.count(" rwxp ")


PEEK = "{ __u64 found = 0; return bpf_probe_read_kernel(&found, 8, (void *)0x100000) + found; }"


def test_only_a_privileged_type_reads_the_guests_memory(c):
    unprivileged, privileged = c(f"MAIN {PEEK}"), c(f'SEC("tracer") long entry(void *c) {PEEK}')
    with boot(allow_unverified=True) as guest:
        with pytest.raises(unibpf.Denied, match="bpf_probe_read_kernel"):
            guest.load(unprivileged)
        with pytest.raises(unibpf.Error, match="privileged"):
            guest.load(privileged, verify=False)
        # Signed for a guest that does offer it, and sent past the host's own checks.
        with unibpf.local(lab=True) as lab:
            bundle = lab.load(unprivileged).bundle
        with pytest.raises(unibpf.Error, match="bpf_probe_read_kernel"):
            send_bundle(guest, bytes(bundle))
        assert guest.extensions == []
