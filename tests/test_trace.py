"""`Trace` and `unibpf trace`."""

import json
import re
import signal
import socket
import subprocess
import sys
from types import SimpleNamespace

import pexpect
import pytest

import unibpf
from tests.support import cli, fetch


def traced(app, *functions, rounds=40, **options):
    trace = unibpf.Trace(app.guest, *functions, **options)
    app.go_on(rounds)
    trace.extension.detach()
    return trace


def test_counts(httpd):
    with unibpf.Trace(httpd, "fs_open", "fs_close", "httpd_init") as trace:
        for _ in range(7):
            fetch(httpd)
        counts = {group.function: group.calls for group in trace.groups()}
        assert counts == {"fs_open": 7, "fs_close": 7, "httpd_init": 0}
        assert re.search(r"^fs_open +7$", str(trace), re.MULTILINE)
    assert httpd.extensions == []


def test_latency(vm_app, engine):
    trace = traced(vm_app, "serve", latency=True, engine=engine)
    (group,) = trace.groups()
    assert sum(group.histogram.values()) == group.calls >= 40
    assert max(group.histogram) // 2 <= group.longest_ns < max(group.histogram)
    assert group.longest_ns < group.total_ns < sum(k * n for k, n in group.histogram.items())
    assert "serve:\n" in str(trace)


def test_only_slow_calls_are_kept(vm_app):
    calls = traced(vm_app, "serve", slower_than=200e-6, by="c->command->name", log=True).calls()
    assert "slow" in {call.key for call in calls}
    assert min(call.ns for call in calls) > 200_000


@pytest.mark.parametrize(
    ("by", "keys"),
    [
        ("c->command->name", {"get", "slow"}),
        ("c->command->tag", {"abcd", "x"}),
        ("c->command->wide", {300, 1}),
        ("c->command->narrow", {-2, 1}),
        ("c->command->colour", {"RED", "GREEN"}),
        ("c->all[1]->name", {"slow"}),
        ("c -> copy.name[1]", {ord("e")}),
        ("c->id", {7}),
        ("*line", {ord("G")}),
        ("line", {"GET a"}),
        ("which", {1, -1}),
    ],
)
def test_grouping_by_a_field(vm_app, by, keys):
    assert {group.key for group in traced(vm_app, "serve", by=by).groups()} == keys


@pytest.mark.parametrize(
    ("by", "cause"),
    [
        ("d", "serve has no argument d; it has: c, line, which"),
        ("c->cmd", "has no field cmd; it has: id, command, all, small, copy"),
        ("c.id", "use ->"),
        ("c->id->x", "c->id is not a pointer"),
        ("c->copy", "not an integer, a pointer or text; it has: name"),
        ("c->id + 1", "is not an argument with fields and indexes"),
    ],
)
def test_a_bad_expression_names_its_cause(vm_app, by, cause):
    with pytest.raises(unibpf.Error, match=re.escape(cause)):
        unibpf.Trace(vm_app.guest, "serve", by=by)
    assert len(vm_app.guest.extensions) == 1


def test_the_log_has_named_and_typed_arguments(vm_app):
    trace = traced(vm_app, "six", "serve", log=True, latency=True, rounds=3)
    last = {call.function: call for call in trace.calls()}
    assert str(last["six"]).startswith("six(a=1, b=2, c=3, d=4, e=5, f=-6) = 19  ")
    assert (last["serve"].arguments["line"], last["serve"].result) == ('"GET a"', -ord("G"))
    assert trace.calls() == []


def test_what_a_client_sends_stays_text(httpd):
    with unibpf.Trace(httpd, "fs_open", by="name", log=True) as trace:
        with socket.create_connection(("127.0.0.1", httpd.ports[80]), timeout=20) as client:
            client.sendall(b"GET /\x1b[2J\xff HTTP/1.0\r\n\r\n")
            client.recv(1)
        shown = str(trace) + str(trace.calls()[0])
    assert shown.count(r"/\x1b[2J") == 3
    assert "\x1b" not in shown


def test_the_command_prints_json_until_it_is_stopped():
    words = [sys.executable, "-m", "unibpf", "trace", "fs_open", "--by", "name", "--log", "--json"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        guest = SimpleNamespace(ports={80: int(run.stderr.readline().rpartition(":")[2])})
        assert run.stderr.readline().startswith("Tracing")
        for path in ("/about.html", "/index.html", "/about.html"):
            fetch(guest, path)
        run.send_signal(signal.SIGINT)
        lines = [json.loads(line) for line in run.stdout]
    assert run.returncode == 0
    assert [line["key"] for line in lines if line["type"] == "call"][1] == "/index.html"
    assert lines[-1]["final"]
    assert [(g["key"], g["calls"]) for g in lines[-1]["groups"]] == [
        ("/about.html", 2),
        ("/index.html", 1),
    ]


def test_the_command_is_live_at_a_terminal():
    words = ["-m", "unibpf", "trace", "fs_open", "--latency"]
    with pexpect.spawn(sys.executable, words) as terminal:
        terminal.expect(r"127\.0\.0\.1:(\d+)\s+Tracing")
        fetch(SimpleNamespace(ports={80: int(terminal.match[1])}))
        terminal.expect(r"fs_open +1 .*#")
        terminal.sendintr()
        terminal.expect(pexpect.EOF)
    assert terminal.exitstatus == 0


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["fs_opn"], "Near names: fs_open"),
        (["fs_open", "--slower-than", "soon"], "soon"),
        (["fs_open", "--local"], "no image to trace"),
    ],
)
def test_the_command_refuses_bad_input(words, cause):
    done = cli("trace", *words, "--duration", "1s")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
