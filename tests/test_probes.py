"""Probes, on an application that fails the test if it notices one."""

import errno

import pytest

import unibpf
from tests.exercise import PROBES
from tests.support import HASH, read_memory

COUNT = "programs/probes/count.c"


def test_arguments_and_result(app, engine):
    entered = app.watch("arguments", "six", engine=engine).globals
    returned = app.watch("results", "six", engine=engine).globals
    symbols = app.guest.image.symbols
    assert entered["seen"] == (1, 2, 3, 4, 5, -6)
    assert entered["function"] == symbols["six"]
    assert entered["thread"] > 0
    assert returned["result"] == 19
    assert 0 < entered["caller"] - symbols["exercise_round"] < 4096
    assert returned["caller"] == entered["caller"]
    assert entered["wrong"] == returned["wrong"] == 0


@pytest.mark.parametrize(
    ("function", "settings"),
    [
        ("descend", {}),
        ("tail_caller", {"times": 2, "plus": 1}),
        ("tail_callee", {"plus": 1}),
    ],
)
def test_each_return_has_the_arguments_of_its_own_call(app, function, settings):
    app.guest.load(PROBES, "anywhere").attach("tail_*", "descend")
    counts = app.watch("pairs", function, settings=settings, rounds=200).globals
    assert counts["wrong"] == 0
    assert counts["entries"] == counts["returns"] >= 200


def test_a_longjmp_leaves_nothing_behind(app):
    """More calls are abandoned than can wait at one time."""
    probe = app.watch("anywhere", "abandoned", "leap", rounds=1500)
    assert probe.globals["entries"] > 4096
    assert probe.globals["returns"] == probe.status.skipped == 0


def test_unloading_while_another_thread_is_in_the_function(app):
    for _ in range(5):
        with app.guest.load(PROBES, "anywhere") as probe:
            probe.attach("take_turns")
            app.go_on()
            probe.detach()
            assert probe.globals["entries"] == probe.globals["returns"] + 1


def test_every_function_at_once_keeps_every_register(app, engine):
    probe = app.watch("anywhere", "*", engine=engine, rounds=200)
    assert "nothing" in app.guest.image.functions
    assert probe.globals["returns"] > 200 * 25
    assert probe.status.faults == 0


def test_a_probe_in_a_probe_is_skipped_and_counted(app):
    """The helper calls tail_callee, and on Linux it changes vector registers."""
    inner = app.guest.load(PROBES, "anywhere").attach("tail_callee")
    outer = app.watch("with_the_applications_helper", "nothing").globals
    assert (outer["reversed"], outer["result"]) == (b"cba\0", 4)
    assert inner.status.skipped == outer["entries"] > 0


def test_several_probes_on_one_function(app):
    first, second = (app.guest.load(COUNT) for _ in range(2))
    address = app.guest.image.symbols["six"]
    original = read_memory(app.guest, address, 16)
    first.attach("six", "tail_*")
    second.attach("six").attach("six")
    assert (first.attached, second.attached) == (["six", "tail_callee", "tail_caller"], ["six"])
    assert read_memory(app.guest, address, 16) != original

    app.go_on()
    first.detach("six")
    stopped = first.maps["calls"][address]
    app.go_on()
    assert first.attached == ["tail_callee", "tail_caller"]
    assert first.maps["calls"][address] == stopped < second.maps["calls"][address]

    second.unload()
    assert read_memory(app.guest, address, 16) == original


def test_reading_the_guests_memory(app, engine):
    probe = app.watch("reading", "serve", engine=engine)
    assert probe.globals["seen"][:5] == (7, 6, int.from_bytes(b"GE", "little"), 1, 0)
    assert probe.globals["text"] == b"GET a\0\0\0"
    assert read_memory(app.guest, app.guest.image.symbols["exercise_motto"], 10) == b"no rebuild"


@pytest.mark.parametrize("address", [0, 4090, 0xFEE00000, 1 << 45, 1 << 47, 1 << 63, 2**64 - 4])
def test_a_read_of_bad_memory_fails(guest, address):
    assert read_memory(guest, address, 8) == -errno.EFAULT


def test_a_probe_that_faults_is_detached(app, engine):
    bystander = app.guest.load(COUNT).attach("six")
    probe = app.guest.load(PROBES, "runaway", engine=engine).attach("six", "nothing")
    app.go_on()
    assert (probe.attached, bystander.attached) == ([], ["six"])
    assert (probe.status.faults, probe.globals["entries"]) == (1, 3)
    assert [event.kind for event in app.guest.events()] == ["fault"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("decend", "has no function decend. Near names: descend"),
        ("always_inlined", "if the compiler inlined it, mark it noinline"),
        ("exercise_motto", "is not a function"),
        ("zzz_*", "has no function zzz_"),
        ("ub_on_entry", "built without -fpatchable-function-entry=5"),
        ("machine_start", "boot, traps and context switches"),
        ("unibpf_*", "UniBPF's own code"),
    ],
)
def test_what_cannot_be_probed_is_refused_whole(vm_app, name, cause):
    probe = vm_app.guest.load(COUNT)
    with pytest.raises(unibpf.Error, match=cause):
        probe.attach("six", name)
    assert probe.attached == []


def test_the_guest_itself_checks_sites_and_types(vm_app):
    guest = vm_app.guest
    probe, other = guest.load(COUNT), guest.load(HASH)
    with pytest.raises(unibpf.Error, match="site 4294967295 does not hold the no-ops"):
        guest.command(f"ext-probe {probe.id} entry 00000000ffffffff")
    with pytest.raises(unibpf.Error, match="must have the type tracer"):
        guest.command(f"ext-probe {other.id} entry 00000000")
    assert probe.attached == []


def test_the_image_must_be_the_one_that_runs(vm_app, httpd):
    with pytest.raises(unibpf.Error, match="is not the image that is running: its build id is"):
        vm_app.guest.load_symbols(httpd.image.path)
    assert "six" in vm_app.guest.image.functions


def test_a_guest_in_this_process_has_nothing_to_probe(here):
    with pytest.raises(unibpf.Error, match="no image to trace"):
        here.load(COUNT).attach("main")
