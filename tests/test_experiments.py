"""The built-in experiments, each cut down to its least. No test judges a time."""

import json
import types

import pytest

import unibpf
from unibpf import experiments
from unibpf.cli import main
from unibpf.experiments import (
    PROGRAMS,
    Bars,
    Claim,
    Lines,
    Table,
    complexity,
    functions,
    instructions,
    memory,
    traffic,
)
from unibpf.experiments import security as table
from unibpf.experiments.workloads import workloads

NAMES = "security verification instructions engines tracing startup reconfiguration memory"
NAMES += " throughput latency isolation interfaces maps pipelines"


@pytest.fixture
def least(tmp_path, monkeypatch):
    """Runs one, with only some entries of its tables. Gives its results and its exhibits."""

    def run(name, parameters=None, **kept):
        (experiment,) = (each for each in experiments.available() if each.name == name)
        for constant, keys in kept.items():
            whole = getattr(experiment.module, constant)
            part = {key: whole[key] for key in keys} if isinstance(whole, dict) else keys
            monkeypatch.setattr(experiment.module, constant, part)
        given = {"rounds": 1} if parameters is None else parameters
        results = experiments.run(name, out=tmp_path, quick=True, parameters=given)[name]
        assert results.complete
        assert name not in results.skipped
        shown = list(experiment.module.report(results))
        for each in shown:
            if isinstance(each, Table):
                assert {len(row) for row in each.rows} <= {len(each.heading)}
        return results, shown

    return run


def figures(shown):
    return {each.name: each.grid for each in shown if isinstance(each, Bars | Lines)}


def claims(shown):
    return [each for each in shown if isinstance(each, Claim)]


