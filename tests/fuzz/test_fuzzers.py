"""A short, seeded run of each fuzzer, and what earlier runs found. `make fuzz` runs them longer."""

import importlib.util

import pytest

import unibpf
from tests.fuzz import native_programs, runner
from tests.support import cli

pytestmark = pytest.mark.security

# What the runtime says only if a target's first inputs get as deep as they should.
SIGNS = {
    "bundle": "printk 1 ",
    "console": "usage: ",
    "graph": "dropped: bad version",
    "control": "1 replaced",
    "packets": "dropped: ",
    "program": "has corrupted map",
}


@pytest.mark.parametrize("name", runner.TARGETS)
def test_a_short_run_finds_nothing(name, tmp_path):
    if name in runner.HOST_SEEDS and not importlib.util.find_spec("atheris"):
        pytest.skip("atheris has no wheel for this machine")
    command = runner.prepare(name, tmp_path)
    words = ["-seed=1", "-runs=300", tmp_path / "corpus"]
    outcome = runner.execute(command, tmp_path, *words, FUZZ_VERBOSE="1")
    assert outcome.passed, outcome.log[-5000:]
    assert outcome.executions >= 300
    assert outcome.coverage > 30
    assert SIGNS.get(name, "") in outcome.log


@pytest.mark.unibpf(allow_unverified=True)
def test_native_code_does_what_the_interpreter_does(here, tmp_path):
    assert sum(native_programs.compare(here, seed, tmp_path / "p.c") for seed in range(6)) > 6


def test_a_program_name_that_no_file_can_have():
    name = "x" * 5000
    with pytest.raises(unibpf.Error, match="cannot read"):
        unibpf.local(pipeline=unibpf.Configuration(f'Idle -> BPFFilter(FILE "{name}") -> Discard'))


def test_a_capture_name_that_no_file_can_have(tmp_path):
    (path := tmp_path / "a.click").write_text(
        f"InfiniteSource(LIMIT 1, STOP true) -> ToDump({'x' * 5000})"
    )
    done = cli("net", "run", path)
    assert done.returncode == 2
    assert "cannot write" in done.stderr
