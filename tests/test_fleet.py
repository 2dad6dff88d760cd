"""Rollouts, rollbacks and status, with guests that fault, die, hang and refuse."""

import json
import os
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
from prometheus_client.parser import text_string_to_metric_families

import unibpf
from tests.support import WORDS, cli, fetch, start_vm
from unibpf import Error, Fleet, RolloutFailed
from unibpf.fleet import members
from unibpf.toolchain import native, prevail

COUNTER = """
    MAP(counts, HASH, ENTRIES, __u32, struct { __u64 packets; __u32 sizes[2]; });
    const volatile __u64 version;
    __u64 total;
    MORE
    MAIN { total++; while (version == 13 && bpf_ktime_get_ns()); return version; }
"""
FILTER = "programs/net/port_filter.c"
ODD = 'b "$(x)" \\ {é}'


@pytest.fixture
def counter(c):
    return lambda entries=4, more="": c(
        COUNTER.replace("ENTRIES", str(entries)).replace("MORE", more)
    )


@pytest.fixture
def roll(counter):
    def roll(fleet, version, program=None, **options):
        options = {"watch": 0, "settings": {"version": version}} | options
        return states(fleet.rollout(program or counter(), **options))

    return roll


@pytest.fixture
def guests():
    with ExitStack() as held:
        yield {name: held.enter_context(unibpf.local(budget=1000)) for name in "abcd"}


@pytest.fixture
def vms(tmp_path):
    """Three VMs, each behind a link that `restart` turns to a new one, and their file."""

    class Vms(dict):
        file = tmp_path / "fleet.toml"

        def restart(self, name):
            if name in self:
                self[name].stop()
            self[name], link = start_vm(), tmp_path / f"{ord(name[0])}"
            link.unlink(missing_ok=True)
            link.symlink_to(self[name].socket)

        def version(self, name):
            with unibpf.connect(self[name].socket) as guest:
                return guest.extensions[0].run().value

    made = Vms()
    try:
        for name in ("a", ODD, "c"):
            made.restart(name)
        lines = (f'{json.dumps(name)} = "{ord(name[0])}"' for name in made)
        made.file.write_text("\n".join(["[guests]", *lines]))
        yield made
    finally:
        for vm in made.values():
            vm.stop()


def states(outcomes):
    return [each.state for each in outcomes]


def versions(guests):
    return [each.run().value for guest in guests.values() for each in guest.extensions]


def failure(work, *arguments, **options):
    with pytest.raises(RolloutFailed) as caught:
        work(*arguments, **options)
    return caught.value


def test_the_canary_goes_first_and_state_is_kept(guests, roll):
    fleet, seen = Fleet(guests, parallel=1), []
    assert roll(fleet, 1) == ["updated"] * 4
    roll(fleet, 2, check=lambda name, guest: seen.append((name, versions(guests))))
    assert seen == [("a", [2, 1, 1, 1]), *((name, [2] * 4) for name in "bcd")]
    assert roll(fleet, 2) == ["unchanged"] * 4
    assert states(fleet.rollback()) == ["rolled back"] * 4
    assert (versions(guests), guests["a"].extensions[0].globals["total"]) == ([1] * 4, 5)
    assert fleet.status().in_order
    with pytest.raises(Error, match="no rollout to undo"):
        fleet.rollback()


def test_each_spec_is_built_once_and_has_a_canary(guests, roll, monkeypatch):
    calls, order = [], []
    monkeypatch.setenv("UNIBPF_NO_CACHE", "1")
    for home, name in ((prevail.Prevail, "verify"), (native, "compile_programs")):
        real = getattr(home, name)
        monkeypatch.setattr(home, name, lambda *a, n=name, f=real: calls.append(n) or f(*a))
    with unibpf.local(lab=True) as other:
        assert other.spec != guests["a"].spec
        fleet = Fleet(guests | {"e": other}, parallel=1)
        roll(fleet, 1, check=lambda name, guest: order.append(name))
        assert (calls, order) == (["verify", "compile_programs"] * 2, list("aebcd"))
        assert roll(fleet, 1) == ["unchanged"] * 5


def test_a_fleet_of_both_architectures(roll):
    with unibpf.boot(arch="x86_64") as a, unibpf.boot(arch="aarch64") as b:
        fleet = Fleet({"a": a, "b": b})
        roll(fleet, 1)
        failure(roll, fleet, 2, check=lambda name, guest: name == "a")
        assert (versions({"a": a, "b": b}), fleet.status().in_order) == ([1, 1], True)
        a.extensions[0].maps["counts"][3] = {"packets": 4}
        unibpf.Snapshot.take(a.extensions[0]).restore(b.extensions[0])
        assert b.extensions[0].maps["counts"][3].packets == 4


