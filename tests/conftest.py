import contextlib
import importlib
import itertools
import os
import pkgutil
import signal
import textwrap
from pathlib import Path

import pytest

import unibpf
from tests import exercise, support
from unibpf import pytest_plugin, toolchain
from unibpf.guests.connection import ENGINES

pytest_plugins = ["pytester"]

ROOT = Path(__file__).parent.parent
# `make test` runs these a second time, on the other architecture.
MACHINE_TESTS = (
    *(f"security/test_{name}" for name in (*range(1, 8), "unsafe", "hardware")),
    *("net/test_devices", "net/test_topology", "net/test_live_change"),
    *("test_engines", "test_conformance", "test_helpers", "test_maps", "test_applications"),
    "test_bursts",
    *("test_probes", "test_trace", "test_httpd", "test_share", "test_vm"),
)
PRELUDE = """\
#include <unibpf/bpf.h>
#define MAP(name, kind, entries, K, V) struct { __uint(type, BPF_MAP_TYPE_##kind); \
__uint(max_entries, entries); __type(key, K); __type(value, V); } name SEC(".maps")
#define KEYLESS(name, kind, entries) struct { __uint(type, BPF_MAP_TYPE_##kind); \
__uint(max_entries, entries); } name SEC(".maps")
#define MAIN SEC("executable") __u64 entry(struct executable_md *ctx)
char LICENSE[] SEC("license") = "GPL";
"""


def pytest_addoption(parser):
    for name in ("image", "arch", "command-line", "initrd"):
        parser.addoption(f"--{name}", dest=f"unibpf_{name.replace('-', '_')}", default="")


def pytest_configure(config):
    config.addinivalue_line("markers", "security: the guarantees, and programs that must be denied")
    config.addinivalue_line("markers", "machine: it depends on the architecture of its VM")
    support.MACHINE |= pytest_plugin.machine(config)
    if arch := support.MACHINE.pop("arch"):  # so that it also reaches commands and the docs
        os.environ["UNIBPF_ARCH"] = arch


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        places = item.callspec.params.values() if hasattr(item, "callspec") else ()
        elsewhere = any(isinstance(each, str) and each in ("local", "linux") for each in places)
        elsewhere |= bool({"here", "click"} & set(getattr(item, "fixturenames", ())))
        if item.nodeid.removeprefix("tests/").startswith(MACHINE_TESTS) and not elsewhere:
            item.add_marker("machine")


@pytest.fixture(scope="session", autouse=True)
def own_home(tmp_path_factory):
    """The tests never see the user's key, cache or history."""
    with pytest.MonkeyPatch.context() as patch:
        for kind in ("CONFIG", "CACHE", "STATE"):
            patch.setenv(f"XDG_{kind}_HOME", str(tmp_path_factory.mktemp(kind.lower())))
        for name in ("KEY", "PASSPHRASE", "NO_CACHE"):
            patch.delenv(f"UNIBPF_{name}", raising=False)
        yield


@pytest.fixture(scope="session", autouse=True)
def ctrl_c_works():
    """A shell starts a job in the background with SIGINT ignored."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def whole_toolchain():
    """pytester forgets each module that is first imported during its test. A second copy of one
    would then meet the first's classes, and miscompile."""
    for module in pkgutil.walk_packages(toolchain.__path__, "unibpf.toolchain."):
        importlib.import_module(module.name)


@pytest.fixture(autouse=True)
def in_the_repository(monkeypatch):
    monkeypatch.chdir(ROOT)


@pytest.fixture(params=ENGINES)
def engine(request):
    return request.param


@pytest.fixture
def guest(unibpf_guest):
    return unibpf_guest


@pytest.fixture
def here(unibpf_local):
    return unibpf_local


@pytest.fixture
def vm(unibpf_vm):
    return unibpf_vm


@pytest.fixture(scope="session")
def write(tmp_path_factory):
    """The same text gets the same file, so that it is compiled once for all guests and engines."""
    known, numbers = {}, itertools.count()

    def write(text, suffix):
        if text not in known:
            known[text] = tmp_path_factory.mktemp("source") / f"program{next(numbers)}{suffix}"
            known[text].write_text(text)
        return known[text]

    return write


@pytest.fixture(scope="session")
def c(write):
    return lambda text: write(PRELUDE + textwrap.dedent(text), ".c")


@pytest.fixture(scope="session")
def with_maps(write):
    """Takes the body of an XDP program that has the maps of programs/verifier/maps.h."""

    def with_maps(body, before=""):
        head = f'#include "{ROOT}/tests/programs/verifier/maps.h"\n{before}\n'
        return write(f'{head}SEC("xdp") int entry(struct xdp_md *ctx) {{ {body} }}\n', ".c")

    return with_maps


@pytest.fixture(scope="session")
def asm(write):
    """Takes the body of a program, with `;` between instructions."""

    def asm(text, section="executable"):
        head = f'.section {section}, "ax"\n.globl entry\nentry:\n'
        return write(head + text.replace(";", "\n") + "\n", ".s")

    return asm


@pytest.fixture(params=["vm", "linux"])
def app(request):
    """Fails the test if the application has noticed anything."""
    with exercise.running(request.param) as running:
        yield running


@pytest.fixture
def vm_app():
    with exercise.running("vm") as running:
        yield running


@pytest.fixture
def click():
    """Starts a configuration in this process, with the clock at 0, and gives its pipeline."""
    with contextlib.ExitStack() as held:

        def start(text, **settings):
            configuration = unibpf.Configuration(text)
            guest = held.enter_context(
                unibpf.local(pipeline=configuration, **{"clock": 0} | settings)
            )
            guest.pipeline.guest = guest
            return guest.pipeline

        yield start


@pytest.fixture
def httpd():
    with unibpf.boot(app="httpd") as guest:
        yield guest
