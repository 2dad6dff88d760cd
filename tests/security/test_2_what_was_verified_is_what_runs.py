import random

import pytest

import unibpf
from tests.support import HASH, WORDS, boot, sections_of, send_bundle, signed
from unibpf import Error, Key
from unibpf.toolchain.prevail import Prevail

pytestmark = pytest.mark.security


def test_a_file_that_changes_after_it_was_read(guest, engine, tmp_path):
    path, seen = tmp_path / "answer.s", []
    path.write_text('.section executable, "ax"\nr0 = 1\nexit\n')

    class Meddler(Prevail):
        def verify(self, program, checks):
            path.write_text(path.read_text().replace("= 1", "= 2"))
            seen.append(program.code)
            return super().verify(program, checks)

    ext = guest.load(path, engine=engine, verifier=Meddler())
    assert ext.run().value == 1
    in_guest = unibpf.Bundle(bytes.fromhex(guest.command(f"ext-bundle {ext.id} 0")))
    assert [program.code for program in in_guest.programs] == seen


def test_nothing_past_the_header_is_parsed_before_the_signature_holds():
    key = Key()
    junk = signed(b"\xff" * 64, key)
    with boot(key=key) as guest:
        with pytest.raises(Error, match="signature is wrong"):
            send_bundle(guest, junk[:-1] + bytes([junk[-1] ^ 1]))
        with pytest.raises(Error, match="a section runs past the end"):
            send_bundle(guest, junk)


def test_a_denied_program_is_never_signed():
    class Watched(Key):
        def sign(self, message):
            pytest.fail("it was signed")

    with pytest.raises(unibpf.Denied):
        unibpf.sign("programs/security/out_of_bounds.c", key=Watched())


def test_constants_cannot_change_after_verifying(guest, c):
    ext = guest.load(c("const volatile __u32 limit = 3; MAIN { return limit; }"))
    with pytest.raises(Error, match="cannot change"):
        guest.command(f"data-write {ext.id} 0 0 ff")
    with pytest.raises(Error, match="use data-read"):
        guest.command(f"map-update {ext.id} 0 0 00000000ffffffff")
    assert ext.run().value == ext.globals["limit"] == 3


def test_a_damaged_bundle_from_a_trusted_signer_does_not_stop_the_guest():
    key, chance, refused = Key(), random.Random(1), 0
    good = sections_of(unibpf.sign(WORDS, key=key))
    before_notes = good.index(b'{"file"')
    with boot(key=key) as guest:
        for _ in range(300):
            damaged = bytearray(good)
            damaged[chance.randrange(before_notes)] = chance.choice([0, 1, 0x7F, 0xFF])
            try:
                number = send_bundle(guest, signed(bytes(damaged), key))
            except Error:
                refused += 1
            else:
                guest.command(f"ext-unload {number}")
        assert refused > 30
        assert guest.load(HASH).run().value
