"""The instruction-set cases of bpf_conformance. UNIBPF_CONFORMANCE names their folder."""

import os
import re
from pathlib import Path

import pytest

import unibpf
from tests.assembler import as_source, assemble
from tests.support import boot
from unibpf.guests.connection import ENGINES

FOLDER = os.environ.get("UNIBPF_CONFORMANCE")
CASES = sorted(Path(FOLDER).absolute().glob("*.data")) if FOLDER else []
# A case expects its memory in r1 and the length in r2.
PROLOGUE = "ldxdw %r2, [%r1+8]\nldxdw %r1, [%r1]\nsub %r2, %r1\n"

pytestmark = pytest.mark.skipif(not FOLDER, reason="UNIBPF_CONFORMANCE is not set")


@pytest.fixture(scope="module")
def guests():
    with unibpf.local(allow_unverified=True) as here, boot(allow_unverified=True) as vm:
        yield here, vm


def test_the_folder_has_cases():
    assert CASES


@pytest.mark.parametrize("path", CASES, ids=lambda path: path.stem)
def test_case(guests, asm, path):
    _, *pieces = re.split(r"^-- (.*)\n", re.sub("#.*", "", path.read_text()), flags=re.MULTILINE)
    case = dict(zip(pieces[::2], pieces[1::2], strict=True))
    source = asm(as_source(assemble(PROLOGUE + case["asm"])))
    if "call %r" in case["asm"]:
        with pytest.raises(unibpf.Denied, match="callx"):
            unibpf.sign(source, verify=False)
        return
    bundle = unibpf.sign(source, verify=False)
    for guest in guests:
        for engine in ENGINES:
            with guest.load(bundle, engine=engine) as ext:
                value = ext.run(bytes.fromhex(case.get("mem", ""))).value
            assert value == int(case["result"], 0), f"{engine} {guest.place}"