def test_a_fault_in_the_canary_spares_the_others(guests, roll):
    def traffic(line):
        if line.startswith("canary"):
            with pytest.raises(unibpf.Fault):
                guests["a"].extensions[0].run()

    roll(Fleet(guests), 1)
    failed = failure(roll, Fleet(guests, say=traffic), 13, watch=0.01)
    assert "a: the new program faulted: " in str(failed)
    assert states(failed.outcomes) == ["rolled back", *["unchanged"] * 3]
    assert versions(guests) == [1] * 4


def test_the_old_programs_faults_do_not_count(guests, roll):
    fleet = Fleet(guests)
    roll(fleet, 13)
    with pytest.raises(unibpf.Fault):
        guests["a"].extensions[0].run()
    assert roll(fleet, 1) == ["updated"] * 4


@pytest.mark.parametrize("verdict", [lambda: False, lambda: 1 / 0])
def test_a_late_failure_rolls_everything_back(guests, roll, verdict):
    fleet = Fleet(guests)
    failed = failure(roll, fleet, 1, check=lambda name, guest: name != "c" or verdict())
    assert "c: the health check failed: " in str(failed)
    assert (states(failed.outcomes), versions(guests)) == (["rolled back"] * 4, [])
    assert fleet.status().in_order


def test_a_rollback_brings_back_what_the_new_program_dropped(guests, roll, counter):
    fleet = Fleet(guests)
    roll(fleet, 1, counter(more="MAP(old, HASH, 4, int, int); int gone;"))
    ext = guests["a"].extensions[0]
    ext.maps["old"][1], ext.maps["counts"][1], ext.globals["gone"] = 2, {"packets": 3}, 4

    def outgrow(name, guest):
        ext.maps["counts"].update({n: {} for n in range(9)})
        ext.globals["total"] = 50
        return False

    failure(roll, fleet, 2, counter(entries=9), check=outgrow)
    assert (ext.maps["old"].dump(), list(ext.maps["counts"])) == ({1: 2}, [1])
    assert dict(ext.globals) == {"version": 1, "total": 50, "gone": 4}


def test_a_migration_is_rolled_back_too(guests, roll, counter):
    def migrate(old, new):
        new.globals["level"] = old.globals["level"] + 1

    fleet = Fleet(guests)
    roll(fleet, 1, counter(more="int level = 7;"))
    wider = counter(more="long level;")
    assert "migrate it" in str(failure(roll, fleet, 2, wider))
    roll(fleet, 2, wider, migrate=migrate)
    assert guests["d"].extensions[0].globals["level"] == 8
    fleet.rollback()
    assert guests["d"].extensions[0].globals["level"] == 7


def test_a_guest_that_refuses_is_named(guests, roll):
    with unibpf.local(keys=[]) as stranger:
        failed = failure(roll, Fleet(guests | {"e": stranger}, parallel=1), 1)
    assert states(failed.outcomes) == [*["rolled back"] * 4, "unchanged"]
    assert "\n  e: " in str(failed)
    assert "key" in failed.outcomes[-1].problem


def test_a_denied_program_or_a_wrong_name_changes_nothing(guests, roll):
    fleet = Fleet(guests)
    with pytest.raises(unibpf.Denied):
        fleet.rollout("programs/security/null_pointer.c")
    assert "d: there is no extension typo" in str(failure(roll, fleet, 1, replace="typo"))
    assert (versions(guests), fleet.status().in_order) == ([], True)


def interrupt_at(wanted):
    def check(name, guest):
        if name == wanted:
            raise KeyboardInterrupt

    return check


@pytest.mark.parametrize("then", ["again", "back", "another"])
def test_after_an_interruption(guests, roll, counter, tmp_path, then):
    def fleet():
        return Fleet(guests, record=tmp_path / "record")

    roll(fleet(), 1)
    with pytest.raises(KeyboardInterrupt):
        roll(fleet(), 2, check=interrupt_at("a"))
    assert (versions(guests), fleet().status().unfinished) == ([2, 1, 1, 1], "entry")
    with pytest.raises(Error, match="finish the rollout to entry first"):
        fleet().rollout(WORDS)
    checked = []
    if then == "again":
        roll(fleet(), 2, check=lambda name, guest: checked.append(name))
        assert sorted(checked) == list("abcd")
    elif then == "back":
        fleet().rollback()
    else:
        failure(roll, fleet(), 3, check=lambda name, guest: name == "a")
    assert versions(guests) == [2 if then == "again" else 1] * 4
    assert fleet().status().in_order


