"""Every example in the docs runs, and prints what the page says."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import unibpf

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def pages_with(language):
    chosen = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", chosen, ids=lambda page: page.name)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(pytester, monkeypatch):
    (pytester.path / "programs").symlink_to(ROOT / "programs")
    monkeypatch.chdir(pytester.path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")


def save_programs(page):
    """Each goes into a file named after its first program."""
    for text in blocks(page, "c"):
        if name := re.search(r'^SEC\(".*"\)\n\w+ (?:BPF_\w+\()?(\w+)', text, re.MULTILINE):
            Path(f"{name[1]}.c").write_text(text)
            yield f"{name[1]}.c", name[1]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "\nSEC(" in p.read_text()], ids=lambda p: p.name
)
def test_programs_are_safe(page):
    verdicts = [unibpf.verify(*program) for program in save_programs(page)]
    assert verdicts


@pages_with("python")
def test_python(page, pytester):
    list(save_programs(page))
    code = "\n".join(blocks(page, "python"))
    Path("example.py").write_text(code)
    words = ["-m", "pytest", "-W", "error"] if "def test_" in code else []
    assert pytester.run(sys.executable, *words, "example.py").ret == 0


@pages_with("console")
def test_commands(page):
    list(save_programs(page))
    for example in "".join(blocks(page, "console")).split("$ ")[1:]:
        command, _, shown = example.partition("\n")
        done = subprocess.run(f"exec 2>&1; {command}", shell=True, capture_output=True, text=True)
        pattern = ".*".join(map(re.escape, shown.split("...")))
        assert re.fullmatch(pattern, done.stdout, re.DOTALL), f"{command}\n{done.stdout}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    targets = re.findall(r"\]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_demo():
    done = subprocess.run([sys.executable, "programs/demo.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "programs/security/out_of_bounds.c:9" in done.stdout
    assert re.search(r"fs_open +/index.html +200 ", done.stdout)
