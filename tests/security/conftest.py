"""`pytest -m security` ends with two tables: the tests that passed, and what each program did."""

from collections import Counter, defaultdict
from pathlib import Path

import pytest

from tests.support import WORDS
from unibpf.columns import columns
from unibpf.guests.connection import ENGINES


@pytest.fixture
def report(record_property):
    """Fills one cell of the table of programs."""
    return lambda row, column, outcome: record_property("cell", (row, column, outcome))


@pytest.fixture
def bystander(guest):
    """Another extension and the guest's store, which must come through unchanged."""
    ext = guest.load(WORDS)
    guest.command("bpf_map_put 77 78 79")
    assert ext.run(b"word").value == 1
    before = guest.command("bpf_map_get 77 78")
    yield
    assert ext.run(b"word").value == 2
    assert guest.command("bpf_map_get 77 78") == before


def _table(title, rows):
    keys = sorted({key for cells in rows.values() for key in cells})
    lines = [[title, *(key[-1] for key in keys)]]
    lines += [[row, *(cells.get(key, "-") for key in keys)] for row, cells in rows.items()]
    lines.insert(1, ["-" * max(map(len, cells)) for cells in zip(*lines, strict=True)])
    return "\n" + columns(lines)


def _tests(reports):
    counts = defaultdict(lambda: defaultdict(Counter))
    for each in reports:
        subject = Path(each.location[0]).stem.removeprefix("test_").replace("_", " ")
        parameters = each.nodeid.partition("[")[2].rstrip("]").split("-")
        engine = next((name for name in ENGINES if name in parameters), None)
        port = next((name for name in ("local", "vm") if name in parameters), None)
        heading = " ".join(filter(None, (port, engine))) if port else "other"
        counts[subject][port is None, heading][each.outcome] += 1
    return {
        subject: {
            column: ", ".join(f"{n} {kind}".removesuffix(" passed") for kind, n in outcomes.items())
            for column, outcomes in cells.items()
        }
        for subject, cells in sorted(counts.items())
    }


def _programs(reports):
    """Engines and ports that agree share one word."""
    seen = defaultdict(lambda: defaultdict(dict))
    for each in reports:
        for row, column, outcome in (cell for name, cell in each.user_properties if name == "cell"):
            seen[row][column][outcome] = True
    return {
        row: {column: " / ".join(outcomes) for column, outcomes in cells.items()}
        for row, cells in seen.items()
    }


def pytest_terminal_summary(terminalreporter, config):
    if "security" not in config.getoption("markexpr"):
        return
    kinds = ("passed", "failed", "error", "skipped")
    reports = [each for kind in kinds for each in terminalreporter.stats.get(kind, ())]
    terminalreporter.section("security")
    for title, rows in (("Tests passed", _tests(reports)), ("Program", _programs(reports))):
        if rows:
            terminalreporter.line(_table(title, rows))
