"""The harness, with small experiments of a user's own."""

import csv
import json
import os
import re
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from html.parser import HTMLParser
from math import comb
from pathlib import Path

import pexpect
import pytest

from unibpf import Error, experiments
from unibpf.cli import main
from unibpf.experiments import Bars, Claim, Results, Table, interval, spread
from unibpf.runner import formats, gauges

COUNTING = '''
"""Counts its calls."""
import itertools, os, time
from functools import partial

def measure(run, step: int = 1, loud: bool = False):
    clock = itertools.count(0, step)
    def tick(case):
        with open("calls", "a") as log:
            print(case, file=log)
        if os.environ.get("FAIL_AT") == case:
            raise KeyError("no such thing")
        if os.environ.get("WAIT_AT") == case:
            print("waiting", flush=True)
            time.sleep(60)
        return next(clock)
    for case in run.cases("abc"):
        run.note("begun", True)
        run.compare("Ticks", {"native": partial(tick, case), "jit": partial(tick, case)}, 8)
'''


@pytest.fixture
def own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(text=COUNTING, name="own.py"):
        Path(name).write_text(textwrap.dedent(text))
        return name

    return write


def calls():
    return "".join(Path("calls").read_text().split())


def test_contenders_warm_up_and_take_turns_in_a_seeded_order(own):
    ticks = experiments.run(own())["own"]["Ticks"]["a"]
    rounds = list(zip(ticks["native"], ticks["jit"], strict=True))
    assert [sorted(each) for each in rounds] == [[n, n + 1] for n in range(2, 18, 2)]
    assert {native < jit for native, jit in rounds} == {True, False}
    assert experiments.run("own.py", out="same")["own"]["Ticks"]["a"] == ticks
    assert experiments.run("own.py", out="other", seed=2)["own"]["Ticks"]["a"] != ticks


def test_a_result_says_how_it_was_measured(own):
    experiments.run(own(), quick=True, seed=7, parameters={"step": "2", "own.loud": "yes"})
    stored = json.loads(Path("results/own.json").read_text())
    assert stored["version"] == 1
    assert stored["settings"]["seed"] == 7
    assert stored["settings"]["parameters"] == {"step": 2, "loud": True}
    assert stored["machine"]["accelerator"] in ("kvm", "tcg")
    assert "clang version" in stored["machine"]["clang"]
    assert {"commit", "cpu", "qemu", "llvmlite"} <= stored["machine"].keys()
    assert len(stored["samples"]["Ticks"]["c"]["jit"]) == 3


def test_a_run_is_pinned_and_then_let_go(own):
    before = os.sched_getaffinity(0)
    text = "import os\ndef measure(run): run.note('cpus', list(os.sched_getaffinity(0)))"
    results = experiments.run(own(text), cpus=str(max(before)))["own"]
    assert results.facts[""]["cpus"] == results.settings["cpus"] == [max(before)]
    assert os.sched_getaffinity(0) == before


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_goes_on_where_it_was(own, stop):
    command = [sys.executable, "-m", "unibpf", "experiment", "run", own()]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, env=os.environ | {"WAIT_AT": "b"}
    ) as run:
        try:
            assert run.stdout.readline() == b"waiting\n"
            with pytest.raises(Error, match="another run is writing to results"):
                experiments.run("own.py")
        finally:
            run.send_signal(stop)
    first = Results.load("results/own.json")
    assert (first.finished, first.complete) == (["a"], False)
    whole = experiments.run("own.py")["own"]
    assert whole.complete
    assert whole["Ticks"]["a"] == first["Ticks"]["a"]
    assert calls() == "a" * 18 + "b" * 19 + "c" * 18


def test_a_failure_names_its_line_and_stops_no_other_experiment(own, monkeypatch):
    monkeypatch.setenv("FAIL_AT", "b")
    other = own("def measure(run): run.record('x', 'y', [1])", "other.py")
    with pytest.raises(experiments.Failed, match=r"own has failed: KeyError: .*own.py:12\)"):
        experiments.run(own(), other)
    assert Results.load("results/other.json").complete
    assert list(Results.load("results/own.json").facts) == ["a"]
    assert "Failed: KeyError" in str(experiments.plot("results"))
    monkeypatch.delenv("FAIL_AT")
    assert experiments.run("own.py")["own"].failure is None
    assert calls().count("a") == 18


