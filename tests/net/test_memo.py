"""What is remembered of a configuration never stands in for another."""

import pytest

import unibpf
from unibpf.net.elements import rules

FILTER = "AddressInfo(a $A); Idle -> f :: IPFilter(1 src host a && dst port 7011); f[0] -> Discard"


def program(address, more="; f[1] -> Discard"):
    return unibpf.Configuration(FILTER + more, {"A": address}).nodes[1].program


def test_rules_are_read_once(monkeypatch):
    first = program("10.0.0.1")
    assert program("10.0.0.2") != first
    with pytest.raises(unibpf.Error, match="output 1 is not connected"):
        program("10.0.0.1", more="")
    monkeypatch.delattr(rules, "_program")
    assert program("10.0.0.1") == first