def test_a_program_with_a_new_name_takes_over(guests, roll):
    fleet = Fleet(guests)
    fleet.rollout("programs/hash.c", watch=0)
    with pytest.raises(KeyboardInterrupt):
        roll(fleet, 5, replace="hash", check=interrupt_at("a"))
    roll(fleet, 5, replace="hash")
    assert (versions(guests), fleet.status().in_order) == ([5] * 4, True)


def test_an_element_of_a_pipeline():
    text = f"FromDevice(0) -> IPFilter(allow all) -> wall :: BPFFilter({FILTER}) -> ToDevice(0)"
    with unibpf.local(pipeline=unibpf.Configuration(text)) as guest:
        fleet = Fleet({"a": guest})
        fleet.rollout(FILTER, replace="wall", watch=0, settings={"blocked_port": 23})
        assert guest.pipeline["wall"].globals["blocked_port"] == 23
        assert [each[:2] for each in fleet.status().guests["a"].extensions] == [
            ("wall", "port_filter")
        ]
        guest.pipeline["wall"].replace(FILTER, settings={"blocked_port": 5})
        assert fleet.status().guests["a"].drift[0].startswith("wall should be ")
        assert "a: someone else has changed it" in str(failure(fleet.rollback))
        assert guest.pipeline["wall"].globals["blocked_port"] == 5


def test_a_probe_that_faults_is_put_back_and_attached(httpd, c):
    probe = c('SEC("tracer") int bpf_tracer(void *ctx) { while (bpf_ktime_get_ns()); return 0; }')
    fleet, options = Fleet({"web": httpd}), {"watch": 0, "check": lambda _, guest: fetch(guest)}
    fleet.rollout("programs/probes/count.c", attach=["fs_open"], **options)
    assert "faulted" in str(failure(fleet.rollout, probe, **options))
    fetch(httpd)
    (ext,) = httpd.extensions
    assert (ext.attached, list(ext.maps["calls"].values())) == (["fs_open"], [2])


def test_one_rollout_at_a_time(guests, roll):
    fleet = Fleet(guests)
    assert "another rollout" in str(failure(roll, fleet, 1, check=lambda *_: fleet.rollback()))


def test_a_damaged_record_is_refused(guests, roll, tmp_path):
    fleet = Fleet(guests, record=tmp_path)
    roll(fleet, 1)
    (tmp_path / "facts").write_bytes((tmp_path / "facts").read_bytes().replace(b"entry", b"other"))
    with pytest.raises(Error, match="facts is damaged"):
        roll(fleet, 2)
    assert versions(guests) == [1] * 4


def test_a_guest_that_dies(vms, roll):
    fleet = Fleet(vms.file, parallel=1)
    roll(fleet, 1)
    failed = failure(roll, fleet, 2, check=lambda name, guest: vms["c"].stop())
    assert states(failed.outcomes) == ["rolled back", "rolled back", "unchanged"]
    assert "c: the guest has stopped" in str(failed)
    assert "did not start" in str(failure(roll, fleet, 2))
    assert (vms.version("a"), vms.version(ODD)) == (1, 1)

    vms.restart("c")
    status = fleet.status().guests
    assert (status["c"].restarted, status["c"].drift) == (True, ["entry is missing"])
    assert (status["a"].restarted, status["a"].drift) == (False, [])
    assert roll(fleet, 1) == ["unchanged", "unchanged", "updated"]
    assert fleet.status().in_order


