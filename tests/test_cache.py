import os
import shutil
import time
from pathlib import Path

import pytest

import unibpf
from unibpf.toolchain import build, native, source
from unibpf.toolchain.prevail import Prevail

TEXT = """
#include "value.h"
const volatile int extra;
__attribute__((section("executable"))) long entry(void) { return VALUE + extra; }
"""


def save(path, text):
    """A file as new as the compiler's start may still be changing, and is not cached."""
    Path(path).write_text(text)
    time.sleep(0.03)


def as_in_a_new_process():
    source._recent._entries.clear()
    build._recent._entries.clear()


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
    as_in_a_new_process()
    assert load() == (1, [])


def test_a_second_load_asks_the_guest_once_and_reads_no_file(load, here, monkeypatch):
    load()
    asked, request = [], here._console.request
    monkeypatch.setattr(here._console, "request", lambda *a: asked.append(a[0]) or request(*a))
    monkeypatch.setattr("unibpf.toolchain.cache.get", None)
    monkeypatch.setattr("unibpf.files.read", None)
    assert load() == (1, [])
    assert [each.split()[0] for each in asked] == ["ext-load", "ext-run"]


def test_a_new_file_beside_the_source_changes_nothing(load):
    save("notes.txt", "")
    save("headers/other.h", "")
    assert load() == (1, [])
    save("value.h", "#define VALUE 2")
    assert load()[0] == 2


def test_a_file_that_the_source_has_asked_for_in_vain_counts(load):
    save(
        "headers/value.h",
        '#if __has_include("x.h")\n#define VALUE 3\n#else\n#define VALUE 2\n#endif',
    )
    assert [load()[0], load()] == [2, (2, [])]
    save("headers/x.h", "")
    assert load()[0] == 3


def test_a_setting_that_is_changed_in_place_counts(load):
    value = bytearray(4)
    assert load(settings={"extra": value})[0] == 1
    value[0] = 7
    assert load(settings={"extra": value})[0] == 8


def test_turning_it_off_also_turns_off_the_memory(load, monkeypatch):
    monkeypatch.setenv("UNIBPF_NO_CACHE", "1")
    assert [load(), load()] == [(1, ["clang", "verify", "compile"])] * 2


@pytest.mark.parametrize("header", ["headers/value.h", "value.h"])
def test_a_changed_header_or_one_that_hides_it(load, header):
    save(header, "#define VALUE 2")
    assert load() == (2, ["clang", "verify", "compile"])


def test_a_link_that_moves_to_a_twin_is_noticed(load):
    """A checkout writes many files within one tick of the clock, and two may have one size."""

    def make_twins():
        shutil.rmtree("twins", ignore_errors=True)
        for value in "23":
            Path("twins", value).mkdir(parents=True)
            # Not through `open`, whose fstat makes Linux take a finer time for the next change.
            descriptor = os.open(f"twins/{value}/value.h", os.O_CREAT | os.O_WRONLY, 0o600)
            os.write(descriptor, f"#define VALUE {value}".encode())
            os.close(descriptor)
        return len({each.stat().st_ctime_ns for each in Path("twins").rglob("*")}) == 1

    if not any(make_twins() for _ in range(100)):
        pytest.skip("this file system gives each change its own time")
    shutil.rmtree("headers")
    Path("headers").symlink_to("twins/current")
    for value in (2, 3):
        Path("twins/current").unlink(missing_ok=True)
        Path("twins/current").symlink_to(str(value))
        time.sleep(0.03)
        assert load()[0] == value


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
    as_in_a_new_process()
    assert load() == (1, ["clang", "verify", "compile"])


def test_a_damaged_entry_is_built_again(load, tmp_path):
    for entry in (tmp_path / "cache/unibpf").iterdir():
        entry.write_bytes(entry.read_bytes()[:-1])
    as_in_a_new_process()
    assert load() == (1, ["clang", "verify", "compile"])
