"""The experiment `interfaces`, cut down to its least. No test judges a time."""

from unibpf import experiments
from unibpf.experiments import Claim, Table, features, interfaces


def test_it_reports_its_targets_and_both_sizes(tmp_path, monkeypatch):
    monkeypatch.setattr(interfaces, "WORKLOADS", {"hash.c": None})
    monkeypatch.setattr(interfaces, "PLACES", {"in a VM": True})
    monkeypatch.setattr(interfaces, "FEATURES", {"entries": features.Feature(features._map, 200)})
    monkeypatch.setattr(interfaces, "command", lambda words, folder: len(words) / 100)
    given = {"rounds": 1}
    results = experiments.run("interfaces", out=tmp_path, quick=True, parameters=given)
    shown = list(interfaces.report(results["interfaces"]))
    tables = {each.name: each.rows for each in shown if isinstance(each, Table)}
    assert [row[0] for row in tables["sizes"]] == ["10 entries in a VM"] * 5
    claims = [each.measured for each in shown if isinstance(each, Claim)]
    assert len(claims) == 4
    assert "Not measured." not in claims
