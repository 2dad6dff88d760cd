import struct
from datetime import UTC, datetime

import pytest

import unibpf
from tests.support import HASH, HELLO, WORDS, sections_of, signed
from unibpf import Bundle, Claims, Error, Key, Spec
from unibpf.guests.machine import default_architecture
from unibpf.offline import resolve_spec
from unibpf.toolchain import build
from unibpf.tools import HOST


def test_a_saved_bundle_runs_on_every_guest_and_engine(guest, engine, tmp_path):
    unibpf.sign(HASH).save(tmp_path / "hash.bundle")
    assert guest.load(tmp_path / "hash.bundle", engine=engine).run(b"Hello").value == HELLO


def test_it_carries_its_claims():
    key, end = Key(), datetime(2100, 1, 1, tzinfo=UTC)
    bundle = Bundle(bytes(unibpf.sign(WORDS, key=key, strict_division=True, not_after=end)))
    verifier = bundle.claims.verifier
    assert verifier.startswith("PREVAIL")
    assert bundle.claims == Claims(bundle.claims.abi, verifier, True, True, False, None, end)
    assert (bundle.key, bundle.type) == (key.public, "executable")
    assert set(bundle.architectures) == {HOST, default_architecture()}
    assert bundle.helpers == {
        1: "bpf_map_lookup_elem",
        2: "bpf_map_update_elem",
        6: "bpf_trace_printk",
    }
    assert unibpf.sign(HASH).claims.not_after is None


def test_the_layout_of_version_1(asm):
    """Written out by hand from docs/bundles.md, so that a change to the format shows here."""
    key = Key()

    def section(kind, body):
        return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)

    code = bytes.fromhex("b70000002a000000 9500000000000000")
    notes = (
        b'{"file":"f","section":"executable","programs":[{"name":"answer","lines":[]}],"maps":[]}'
    )
    body = section(1, struct.pack("<IIQQ64s", 2, 1, 0, 0, b"by hand"))
    body += section(2, b"1,executable:0,18,0,8,10")
    body += section(5, struct.pack("64s", b"answer") + code) + section(2**30 + 1, notes)
    head = struct.pack("<8sHHI32s", b"\x89UniBPF\n", 1, 1, 48 + len(body) + 64, key.public) + body
    with unibpf.local(key=key) as guest:
        bundle = Bundle(head + key.sign(head))
        assert guest.load(bundle, engine="jit").run().value == 42
        with pytest.raises(Error, match=f"no native code for {HOST}"):
            guest.load(bundle)


def test_its_notes_hold_each_line_once():
    file = build.Input.read(WORDS)
    (linked,) = file.link(file.compile(build.Options()), None, resolve_spec(None), build.Options())
    bundle = unibpf.sign(WORDS)
    assert bundle.programs[0].lines == linked.lines
    assert bytes(bundle).count(b"count_words.c") <= len(set(linked.lines.values())) + 1
    assert len(set(linked.lines.values())) < len(linked.lines)


def test_a_later_section_is_skipped_only_if_it_is_optional():
    key = Key()
    sections = sections_of(unibpf.sign(HASH, key=key))
    with unibpf.local(key=key) as guest:
        optional = Bundle(signed(sections + struct.pack("<II", 2**30 + 99, 0), key))
        assert guest.load(optional).run(b"Hello").value == HELLO
    with pytest.raises(Error, match="unknown or malformed section of type 99"):
        Bundle(signed(sections + struct.pack("<II", 99, 0), key))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"name": "other"}, "no program other"),
        ({"settings": {"a": 1}}, "already signed"),
        ({"require_termination": True}, "not verified with require_termination"),
    ],
)
def test_what_a_bundle_cannot_give_is_not_ignored(here, options, cause):
    with pytest.raises(Error, match=cause):
        here.load(unibpf.sign(HASH), **options)


def test_the_verifier_knows_only_what_the_spec_says(vm, tmp_path):
    vm.spec.save(tmp_path / "spec")
    assert unibpf.verify(WORDS, spec=tmp_path / "spec").program == "count_words"
    without = Spec(str(vm.spec).replace("6,0:bpf_trace_printk(9,2)->0;", ""))
    with pytest.raises(unibpf.Denied, match="does not have bpf_trace_printk"):
        unibpf.verify(WORDS, spec=without)


def test_a_helper_that_only_another_guest_has(here, c):
    spec = Spec(str(here.spec).replace("bpf-helper-info=", "bpf-helper-info=abc,1:peek(9,2)->0;"))
    text = "long peek(void *, long); MAIN { char bytes[8] = {}; return peek(bytes, %d); }"
    assert unibpf.verify(c(text % 8), spec=spec).denial is None
    with pytest.raises(unibpf.Denied, match="have peek read outside its stack frame"):
        unibpf.verify(c(text % 9), spec=spec)


def test_a_spec_saved_on_windows(here, tmp_path):
    (tmp_path / "spec").write_text(str(here.spec), encoding="utf-8-sig", newline="\r\n")
    assert Spec.load(tmp_path / "spec") == here.spec
