from datetime import UTC, datetime, timedelta

import pytest

import unibpf
from tests.support import HASH, HELLO, WORDS, boot, compile_object, sections_of, send_bundle, signed
from unibpf import Error, Key, Spec

pytestmark = pytest.mark.security


def test_a_key_that_the_guest_does_not_trust(guest):
    with pytest.raises(Error, match="which this guest does not trust"):
        guest.load(unibpf.sign(HASH, key=Key()))


@pytest.mark.unibpf(keys=[])
def test_a_guest_with_no_key_loads_nothing(guest):
    with pytest.raises(Error, match="trusts no key"):
        guest.load(HASH)


def test_a_guest_trusts_each_key_that_it_was_booted_with():
    keys = [Key(), Key()]
    with boot(keys=keys) as guest:
        for key in keys:
            assert guest.load(unibpf.sign(HASH, key=key)).run(b"Hello").value == HELLO


def test_a_change_to_any_byte_is_refused(guest, asm):
    good = bytes(unibpf.sign(asm("r0 = 1; exit")))
    for at in range(len(good)):
        with pytest.raises(Error, match="bundle"):
            send_bundle(guest, good[:at] + bytes([good[at] ^ 1]) + good[at + 1 :])
    assert guest.extensions == []
    assert send_bundle(guest, good) == "1\n"


def test_an_unverified_bundle_needs_the_policy(guest):
    with pytest.raises(Error, match="booted without allow_unverified"):
        guest.load(HASH, verify=False)


@pytest.mark.parametrize("policy", ["allow_unverified", "lab"])
def test_a_relaxed_guest_still_wants_a_signature(policy):
    with boot(**{policy: True}) as guest:
        assert guest.load(HASH, verify=False).run(b"Hello").value == HELLO
        with pytest.raises(Error, match="does not trust"):
            guest.load(unibpf.sign(HASH, verify=False, key=Key()))


def test_a_bundle_holds_only_in_its_period(guest):
    now, hour = datetime.now(UTC), timedelta(hours=1)
    with pytest.raises(Error, match="expired"):
        guest.load(unibpf.sign(HASH, not_before=now - 2 * hour, not_after=now - hour))
    with pytest.raises(Error, match="not valid for another"):
        guest.load(unibpf.sign(HASH, not_before=now + hour))
    assert guest.load(unibpf.sign(HASH, not_before=now - hour, not_after=hour)).id == 1


@pytest.mark.parametrize(
    ("true", "false", "cause"),
    [
        ("bpf_trace_printk(9,2)", "bpf_trace_printk(1,1)", "helper that this guest does not have"),
        ("executable:0,18", "executable:0,1000", "program type that this guest does not have"),
    ],
)
def test_a_bundle_verified_against_another_spec(guest, true, false, cause):
    assert true in str(guest.spec)
    source = "programs/security/helper_type.c" if "printk" in true else WORDS
    with pytest.raises(Error, match=cause):
        guest.load(unibpf.sign(source, spec=Spec(str(guest.spec).replace(true, false))))


def test_a_bundle_for_another_abi():
    key = Key()
    sections = bytearray(sections_of(unibpf.sign(HASH, key=key)))
    sections[8] = 99  # the first field of the claims
    with boot(key=key) as guest, pytest.raises(Error, match="made for ABI 99"):
        send_bundle(guest, signed(bytes(sections), key))


def test_the_bare_socket_runs_no_code(guest, tmp_path):
    obj = compile_object(HASH, tmp_path / "hash.o")
    with pytest.raises(Error, match="not a bundle"):
        send_bundle(guest, obj.read_bytes())
    with pytest.raises(Error, match="unknown command"):
        guest.command(f"bpf_exec {obj} hash")
    assert guest.extensions == []