def test_a_result_is_never_overwritten_silently(own, capsys):
    experiments.run(own())
    before = Path("results/own.json").read_bytes()
    experiments.run("own.py")
    assert "own: already in results/own.json" in capsys.readouterr().err
    for change, named in (
        ({"quick": True}, "quick = False"),
        ({"seed": 2}, "seed = 1"),
        ({"parameters": {"step": 3}}, "--param step = 1"),
    ):
        with pytest.raises(Error, match=f"results/own.json was measured with {named}"):
            experiments.run("own.py", **change)
    with pytest.raises(Error, match="measured with source"):
        experiments.run(own(COUNTING + "# changed"))
    assert Path("results/own.json").read_bytes() == before
    assert len(calls()) == 54
    assert experiments.run("own.py", seed=2, overwrite=True)["own"].settings["seed"] == 2


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "is cut off"),
        (lambda text: "", "is empty"),
        (lambda text: f"[{text}]", "does not hold an experiment's results"),
        (lambda text: text.replace('"version": 1', '"version": 2'), "has results of version 2"),
        (lambda text: text.replace(" 2.0,", ' "2",'), "is damaged"),
        (lambda text: text.replace(" 2.0,", " NaN,"), "is damaged"),
        (lambda text: text.replace('"finished"', '"done"'), "is damaged"),
    ],
)
def test_bad_results_are_refused_by_name(own, damage, message):
    experiments.run(own())
    path = Path("results/own.json")
    path.write_text(damaged := damage(path.read_text()))
    for use in (lambda: experiments.plot("results"), lambda: experiments.run("own.py")):
        with pytest.raises(Error, match=f"results/own.json {message}"):
            use()
    assert path.read_text() == damaged


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("run startups", "any of: engines, "),
        ("run missing.py", "cannot read missing.py"),
        ("run own.py --param size=1", "no parameter size; there are: own.step, own.loud"),
        ("run own.py --param step", "NAME=VALUE"),
        ("run own.py --param step=x", "takes a whole number"),
        ("run own.py --param loud=maybe", "takes true or false"),
        ("run own.py --cpus 1-0", "as in 0,2-3"),
        ("run own.py --cpus 9999", "cannot run on the CPUs [9999]"),
        ("run own.py --out own.py", "cannot make the folder own.py"),
        ("plot .", "there are no results in ."),
    ],
)
def test_bad_use_is_refused_before_anything_is_measured(own, capsys, words, message):
    own()
    assert main(["experiment", *words.split()]) == 2
    assert message in capsys.readouterr().err
    assert not Path("calls").exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x = 1", "defines no measure"),
        ("def measure(:", "cannot load own.py: SyntaxError"),
        ("def measure(run, size): ...", "size of own needs a default"),
        ("def measure(run): run.compare('x', {'a': lambda: None}, 1)", "a gave None for x"),
        ("def measure(run): run.record('x', 'a', [float('inf')])", "a gave inf for x"),
    ],
)
def test_a_mistake_in_an_experiment_is_named(own, text, message):
    with pytest.raises(Error, match=message):
        experiments.run(own(text))


@pytest.mark.parametrize("word", ["nan", "inf"])
def test_a_parameter_must_be_finite(own, word):
    with pytest.raises(Error, match="share takes a number"):
        experiments.run(own("def measure(run, share=0.5): ..."), parameters={"share": word})


def test_files_may_have_a_byte_order_mark_and_windows_line_ends(own):
    def resave(path):
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))

    resave(Path(own()))
    results = experiments.run("own.py")["own"]
    resave(Path("results/own.json"))
    assert Results.load("results/own.json") == results


REPORTING = """
from unibpf.experiments import Bars, Claim, Lines, Skip, Table
from unibpf.tools import Tool

NASTY = "=<script>$\\\\x{1}$ | 5% & \\x1b[2J"

def measure(run):
    for case in run.cases([10, 100]):
        run.record("ns", "native", [case + n for n in range(9)])
        run.record("ns", NASTY, [1234.5])
        run.record("ns", "Linux", [])
        with run.optional("Linux"):
            run.need(Tool("peer", "compare", "peer-package", ("no-such-peer",)))
    raise Skip("there is no image")

def report(results):
    yield Bars("bars", NASTY, "ns", results["ns"], paper={"10": {"native": 5}})
    yield Lines("lines", "Growth", "ns", results["ns"], "Size", log=True, log_across=True)
    yield Bars("absent", "Nothing", "ns", results["absent"])
    yield Table.of("table", NASTY, "Size", results["ns"])
    yield Claim.of("A paper", NASTY, results["ns"]["10"]["native"], "ns", high=5)
"""


