"""The Unikraft library, as far as it can be tested without Unikraft."""

import re
import shlex
import shutil
import subprocess

import pytest

from unibpf.guests import unikraft
from unibpf.tools import BUILT, CLANG, HOST

# Stands in for the two macros that Makefile.uk calls, and links all but the port as it says.
HARNESS = """
CONFIG_LIBUNIBPF = y
addlib_tree_s = LIBUNIBPF_BASE := sdk
vprefix_src = $(2)_$(4)
include sdk/Makefile.uk

runtime.o: $(patsubst %|isr,%.o,$(filter %|isr,$(LIBUNIBPF_SRCS-y)))
\t$(CC) -nostdlib -r $(LIBUNIBPF_LDFLAGS-y) $^ -o $@
sdk/%.o: sdk/%
\t$(CC) -nostdinc -U__linux__ -Wall -Wextra -Werror $($<_INCLUDES) $(LIBUNIBPF_CINCLUDES-y) \
$(CINCLUDES-y) $(LIBUNIBPF_CFLAGS-y) $($<_FLAGS) -c $< -o $@
"""

# Prints the settings, and then the words that are left, of its own command line.
SPLITTER = r"""
#include <stdio.h>
#include "start.h"
int __wrap_uk_argnparse(char *, size_t, char *[], int);
int __real_uk_argnparse(char *line, size_t size, char *words[], int count) { return count; }
int main(int count, char *words[]) {
    count = __wrap_uk_argnparse(NULL, 0, words, count);
    puts(command_line_settings() ? command_line_settings() : "too long");
    for (int i = 1; i < count; i++) puts(words[i]);
}
"""


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def functions(path, prefix):
    return set(re.findall(rf"^\w.*?\b({prefix}\w+)\(", path.read_text(), re.MULTILINE))


def symbols(path, option):
    return set(output("nm", "--just-symbols", option, path).split())


@pytest.fixture(scope="module")
def sdk():
    return BUILT / "sdk"


@pytest.fixture(scope="module", params=["gcc", "clang"])
def runtime(request, sdk, tmp_path_factory):
    """Built from a copy of the SDK, with no header but the compiler's own."""
    if HOST != "x86_64":
        pytest.skip("the Unikraft library is for x86-64")
    compiler = CLANG.require() if request.param == "clang" else shutil.which("gcc")
    if not compiler:
        pytest.skip("gcc is not installed")
    folder = tmp_path_factory.mktemp("library")
    shutil.copytree(sdk, folder / "sdk")
    (folder / "Makefile").write_text(HARNESS)
    output("make", "--no-builtin-rules", "-j2", "-C", folder, f"CC={compiler}")
    return folder / "runtime.o"


def test_the_runtime_needs_nothing_but_a_port(sdk, runtime):
    needed = symbols(runtime, "--undefined-only") - {"_GLOBAL_OFFSET_TABLE_"}
    assert needed <= functions(sdk / "runtime/port.h", "unibpf_port_")


def test_the_runtime_uses_no_vector_register_and_cannot_be_probed(runtime):
    assert not re.search(r"%([xyz]?mm\d|st)", output("objdump", "--disassemble", runtime))
    assert "__patchable_function_entries" not in output("objdump", "--section-headers", runtime)


def test_the_port_is_whole(sdk):
    defined = set().union(*(functions(path, "unibpf_port_") for path in sdk.glob("port/*.c")))
    optional = re.compile("isolat|expose")  # hardware isolation
    declared = functions(sdk / "runtime/port.h", "unibpf_port_")
    assert defined == {name for name in declared if not optional.search(name)}


def test_the_library_exports_its_header(sdk, runtime):
    exported = set(re.findall(r"^unibpf_\w+", (sdk / "exportsyms.uk").read_text(), re.MULTILINE))
    assert exported == functions(sdk / "include/unibpf.h", "unibpf_")
    assert exported <= symbols(runtime, "--defined-only")


def test_the_sdk_has_its_licences_and_no_links(sdk):
    for name in ("LICENSE", "NOTICE.md", "ubpf/LICENSE.txt", "monocypher/LICENCE.md"):
        assert (sdk / name).read_text()
    assert not any(path.is_symlink() for path in sdk.rglob("*"))


@pytest.fixture(scope="module")
def splitter(sdk, tmp_path_factory):
    program = tmp_path_factory.mktemp("splitter") / "unibpf.image"
    program.with_suffix(".c").write_text(SPLITTER)
    sources = [sdk / name for name in ("port/command_line.c", "runtime/text.c", "runtime/format.c")]
    folders = [f"-iquote{sdk / name}" for name in ("port", "runtime")]
    output(CLANG.require(), *folders, *sources, program.with_suffix(".c"), "-o", program)
    return program


@pytest.mark.parametrize(
    ("line", "settings", "left"),
    [
        ("", "", []),
        ("unibpf.key=1 a unibpf.key=2 unibpf.lab", "unibpf.key=1 unibpf.key=2 unibpf.lab", ["a"]),
        ("pipeline.cards=-02 a", "", ["a"]),
        ("unibpf.lab -- a", "unibpf.lab", ["", "--", "a"]),
        ("net.ip=1 -- unibpf.lab", "", ["net.ip=1", "--", "unibpf.lab"]),
        ("'NAME=a unibpf.lab' unibpfx", "", ["NAME=a unibpf.lab", "unibpfx"]),
        pytest.param("unibpf.share=" + "a" * 5000, "too long", [], id="long"),
    ],
)
def test_the_port_takes_its_words_from_the_command_line(splitter, line, settings, left):
    taken, *words = output(splitter, *shlex.split(line)).splitlines()
    assert (taken.strip(), words) == (settings, left)


@pytest.mark.parametrize(
    ("settings", "extra", "line"),
    [
        ("unibpf.lab", "", "unibpf.lab --"),
        ("unibpf.lab", "/redis.conf --port 1", "unibpf.lab -- /redis.conf --port 1"),
        ("unibpf.lab", "unibpf.seed=1 -v", "unibpf.lab unibpf.seed=1 -- -v"),
        ("unibpf.lab", "env.vars=A=1 -- unibpf.conf", "unibpf.lab env.vars=A=1 -- unibpf.conf"),
        ("", "-- -v", "unibpf -- -v"),
    ],
)
def test_the_host_writes_a_command_line(settings, extra, line):
    assert unikraft.command_line(settings, extra, network=False) == line


def test_a_guest_on_a_network_is_told_its_address():
    address, *rest = unikraft.command_line("", "-v", network=True).split()
    assert address.startswith("netdev.ip=10.0.2.15/24:")
    assert rest == ["--", "-v"]
