import os
import re
import sys
from pathlib import Path

import pexpect

from tests.support import HASH, HELLO, WORDS, cli


def shell(*lines, options=("--local",)):
    return cli("shell", *options, stdin="\n".join(lines))


def test_the_thesis_commands_in_a_vm():
    done = shell(f"bpf_exec {HASH} hash Hello", "cwd", "bpf-helper-info", "prog list", options=())
    result, folder, helpers, types, *_ = done.stdout.splitlines()
    assert re.fullmatch(rf"BPF program returned: {HELLO}\. Took: \d+ ns", result)
    assert Path(folder) == Path.cwd()
    assert helpers.startswith("bpf-helper-info=")
    assert types.startswith("bpf-prog-type-info=")
    assert (done.returncode, done.stderr) == (0, "")


def test_programs_maps_and_globals():
    done = shell(
        f"prog load {WORDS} total=10",
        "prog run count_words it's two",
        "map update name counts key 'set' value 0x10",
        "map update counts key hex 61 00 00 00 00 00 00 00 00 00 00 00 00 00 00 00 value 1 noexist",
        "map delete counts key a",
        "map lookup counts key set",
        "map dump counts",
        "map list",
        "global 1 total",
        "prog list",
        "prog show id 1",
        "prog dump xlated count_words",
        "prog dump jited id 1",
        "prog unload 1",
    )
    assert (done.returncode, done.stderr) == (0, "")
    for expected in (
        "printk: a new word, after 10 in all",
        "key: 'set'  value: 16",
        "key: b\"it's two",
        "Found 2 elements",
        "1/counts: hash  key char[16]  value u64  max_entries 1024",
        "total = 11",
        "1: executable  name count_words  engine native  runs 1  faults 0",
        "verified: by PREVAIL",
        "; total++;",
        "call bpf_map_lookup_elem",
        "call <bpf_trace_printk>",
    ):
        assert expected in done.stdout


def test_a_script_goes_on_after_a_failure():
    lines = ["\ufeff# a comment\r", "bpf_exec programs/security/null_pointer.c null_pointer\r"]
    done = shell(*lines, f"bpf_exec {HASH} hash Hello\r")
    assert (done.returncode, done.stderr[:8]) == (1, "denied: ")
    assert str(HELLO) in done.stdout

    done = shell(
        "nonsense", "map", "prog run", "prog run 9", "map dump none", "prog load 'open", "é"
    )
    assert (done.returncode, done.stderr.count("error: ")) == (2, 7)


def test_completion_help_and_history_at_a_terminal():
    def session():
        environment = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
        words = ["-m", "unibpf", "shell", "--local"]
        terminal = pexpect.spawn(sys.executable, words, env=environment, dimensions=(24, 200))
        terminal.expect("Try: help.*>")
        return terminal

    with session() as terminal:
        terminal.send("help\r")
        terminal.expect_exact("map dump MAP")
        terminal.expect("console: .*>")
        for keys, completed in (("bpf_e\t", "ec"), (" programs/has\t", "h.c")):
            terminal.send(keys)
            terminal.expect_exact(completed)
        terminal.send(" hash Hello\r")
        terminal.expect(f"{HELLO}.*>")
        terminal.sendeof()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0

    with session() as terminal:
        terminal.send("\x1b[A")
        terminal.expect_exact("Hello")
        terminal.send("\r")
        assert terminal.expect_exact(str(HELLO)) == 0
