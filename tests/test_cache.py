import time
from pathlib import Path

import pytest

import unibpf
from unibpf.toolchain import native, source
from unibpf.toolchain.prevail import Prevail

TEXT = """
#include "value.h"
const volatile int extra;
__attribute__((section("executable"))) long entry(void) { return VALUE + extra; }
"""


def save(path, text):
    """A file as new as the compiler's start may still be changing, and is not cached."""
    Path(path).write_text(text)
    time.sleep(0.02)


@pytest.fixture
def load(here, tmp_path, monkeypatch):
    """Returns the program's value, and the steps that loading it took."""
    steps = []

    def watch(owner, name, step):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *args: steps.append(step) or real(*args))

    watch(source, "_run_clang", "clang")
    watch(Prevail, "verify", "verify")
    watch(native, "compile_programs", "compile")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for folder in ("cache", "work", "work/headers"):
        (tmp_path / folder).mkdir()
    monkeypatch.chdir(tmp_path / "work")
    save("headers/value.h", "#define VALUE 1")
    save("program.c", TEXT)

    def load(guest=here, **options):
        steps.clear()
        return guest.load("program.c", cflags=["-Iheaders"], **options).run().value, steps[:]

    assert load() == (1, ["clang", "verify", "compile"])
    return load


def test_an_unchanged_program_is_not_built_again(load):
    assert load() == (1, [])


@pytest.mark.parametrize("header", ["headers/value.h", "value.h"])
def test_a_changed_header_or_one_that_hides_it(load, header):
    save(header, "#define VALUE 2")
    assert load() == (2, ["clang", "verify", "compile"])


def test_settings_checks_and_keys_each_count(load):
    again = ["verify", "compile"]
    assert load(settings={"extra": 5}) == (6, again)
    assert load(strict_division=True) == (1, again)
    with unibpf.local(key=unibpf.Key()) as other:
        assert load(other) == (1, again)


def test_an_unverified_build_never_stands_in_for_a_verified_one(c):
    path = c("MAIN { return ctx->data[5]; }")
    unibpf.sign(path, verify=False)
    with pytest.raises(unibpf.Denied):
        unibpf.sign(path)


def test_a_folder_that_others_can_write_is_not_used(load, tmp_path):
    folder = tmp_path / "cache/unibpf"
    assert folder.stat().st_mode & 0o777 == 0o700
    folder.chmod(0o777)
    assert load() == (1, ["clang", "verify", "compile"])


def test_a_damaged_entry_is_built_again(load, tmp_path):
    for entry in (tmp_path / "cache/unibpf").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    assert load() == (1, ["clang", "verify", "compile"])
