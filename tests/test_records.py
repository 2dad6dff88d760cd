"""A struct of plain integers goes through the struct module, with the same results."""

import pytest

import unibpf
from unibpf.toolchain.ctype import Field, Integer, Record

PADDED = Record(
    12, "padded", (("a", Field(0, 0, Integer(1, True))), ("b", Field(32, 0, Integer(4))))
)
UNION = Record(4, "both", (("a", Field(0, 0, Integer(2))), ("b", Field(0, 0, Integer(4)))))


def test_a_tuple_and_a_mapping_give_the_same_bytes():
    data = bytes.fromhex("ff000000 02010000 00000000")
    assert PADDED.encode((-1, 258)) == PADDED.encode({"a": -1, "b": 258}) == data
    assert PADDED.encode((b"\xff", 258)) == data
    assert {(-1, 258): "found"}[PADDED.decode(data)] == "found"


@pytest.mark.parametrize("value", [(128, 0), (0, -1), (0, 1.0), (0,), (0, 0, 0)])
def test_what_does_not_fit_is_refused(value):
    with pytest.raises(unibpf.Error, match=r"takes an integer|has the fields"):
        PADDED.encode(value)


def test_fields_may_share_their_place():
    assert tuple(UNION.decode(UNION.encode((1, 65537)))) == (1, 65537)