def test_they_are_found_with_their_parameters(capsys):
    assert main(["experiment", "list", "--json"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert set(NAMES.split()) <= listed.keys()
    assert all(each["summary"] for each in listed.values())
    assert listed["pipelines"]["parameters"]["click"] is None


def test_security_tells_five_outcomes_apart(least, tmp_path):
    folder = tmp_path / "programs"
    folder.mkdir()
    (folder / "null_pointer.c").symlink_to(PROGRAMS / "security/null_pointer.c")
    results, shown = least("security", {"programs": folder, "patience": 30})
    seen = {label: outcome for label, (outcome, _) in results.facts["null_pointer"].items()}
    assert seen["UniBPF"] == "denied"
    assert {seen[label] for label in table.BOXED} == {"stopped"}
    assert {seen[label] for label in table.BARE} == {"crashes the VM"}
    assert [claim.holds for claim in claims(shown)] == [True]

    bare, endless = table.BARE["jit, unprotected"], PROGRAMS / "security/endless_loop.c"
    assert table.observe(endless, "endless_loop", bare, 0.2)[0] == "freezes the VM"
    assert table.observe(PROGRAMS / "verification/nop.c", "nop", bare, 30) == (
        "runs",
        "it returns 0x0",
    )


def test_every_instruction_survives_the_optimiser(least):
    results, shown = least("instructions", LAPS=200)
    assert len(results[instructions.ADDED]) == 20
    assert results.facts["LSH"]["native"] == "shl"
    assert len(claims(shown)) == 11


def test_a_deleted_instruction_is_noticed(here, tmp_path):
    run = types.SimpleNamespace(folder=tmp_path)
    as_in_the_thesis = here.load(instructions._signed(run, ["r2 += 1"] * instructions.COPIES))
    control = here.load(instructions._signed(run, []))
    with pytest.raises(unibpf.Error, match=r"native has kept only \d+ of 80 copies of ADD"):
        instructions.added_code("ADD", as_in_the_thesis, control)


def test_startup(least):
    _, shown = least("startup", CONFIGURATIONS=["minimal", "router"])
    assert list(figures(shown)["pipelines"]) == ["minimal", "router"]
    assert all(claim.measured != "Not measured." for claim in claims(shown))


def test_images(least):
    _, shown = least("images", WORKLOADS=["firewall"])
    sizes = figures(shown)["size"]["firewall"]
    assert sizes["specialised"] < sizes["full"]


@pytest.mark.parametrize("name", ["images", "fleet"])
def test_without_qemu_it_is_skipped(name, tmp_path, monkeypatch):
    for arch in unibpf.tools.QEMU:
        monkeypatch.setitem(unibpf.tools.QEMU, arch, unibpf.tools.Tool("QEMU", "", "", ()))
    assert experiments.run(name, out=tmp_path)[name].skipped[name].startswith("QEMU is missing")


def test_reconfiguration(least):
    results, shown = least("reconfiguration", {"rounds": 1, "replaces": 5}, FUNCTIONS=["pass"])
    assert [each["frames"] > 0 for each in results.facts.values()] == [True, True]
    assert list(figures(shown)["restart"]["pass"]) == ["native", "jit", "interp", "restart"]


def test_memory(least):
    _, shown = least("memory", SCENARIOS=["baseline", "pass (IPFilter)", "pass & drop (BPFFilter)"])
    assert [len(each) for each in figures(shown)["scenarios"].values()] == [1, 1, 3]
    assert len(figures(shown)["over-time"]) == 25


def test_a_cost_below_the_papers_agrees():
    one = "pass (BPFFilter) / interp"
    mb = {f"{memory.BASELINE} / {memory.NO_BPF}": 50, one: 50.5, f"2x {one}": 49}
    mb["pass (BPFFilter) / jit"] = 51
    results = experiments.Results("memory", "", {}, {}, "")
    results.samples[memory.QEMU] = {"scenarios": {name: [each] * 3 for name, each in mb.items()}}
    assert [each.holds for each in claims(memory.report(results))] == [True] * 4


def test_a_pipeline_runs_on_the_engine_that_its_label_names(engine):
    with unibpf.local(pipeline=functions.configuration([functions.PASS], engine)) as guest:
        assert guest.pipeline["bpf0"].engine == engine


def test_throughput(least):
    _, shown = least("throughput", SCENARIOS=["strip-ether-vlan-header"], CHAINS=["no element"])
    assert [len(each) for each in figures(shown)["bytes"].values()] == [5]


@pytest.mark.parametrize("size", [60, 61])
def test_a_frame_of_any_size_has_right_checksums(click, size):
    pipeline = click("FromDevice -> CheckIPHeader(14) -> CheckUDPHeader -> ToDevice")
    frame = traffic.sized(size, tagged=False)
    assert (len(frame), pipeline.process([frame])) == (size, [frame])


def test_latency(least):
    _, shown = least("latency")
    assert list(figures(shown)["pings"]) == ["baseline", "1 element", "10 elements"]


def test_verification(least):
    results, shown = least("verification", SHAPES=[])
    assert results.facts["Adds"]["instructions"] == 1002
    assert [len(each) for each in figures(shown)["time"].values()] == [6, 6, 6]
    assert "stock PREVAIL" in results.skipped
    (ratio,) = (each for each in claims(shown) if "3.9 times" in each.says)
    assert ratio.measured.endswith("at least 1.95 and at most 7.8.")


def test_tracing_says_what_it_lacks(least, monkeypatch):
    monkeypatch.setattr("unibpf.experiments.tracing._WRK", unibpf.tools.Tool("wrk", "", "", ()))
    results, shown = least("tracing", PROBES=["count"])
    assert results.skipped["the server"].startswith("wrk is missing")
    assert "--param image=PATH" in results.skipped["nginx and Redis"]
    assert {"native", "jit", "interp"} <= figures(shown)["probe"].keys()
    assert {claim.holds for claim in claims(shown)} == {None}


def test_isolation(least, monkeypatch):
    monkeypatch.setattr("unibpf.experiments.isolation.workloads", lambda *a: workloads(*a)[:1])
    monkeypatch.setattr(complexity, "ALGORITHMS", {"sha3": complexity.ALGORITHMS["sha3"]})
    results, shown = least("isolation", HALVES=["tuned"], OPERATIONS=["hash_update", "stack"])
    (stack,) = (each for each in claims(shown) if "270%" in each.says)
    assert stack.measured.endswith("at most 270.")
    assert "Katran" in results.skipped
    assert "geometric mean" in figures(shown)["box"]
    assert not figures(shown)["katran"]


@pytest.mark.parametrize(
    ("name", "peer", "kept"), [("maps", "Linux", {}), ("pipelines", "Click", {"RULES": [20]})]
)
def test_a_peer_is_measured_or_named_as_skipped(least, name, peer, kept):
    results, shown = least(name, **kept)
    for samples in figures(shown)["time"].values():
        assert "UniBPF" in samples
        assert (peer in samples) != (peer in results.skipped)