def test_the_report(own, capsys):
    assert main(["experiment", "run", own(REPORTING)]) == 0
    out, err = capsys.readouterr()
    assert "\x1b" not in out + err
    assert "Here (disagrees): 14.0 (11.0 to 17.0) ns" in out
    assert "skipped Linux: peer is missing" in err

    figures = {path.name: path.read_bytes()[:4] for path in Path("results/figures").iterdir()}
    kinds = {"png": b"\x89PNG", "pdf": b"%PDF"}
    assert figures == {f"own-{n}.{k}": kinds[k] for n in ("bars", "lines") for k in kinds}
    table = Path("results/tables/own-table")
    heading, first, _ = csv.reader(table.with_suffix(".csv").read_text().splitlines())
    assert heading[4].startswith("'=<script>")
    assert first == ["10", "14.0", "11.0", "17.0", "1234.5", "1234.5", "1234.5", "not measured"]
    latex = r"\textless{}script\textgreater{}\$\textbackslash{}x\{1\}\$ \textbar{} 5\% \&"
    assert latex in table.with_suffix(".tex").read_text()
    assert r"=\<script>\$\\x{1}\$ \| 5%" in table.with_suffix(".md").read_text()

    page, tags = Path("results/report.html").read_text(), []
    parser = HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.feed(page)
    assert not {"script", "link"} & {tag for tag, _ in tags}
    assert [each["src"][:15] for _, each in tags if "src" in each] == ["data:image/png;"] * 2
    assert "Where these results and the papers disagree" in page
    assert "Skipped own: there is no image" in page


@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("--help ''", r"-\kern0pt-help '\kern0pt'"),
        ('"a" !`', r"\texttt{\char34}a\texttt{\char34} !\textasciigrave{}"),
        ("é ≤ ð 名", r"é \textbackslash{}u2264 \textbackslash{}xf0 \textbackslash{}u540d"),
    ],
)
def test_latex_gets_only_what_it_can_set_as_it_is(text, written):
    assert f"\n{written} \\\\\n" in formats.latex(Table("", "", ["Text"], [[text]]))


def test_long_text_wraps_in_latex():
    table = Table("", "", "abc", [["short", "long " * 9, spread([1])]])
    assert r"{l>{\raggedright\arraybackslash}p{16em}r}" in formats.latex(table)


def test_plotting_runs_no_code_that_a_result_names_and_leaves_nothing_stale(own):
    experiments.run(own(REPORTING))
    experiments.plot("results", "own.py")
    Path("results/figures/own-mine.png").touch()
    before = {path: path.read_bytes() for path in Path("results").glob("*/*")}
    own("open('ran', 'w')")
    for _ in range(2):
        experiments.plot("results")
        assert {path: path.read_bytes() for path in Path("results").glob("*/*")} == before
    path = Path("results/own.json")
    path.write_text(path.read_text().replace("1234.5", "1.5"))
    experiments.plot("results")
    assert not Path("ran").exists()
    assert sorted(p.name for p in Path("results/figures").glob("*.png")) == [
        "own-1.png",
        "own-mine.png",
    ]


def test_a_terminal_shows_a_bar_with_the_time_left(own):
    text = """
        import time
        def measure(run):
            for n in run.cases(range(4)): time.sleep(0.15 * (n < 2))
    """
    words = ["-c", f"import unibpf.experiments as e; e.run({own(text)!r})"]
    with pexpect.spawn(sys.executable, words) as terminal:
        assert terminal.expect(r" 50% \|[^\r]+\| about \d\d:\d\d left: own 2") == 0
        terminal.expect(pexpect.EOF)
        assert terminal.wait() == 0  # closing gives it only a moment to end


@pytest.mark.parametrize("count", [6, 7, 8, 9, 20, 101, 1200])
def test_the_interval_is_the_narrowest_with_95_percent(count):
    def misses(rank):
        return 2 * sum(comb(count, k) for k in range(rank + 1)) / 2**count

    low, high = interval(range(count))
    assert low + high == count - 1
    assert misses(low) <= 0.05 < misses(low + 1)


def test_a_thread_that_ends_still_counts_for_the_cpu(monkeypatch):
    def work():
        while time.thread_time() < 0.02:
            pass

    def a_second_passes(_):
        with ThreadPoolExecutor() as pool:
            pool.submit(work)
        return 1

    monkeypatch.setattr(gauges, "timed", a_second_passes)
    assert gauges.cpu_percent(os.getpid(), 1) >= 2


def test_figures_and_verdicts():
    assert spread([]) == "not measured"
    assert spread([0.001234, 0.002345, 0.003456]) == "0.00234 (0.00123 to 0.00346)"
    assert spread([999.7, 12345, 20000]) == "12,345 (1,000 to 20,000)"
    verdicts = [
        Claim.of("", "", samples, "", high=5).holds
        for samples in ([1, 2, 5], [6, 7, 8], [4, 5, 6], [1, 2], [])
    ]
    assert verdicts == [True, False, None, None, None]


