import os
import re
import sys
from pathlib import Path

import pexpect
import pytest

import unibpf
from tests.support import HASH, HELLO, WORDS, cli
from unibpf.cli.shell import Shell
from unibpf.guests.machine import default_architecture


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

    lines = ["nonsense", "map", "prog run", "prog run 9", "map dump none", "prog load 'open", "é"]
    done = shell(*lines, "prog load ~no-such-user/a.c", "net load a.click A=1 A=2")
    assert (done.returncode, done.stderr.count("error: ")) == (2, 9)
    assert "got A twice" in done.stderr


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
        terminal.expect(f"{HELLO}.*>")
        terminal.sendeof()
        terminal.expect(pexpect.EOF)  # pexpect would give a killed one only 0.1 s to go
    assert terminal.exitstatus == 0


def test_the_thesis_commands_for_tracing(tmp_path):
    """lwIP's main loop calls sys_check_timeouts before it reads each command."""
    (probe := tmp_path / "probe.c").write_text("""
        #include "bpf_helpers.h"
        __attribute__((section("tracer"), used)) int bpf_tracer(bpf_tracer_ctx_descriptor_t *d)
        {
            __u64 function = d->ctx.traced_function_address;
            if (d->data_end - d->data != sizeof(struct UbpfTracerCtx) || bpf_map_get(1, 2) != 3)
                return -1;
            bpf_map_del(1, 2);
            bpf_map_put(4, COUNT_KEY, function == bpf_get_ret_addr("sys_check_timeouts"));
            bpf_map_put(5, COUNT_KEY, bpf_probe_read(function, 1));
            bpf_notify(function);
            return bpf_puts("once");
        }""")
    done = shell(
        f"bpf_attach sys_check_timeouts {probe}",
        "bpf_list",
        "bpf_map_put 1 2 3",
        *("bpf_map_get 1 2", "bpf_map_get 4 0", "bpf_map_get 5 0", "events"),
        *("bpf_detach sys_check_timeouts", "bpf_list", "prog list", "functions fs_o*", "hooks"),
        f"load {probe}",
        f"bpf_attach nothing {probe}",
        options=("--app", "httpd"),
    )
    armed = {"x86_64": 0xE8, "aarch64": 0xF1}[default_architecture()]  # a site's first byte
    *lines, symbols, refusal = done.stdout.splitlines()
    assert lines == [
        *("Program was attached.", "sys_check_timeouts:", f"  - {probe}"),
        *(f"value: {2**64 - 1}", "value: 1", f"value: {armed}"),
        *("notify: sys_check_timeouts", "printk: once", "fs_open", "allow_file: executable"),
    ]
    assert re.fullmatch(r"Load \d{3,} symbols", symbols)
    assert (refusal, done.returncode) == ("Function not found.", 2)


def test_the_forms_of_bpftool():
    zeros = " 0" * 7
    done = shell(
        f"prog load {WORDS}",
        f"map update counts key hex 61{zeros}{zeros} 0 value 0x29{zeros}",
        "map show",
        f"prog replace 1 {WORDS}",
        "prog run id 1 a",
    )
    assert (done.stderr, done.stdout.splitlines()[-1][:24]) == ("", "BPF program returned: 42")


def test_a_bundle_is_fetched_once_and_an_unloaded_one_is_gone(here, monkeypatch, capsys):
    number, shell = here.load("programs/count_words.c").id, Shell(here)
    fetched, download = [], here._console.download
    monkeypatch.setattr(here._console, "download", lambda c: fetched.append(c) or download(c))
    for line in ("map dump counts", f"prog run {number} a", "map dump counts"):
        shell.execute(line)
    assert "Found 1 element" in capsys.readouterr().out
    assert len(fetched) <= 1
    shell.execute(f"prog unload {number}")
    with pytest.raises(unibpf.Error, match=f"there is no extension {number}"):
        shell.execute(f"prog run {number}")
