import os
import subprocess
import sys
import threading
import time
from contextlib import suppress

import pytest

import unibpf
from tests.support import eventually
from unibpf import progress
from unibpf.experiments.features import capture
from unibpf.progress import Progress

ERASE = "\r\x1b[K"


@pytest.fixture
def terminal(monkeypatch):
    """Gives a function that makes a terminal of stderr, and returns what has reached that."""
    monkeypatch.setattr(progress, "_DELAY", 0)
    monkeypatch.setattr(progress, "_REDRAW", 0.005)
    ours, theirs = os.openpty()
    seen = bytearray()

    def read():
        """All the time, since a full terminal would stop whoever draws on it."""
        with suppress(OSError):  # its other side is closed
            while data := os.read(ours, 1 << 16):
                seen.extend(data)

    def shown(wanted=""):
        monkeypatch.setattr(sys, "stderr", file)
        eventually(lambda: wanted.encode() in seen)
        return seen.decode(errors="replace")

    reader = threading.Thread(target=read, daemon=True)
    reader.start()
    with os.fdopen(theirs, "w") as file:
        yield shown
        monkeypatch.undo()
    reader.join()
    os.close(ours)


def test_the_outermost_is_drawn_as_plain_text_and_then_erased(terminal):
    terminal()
    with Progress("Reading \x1b[2J", 200, "entries") as outer, Progress("Inner"):
        outer.done = 100
        assert r"Reading \x1b[2J:  50%" in terminal("50%")
        with outer.aside():
            print("a line", file=sys.stderr)
    print("the end", file=sys.stderr)
    shown = terminal("the end")
    assert f"{ERASE}a line" in shown
    assert "Inner" not in shown
    assert shown.rpartition(ERASE)[2].split() in (["the", "end"], ["a", "line", "the", "end"])


def test_nothing_is_drawn_without_a_terminal(terminal, capsys):
    with Progress("Waiting"):
        time.sleep(0.05)
    assert capsys.readouterr().err == ""


def test_a_long_verification_is_shown(terminal, here):
    class Slow(unibpf.toolchain.prevail.Prevail):
        def verify(self, program, checks):
            terminal("Verifying hash.c [00:")
            return super().verify(program, checks)

    terminal()
    here.load("programs/hash.c", verifier=Slow(), engine="interp")
    assert "Verifying hash.c [00:" in terminal()


def test_a_capture_file_is_shown_up_to_its_end(terminal, tmp_path, monkeypatch):
    text = f"FromDump({capture(tmp_path / 'in.pcap', 10)}) -> Discard"
    with unibpf.local(pipeline=unibpf.Configuration(text)) as guest:
        poll = guest.pipeline.poll
        monkeypatch.setattr(guest.pipeline, "poll", lambda: terminal("100%") and poll())
        terminal()
        guest.pipeline.run()
    assert "Reading packets: 100%" in terminal()


def test_a_command_from_the_cache_loads_no_heavy_library(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))  # another test may have built this rule
    file = tmp_path / "filter.click"
    file.write_text("Idle -> IPFilter(allow tcp) -> Discard")
    code = "import sys, unibpf.cli; unibpf.cli.main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", code, "net", "run", file]
    heavy = {"llvmlite", "matplotlib", "lark", "elftools", "capstone", "tqdm"}
    first, again = (set(subprocess.check_output(command, text=True).split()) for _ in range(2))
    assert {"llvmlite", "lark"} <= first
    assert not heavy & again