def test_the_manuals_example(own):
    page = (experiments.PROGRAMS.parent / "docs/experiments.md").read_text()
    name = own(page.split("```py\n")[1].split("```")[0], "hashing.py")
    assert main(["experiment", "run", name, "--param", "repeat=10"]) == 0
    assert list(Results.load("results/hashing.json")["Time, ns"]) == ["16", "64", "256"]
    assert Path("results/figures/hashing-time.pdf").exists()
    assert Path("results/tables/hashing-time.csv").exists()


def test_the_manual_names_every_experiment_and_parameter():
    page = (experiments.PROGRAMS.parent / "docs/experiments.md").read_text()
    for each in experiments.available():
        assert f"| `{each.name}` |" in page
        assert [n for n in each.parameters if not re.search(rf"[` ]{n}[`=]", page)] == []


def test_a_case_may_come_again_in_a_later_loop(own, monkeypatch):
    text = """
        import os
        def measure(run):
            for metric in "xy":
                for size in run.cases([16, 64]):
                    assert f"{metric}{size}" != os.environ.get("FAIL_AT")
                    with open("calls", "a") as log: log.write(metric)
                    run.record(metric, "a", [size])
    """
    monkeypatch.setenv("FAIL_AT", "y64")
    with pytest.raises(experiments.Failed):
        experiments.run(own(text))
    monkeypatch.delenv("FAIL_AT")
    results = experiments.run("own.py")["own"]
    assert results["x"] == results["y"] == {"16": {"a": [16]}, "64": {"a": [64]}}
    assert calls() == "xxyy"


@pytest.mark.parametrize(
    ("loops", "message"),
    [
        ("for _ in run.cases('ab') for _ in run.cases('cd')", "cannot be nested"),
        ("for _ in run.cases([1, '1'])", "two cases of one loop are called 1"),
        ("for _ in 'ab' for _ in run.cases('c')", "two loops record x, a for the case c"),
    ],
)
def test_loops_that_would_lose_samples_are_refused(own, loops, message):
    own(f"def measure(run): [run.record('x', 'a', [1]) {loops}]")
    for _ in range(2):
        with pytest.raises(Error, match=message):
            experiments.run("own.py")


@pytest.mark.parametrize("mishap", ["run.compare('x', {}, 0)", "run.skip('all', 'no peer')"])
def test_overwriting_keeps_the_old_result_until_there_is_a_new_one(own, capsys, mishap):
    experiments.run(own())
    before = Path("results/own.json").read_bytes()
    with suppress(experiments.Failed):
        experiments.run(own(f"def measure(run): {mishap}"), overwrite=True)
    assert Path("results/own.json").read_bytes() == before
    assert "results/own.json is as it was" in capsys.readouterr().err


@pytest.mark.parametrize(("where", "expected"), [("", "abab"), ("b", "abbb")])
def test_what_was_skipped_is_tried_again(own, where, expected):
    text = f"""
        import os
        def measure(run):
            def look(place):
                if place == {where!r} and not os.path.exists("peer"):
                    run.skip("peer", "install it")
            look("")
            for case in run.cases("ab"):
                look(case)
                with open("calls", "a") as log: log.write(case)
                run.record("x", "a", [os.path.exists("peer")])
    """
    for _ in range(2):
        assert experiments.run(own(text))["own"].skipped == {"peer": "install it"}
    Path("peer").touch()
    for _ in range(2):
        results = experiments.run("own.py")["own"]
    assert (results.skipped, results["x"]["b"], calls()) == ({}, {"a": [1]}, expected)


def test_other_json_files_are_left_out(own):
    Path("results/folder.json").mkdir(parents=True)
    Path("results/package.json").write_text("{}")
    Path("results/tsconfig.json").write_text("// a comment")
    experiments.run(own("def measure(run): ..."))
    assert list(experiments.plot("results").sections) == ["own"]


def test_lines_need_numbers(own):
    experiments.run(
        own(REPORTING.replace('"ns", results["ns"], "Size"', '"", {"big": {"a": [1]}}, ""'))
    )
    with pytest.raises(Error, match="need numbers as cases, not 'big'"):
        experiments.plot("results", "own.py")


def test_a_label_stands_beyond_the_papers_figure():
    from unibpf.runner import figures

    grid = {"near": {"a": [10]}, "far": {"a": [20]}}
    bars = Bars("", "", "", grid, paper={"near": {"a": 11}, "far": {"a": 5}})
    axes = figures._bars(figures.Figure(), bars, figures._looks(["a"], []))
    assert [each.xy[0] for each in axes.texts] == [11, 20]
