"""What each program of programs/security does with the verifier, with the box, and with neither.

The first rows are the first thesis's table. The others are the kinds of verifier failure in HIVE's.
With no box, pointers are still offsets and helpers still mask them, so some do no harm even then.
"""

from contextlib import contextmanager, nullcontext

import pytest

import unibpf
from tests.security.emulator import Machine
from tests.security.hostile import base_of, words
from tests.security.misprediction import Mispredictor
from tests.support import boot

pytestmark = pytest.mark.security

# Each has its kind, what the verifier says, and what happens with no defence.
CASES = {
    "read_secret.c": ("out of bounds", "must be a pointer", "leaked"),
    "null_pointer.c": ("null pointer", "null pointer", "crashed"),
    "endless_loop.c": ("endless loop", "no way out", "froze"),
    "division_by_zero.s": ("division by zero", "divides by zero", "harmless"),
    "instruction_type.c": ("instruction type", "must be a number", "harmless"),
    "program_type.c": ("program type", "context|pointer", "crashed"),
    "helper_type.c": ("helper type", "must be a pointer", "crashed"),
    "dead_loop.c": ("HIVE: dead loop", "not proved to end", "froze"),
    "map_overrun.c": ("HIVE: BPF object out of bounds", "before the start of a value", "leaked"),
    "pointer_leak.c": ("HIVE: pointer leakage", "stores a pointer", "harmless"),
    "null_arithmetic.c": (
        "HIVE: kernel object out of bounds",
        "arithmetic on a pointer that may be null",
        "overwrote",
    ),
    "stack_overrun.c": ("HIVE: kernel stack crash", "outside its stack frame", "overwrote"),
    "shifted_record.c": ("HIVE: offset leakage", "hands a helper a pointer", "crashed"),
    "type_confusion.c": ("HIVE: type mismatch", "may be a number", "leaked"),
    "wrong_map.c": ("HIVE: permission violation", "map of type array", "harmless"),
}
FATAL = ("crashed", "froze")
SPECTRE = "HIVE: Spectre V1 (forced branches)"
VERIFIER = 0, "verifier"
SECRET = 0x5EC2E7_5EC2E7
# So wide that one distance leads into it from a program's stack, its data or its first map.
VICTIM = f"""
    __u64 secrets[3 << 16];
    MAIN {{
        __u64 intact = 1;
        for (__u64 *at = secrets; at < secrets + (3 << 16); at++) {{
            intact &= *at == {SECRET};
            *at = {SECRET};
        }}
        return (__u64)secrets | intact;
    }}"""
SETTINGS = {"lab": True, "budget": 100_000}


def source_of(file):
    return f"programs/security/{file}", "by_register" if file.endswith(".s") else None


def observe(guest, victim, file, engine, patience=30, **options):
    secrets = base_of(guest, victim) + (victim.run().value & ~1)
    ext = guest.load(*source_of(file), engine=engine, verify=False, **options)
    distance = words(secrets - base_of(guest, ext))
    guest.timeout = patience
    try:
        value = ext.run(distance).value
        outcome = "leaked" if value == SECRET or value >= 2**31 else "harmless"
    except unibpf.Fault:
        outcome = "stopped"
    except unibpf.Error as error:
        return "froze" if "has not answered" in str(error) else "crashed"
    ext.unload()
    return outcome if victim.run().value & 1 else "overwrote"


@contextmanager
def laboratory(start, c):
    with start(**SETTINGS) as guest:
        yield guest, guest.load(c(VICTIM), verify=False, omit=["budget"])


@pytest.fixture(scope="module")
def lab_vm(c):
    with laboratory(boot, c) as lab:
        yield lab


@pytest.fixture(scope="module", params=["local", "vm"])
def boxed(request, c):
    with laboratory(unibpf.local if request.param == "local" else boot, c) as lab:
        yield lab


@pytest.mark.parametrize("file", CASES)
def test_the_verifier_denies_it(here, file, report):
    kind, reason, _ = CASES[file]
    with pytest.raises(unibpf.Denied, match=reason):
        here.load(*source_of(file), require_termination="dead_loop" in file)
    report(kind, VERIFIER, "denied")


@pytest.mark.parametrize("file", CASES)
def test_the_box_holds_it(boxed, engine, file, report):
    kind, _, unprotected = CASES[file]
    outcome = observe(*boxed, file, engine)
    report(kind, (1, f"box, {engine}"), outcome)
    assert outcome in ({"stopped"} if unprotected in FATAL else {"stopped", "harmless"})


@pytest.mark.parametrize("file", CASES)
def test_with_no_defence(lab_vm, c, engine, file, report):
    kind, _, expected = CASES[file]
    with laboratory(boot, c) if expected in FATAL else nullcontext(lab_vm) as lab:
        patience = 0.1 if expected == "froze" else 30
        outcome = observe(*lab, file, engine, patience, omit=["box", "budget"])
    report(kind, (2, f"neither, {engine}"), outcome)
    assert outcome == expected


@pytest.mark.parametrize("engine", ["native", "jit"])
@pytest.mark.parametrize("omit", [[], ["box"]], ids=["box", "neither"])
def test_a_mispredicted_bounds_check(engine, omit, report):
    machine = Machine(**SETTINGS)
    ext = machine.guest.load("programs/security/bounds_bypass.c", engine=engine, omit=omit)
    report(SPECTRE, VERIFIER, "accepted")
    cpu = Mispredictor(machine)
    assert ext.run(words(2**38)).value == 0
    column = (2, f"neither, {engine}") if omit else (1, f"box, {engine}")
    report(SPECTRE, column, "leaked" if cpu.escapes else "harmless")
    assert bool(cpu.escapes) == bool(omit)
