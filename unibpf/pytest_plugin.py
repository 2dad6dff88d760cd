"""Fixtures for testing your own programs. pytest finds them once UniBPF is installed.

Each test gets a new guest, whose clock stands at 0 and whose random numbers repeat from run to
run. `@pytest.mark.unibpf(...)` takes other settings, as `unibpf.local` does.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import pytest

import unibpf


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "unibpf(**settings): settings for this test's guest")


def _settings(request: pytest.FixtureRequest) -> dict[str, Any]:
    settings: dict[str, Any] = {"clock": 0, "seed": 0}
    for marker in reversed(list(request.node.iter_markers("unibpf"))):  # the nearest one wins
        settings |= marker.kwargs
    return settings


@pytest.fixture
def unibpf_local(request: pytest.FixtureRequest) -> Iterator[unibpf.Guest]:
    """A guest in this process."""
    with unibpf.local(**_settings(request)) as guest:
        yield guest


@pytest.fixture
def unibpf_vm(request: pytest.FixtureRequest) -> Iterator[unibpf.Guest]:
    """The built-in guest in QEMU."""
    with unibpf.boot(**_settings(request)) as guest:
        yield guest


@pytest.fixture(params=["local", "vm"])
def unibpf_guest(request: pytest.FixtureRequest) -> unibpf.Guest:
    """Runs the test twice: in this process, and in a VM."""
    guest: unibpf.Guest = request.getfixturevalue(f"unibpf_{request.param}")
    return guest
