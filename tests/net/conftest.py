"""Fixtures for the tests with real devices."""

import os
from contextlib import ExitStack

import pytest

import unibpf


@pytest.fixture
def held():
    """Keeps something open until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def topology():
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("taps need /dev/net/tun")
    try:
        made = unibpf.Topology()
    except unibpf.Error as error:
        pytest.skip(str(error))
    with made:
        yield made