def test_a_guest_that_hangs_with_its_replace_on_the_way(vms, roll, monkeypatch):
    roll(Fleet(vms.file), 1)
    replace, connect = unibpf.Extension.replace, members.connect_when_free

    def hang_first(ext, *arguments, **options):
        """Only from here on are the waits short, and only this guest is asked."""
        os.kill(vms["a"].pid, signal.SIGSTOP)
        os.waitpid(vms["a"].pid, os.WUNTRACED)
        ext._console.timeout = 0.1
        patch.setattr(members, "connect_when_free", lambda address, *_: connect(address, 0.1))
        return replace(ext, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(unibpf.Extension, "replace", hang_first)
        failed = failure(roll, Fleet(vms.file), 2)
    assert states(failed.outcomes) == ["unsettled", "unchanged", "unchanged"]
    assert f"it runs {failed.outcomes[1].version} or " in failed.outcomes[0].problem
    os.kill(vms["a"].pid, signal.SIGCONT)
    assert Fleet(vms.file).status().unfinished
    Fleet(vms.file).rollback()
    assert (vms.version("a"), Fleet(vms.file).status().in_order) == (1, True)


def test_the_command_finishes_a_rollout_that_was_killed(vms, counter, tmp_path):
    words = ["fleet", "rollout", vms.file, counter(), "--set", "version=4"]
    command = [sys.executable, "-m", "unibpf", *words, "--watch", "1h"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as first:
        assert any(line.startswith("canary a: nothing -> ") for line in first.stdout)
        first.kill()
    during = cli("fleet", "status", vms.file)
    assert (during.returncode, "is not finished" in during.stdout) == (1, True)

    check = f"""sh -c 'printf "%s\\n" "$UNIBPF_GUEST" >> {tmp_path}/checked'"""
    done = cli(*words, "--watch", "0", "--check", check)
    assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "3 updated")
    assert sorted((tmp_path / "checked").read_text().splitlines()) == list(vms)
    assert [vms.version(name) for name in vms] == [4] * 3

    bad = cli(*words[:-1], "version=5", "--watch=0", "--check=sh -c 'echo ill; exit 3'", "--json")
    canary = json.loads(bad.stdout)["guests"][0]
    assert (bad.returncode, canary["state"]) == (1, "rolled back")
    assert canary["problem"] == "the health check failed: sh exited with 3: ill"
    status = cli("fleet", "status", vms.file, "--sum", "total", "--json")
    assert (status.returncode, json.loads(status.stdout)["sums"][0]["sum"]) == (0, 3)


def test_sums_and_prometheus(vms):
    fleet = Fleet(vms.file)
    fleet.rollout(WORDS, watch=0)
    for number, vm in enumerate(vms.values(), 1):
        with unibpf.connect(vm.socket) as guest:
            guest.extensions[0].run(b'a"b', repeat=number)
            guest.extensions[0].run(b"\n\xff")
    with pytest.raises(Error, match="no guest has a global, or a map with keys, named count"):
        fleet.status(["count"])
    vms["c"].stop()
    assert all(line.isprintable() for line in str(fleet.status(["counts"])).splitlines())
    text = cli("fleet", "status", vms.file, "--sum=counts", "--sum=total", "--prometheus").stdout
    found = {
        (sample.name.removeprefix("unibpf_"), *filter(None, sample.labels.values())): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert [found["guest_up", name] for name in vms] == [1, 1, 0]
    assert found["extension_runs_total", "count_words", ODD] == 3
    assert found["fleet_value", "count_words", 'a"b', "counts"] == 3
    assert found["fleet_value", "count_words", f"0x0aff{'00' * 14}", "counts"] == 2
    assert found["fleet_value", "count_words", "total"] == 5


def test_the_fields_of_a_struct_are_summed(guests, roll):
    fleet = Fleet(guests)
    roll(fleet, 1)
    for guest in guests.values():
        guest.extensions[0].maps["counts"][7] = {"packets": 2**62, "sizes": [1, 2]}
    sums = {(each.key, each.field): n for each, n in fleet.status(["counts"]).sums.items()}
    assert sums == {("7", "packets"): 2**64, ("7", "sizes.0"): 4, ("7", "sizes.1"): 8}


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_as_windows_saves_it(tmp_path, encoding):
    (tmp_path / "f").write_bytes('[guests]\r\n"é" = "gone"\r\n'.encode(encoding))
    assert f"{tmp_path}/gone" in Fleet(tmp_path / "f").status().guests["é"].error


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a: b", "is not TOML"),
        ("[guest]\na = 'x'", "did you mean guests"),
        ("[guests]", "at least one guest"),
        ("[guests]\na.example = 'x'", "put a name with dots in quotes"),
        ("[guests]\na = [1]", "a list of words"),
        ("[guests]\na = 'x'\nb = './x'", "a and b are the same guest"),
        ('[guests]\n"a\\u001b" = "x"', "printable"),
    ],
)
def test_a_bad_file(tmp_path, text, cause):
    (tmp_path / "f").write_text(text)
    with pytest.raises(Error, match=cause):
        Fleet(tmp_path / "f")


def test_a_rollback_names_each_guest_that_is_no_longer_listed(guests, roll, tmp_path):
    whole, part = Fleet(guests, record=tmp_path), Fleet({"a": guests["a"]}, record=tmp_path)
    roll(whole, 1)
    roll(whole, 2)
    failed = failure(part.rollback)
    assert states(failed.outcomes) == ["rolled back", *["left out"] * 3]
    assert all(f"{name}: the rollout reached it" in str(failed) for name in "bcd")
    assert (versions(guests), part.status().in_order) == ([1, 2, 2, 2], True)
    whole.rollback()
    assert versions(guests) == [1] * 4


def test_a_busy_guest_is_not_down(vms):
    with unibpf.connect(vms["a"].socket):
        status = Fleet({"a": vms["a"].socket}, timeout=0.1).status()
    assert 'unibpf_guest_busy{guest="a"} 1' in status.prometheus()
    assert "unibpf_guest_up{" not in status.prometheus()
    assert "busy: " in str(status)
