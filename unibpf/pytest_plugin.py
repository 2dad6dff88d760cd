"""Fixtures for testing your own programs. pytest finds them once UniBPF is installed.

Each test gets a new guest, whose clock stands at 0 and whose random numbers repeat from run to
run. `@pytest.mark.unibpf(...)` takes other settings, as `unibpf.local` does.
"""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import pytest

import unibpf


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("unibpf").addoption
    add("--unibpf-image", metavar="PATH", help="boot this image, not the built-in guest")
    add("--unibpf-arch", metavar="NAME", help="of the built-in guest: x86_64 or aarch64")
    add("--unibpf-command-line", metavar="TEXT", default="", help="for that image")
    add("--unibpf-initrd", metavar="PATH", help="for that image")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config, args: list[str]) -> None:
    """Lets a conftest.py define `--image PATH`. pytest would take that path for a test's, and so
    look for the conftest.py beside the image."""
    values = {value for option, value in pairwise(args) if option in ("--image", "--initrd")}
    paths = early_config.known_args_namespace.file_or_dir
    paths[:] = [path for path in paths if path not in values]


def machine(config: pytest.Config) -> dict[str, Any]:
    """What the options say of a VM, as keywords for `unibpf.boot`."""
    chosen = {name: config.getoption(f"unibpf_{name}") for name in ("image", "initrd")}
    paths = {name: config.invocation_params.dir / path for name, path in chosen.items() if path}
    arch = config.getoption("unibpf_arch") or None
    return {**paths, "arch": arch, "command_line": config.getoption("unibpf_command_line")}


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
    from unibpf.guests.machine import Keywords as Hardware

    settings = {k: v for k, v in _settings(request).items() if k not in Hardware.__annotations__}
    with unibpf.local(**settings) as guest:
        yield guest


@pytest.fixture
def unibpf_vm(request: pytest.FixtureRequest) -> Iterator[unibpf.Guest]:
    """A guest in QEMU."""
    with unibpf.boot(**machine(request.config) | _settings(request)) as guest:
        yield guest


@pytest.fixture(params=["local", "vm"])
def unibpf_guest(request: pytest.FixtureRequest) -> unibpf.Guest:
    """Runs the test twice: in this process, and in a VM."""
    guest: unibpf.Guest = request.getfixturevalue(f"unibpf_{request.param}")
    return guest
