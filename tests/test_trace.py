"""`Trace` and `unibpf trace`."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pexpect
import pytest

import unibpf
from tests import exercise
from tests.support import cli, fetch
from unibpf.tracing import report
from unibpf.tracing.trace import Group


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


def test_a_guest_that_counts_calls_but_no_times():
    group = Group("f", None, calls=1, total_ns=0, longest_ns=0, histogram={})
    assert report.summary([group], None, True, {}).splitlines()[1].split()[:2] == ["f", "1"]


@pytest.mark.parametrize(("by", "key"), [("before", 3), ("after", 5)])
def test_arguments_beside_a_large_struct(vm_app, by, key):
    assert [group.key for group in traced(vm_app, "around_large", by=by).groups()] == [key]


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
        ("c->handler", {"descend"}),
        ("str(c->untyped)", {"some text"}),
        ("str(c->uri.data, c->uri.length)", {"/a", "/a/b"}),
        ("str(c->query.data, c->query.length)", {""}),
        ("str(c->query.data)", {None}),
        ("str(c->command->tag, c->id)", {"abcd", "x"}),
        ("str(arg2, 3)", {"GET"}),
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
        ("str(c->untyped", "is not an argument with fields and indexes"),
        ("str(which)", "str needs an address, and which is of type integer"),
        ("str(line, c->untyped)", "the length c->untyped is of type pointer, not an integer"),
    ],
)
def test_a_bad_expression_names_its_cause(vm_app, by, cause):
    with pytest.raises(unibpf.Error, match=re.escape(cause)):
        unibpf.Trace(vm_app.guest, "serve", by=by)
    assert len(vm_app.guest.extensions) == 1


@pytest.mark.parametrize(
    ("name", "options", "cause"),
    [
        ("serve", {"slower_than": "5ms"}, "slower_than is a number of seconds, not '5ms'"),
        ("serve", {"by": 3}, "by is an expression"),
        ("serve", {"by": ""}, "by is an expression"),
        ("six.constprop.0", {"by": "a"}, "the compiler's own version of six; .* as arg1"),
        ("ta[ik]*", {"by": "thread->id"}, "fits none of the 3 functions .* is not a pointer"),
        ("client", {}, "has no function client(?!.*noinline)"),
    ],
)
def test_bad_arguments_name_their_cause(vm_app, name, options, cause):
    with pytest.raises(unibpf.Error, match=cause):
        unibpf.Trace(vm_app.guest, name, **options)


def test_a_pattern_leaves_out_what_by_does_not_fit(vm_app):
    with unibpf.Trace(vm_app.guest, "ta[ik]*", by="thread") as trace:
        vm_app.go_on()
        assert trace.extension.attached == ["take_turns"]
        assert {group.key for group in trace.groups()} == {0, 1}
        assert trace.warnings == [
            "Left out 2 of 3 functions, which thread does not fit: tail_callee, tail_caller."
        ]


@pytest.mark.parametrize(
    ("names", "warnings"),
    [
        (["half_inlined", "serve"], ["the compiler has inlined them: half_inlined."]),
        (["six"], ["they go to the compiler's copies: six.constprop.0."]),
        (["six*"], []),
    ],
)
def test_calls_that_cannot_be_seen_get_a_warning(vm_app, names, warnings):
    trace = traced(vm_app, *names)
    assert trace.warnings == [f"Some calls are not seen, as {cause}" for cause in warnings]
    assert all(warning in str(trace) for warning in trace.warnings)


def test_a_long_log_comes_in_pieces(vm_app):
    trace = traced(vm_app, "descend", log=True, rounds=150)
    first, rest = trace.calls(10), trace.calls()
    assert 10 <= len(first) < 1000
    assert len(first + rest) == trace.groups()[0].calls - trace.missed["unlogged"]


def test_closing_discards_the_log(vm_app):
    with unibpf.Trace(vm_app.guest, "serve", log=True) as trace:
        vm_app.go_on()
    trace.close()
    assert vm_app.guest.events() == []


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


@contextmanager
def following(app, *words, busy_after=600):
    """The command, on a guest that outlives it. A short timeout must not end it."""
    script = (
        "import sys; from unibpf.cli import main, trace; from unibpf.tracing import patience;"
        f"patience._BUSY_AFTER = {busy_after};"
        "trace.Patience = lambda guest, say: "
        "setattr(guest, 'timeout', 0.1) or patience.Patience(guest, say);"
        "sys.exit(main())"
    )
    command = [sys.executable, "-c", script, "trace", "-u", app["socket"], *words]
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as run:
        try:
            assert run.stderr.readline().startswith("Tracing")
            yield run
        finally:
            run.kill()


@pytest.fixture
def detached():
    """The exercise, which calls its functions without end."""
    options = ["--image", exercise.image(), "--app", "exercise"]
    app = json.loads(cli("boot", "--detach", "--json", *options).stdout)
    yield app
    with suppress(ProcessLookupError):
        os.kill(app["pid"], signal.SIGKILL)


def left_behind(app):
    with unibpf.connect(app["socket"]) as guest:
        return guest.extensions + guest.events()


def test_the_command_stops_in_a_flood_of_calls(detached):
    with following(detached, "descend", "--log", "--json") as run:
        assert json.loads(run.stdout.readline())["function"] == "descend"
        run.send_signal(signal.SIGINT)
        *lines, last = map(json.loads, run.stdout)
        assert run.wait() == 0
    printed = 1 + sum(line["type"] == "call" for line in lines)
    assert printed == last["groups"][0]["calls"] - last["unlogged"]
    assert left_behind(detached) == []


def test_a_closed_pipe_leaves_nothing_behind(detached):
    with following(detached, "descend", "--log") as run:
        run.stdout.readline()
        run.stdout.close()
        assert run.wait(30) == 141
    assert left_behind(detached) == []


def test_the_command_waits_for_a_busy_guest_until_ctrl_c(detached):
    with following(detached, "serve", "--json", busy_after=1) as run:
        run.stdout.readline()
        os.kill(detached["pid"], signal.SIGSTOP)
        assert "is busy" in run.stderr.readline()
        os.kill(detached["pid"], signal.SIGCONT)
        assert "answers again" in run.stderr.readline()
        os.kill(detached["pid"], signal.SIGSTOP)
        assert "is busy" in run.stderr.readline()
        run.send_signal(signal.SIGINT)
        *_, summary, error = map(json.loads, run.stdout)
        assert run.wait() == 2
    assert summary["final"]
    assert "Extension 1 may still be loaded" in error["message"]


def test_the_results_outlive_the_guest(detached):
    with following(detached, "serve", "--log") as run:
        run.stdout.readline()
        os.kill(detached["pid"], signal.SIGKILL)
        output, errors = run.communicate(timeout=30)
    assert re.search(r"^serve +\d+$", output, re.MULTILINE)
    assert (run.returncode, errors) == (2, "error: the guest has stopped\n")


def test_a_silent_trace_notices_that_the_guest_has_stopped(detached):
    with following(detached, "serve") as run:
        os.kill(detached["pid"], signal.SIGKILL)
        assert run.wait(30) == 2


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
        (["fs_open", "--slower-than", "5"], "needs a unit"),
        (["fs_open", "--slower-than", ""], "is not a length of time"),
        (["fs_open", "--by", ""], "by is an expression"),
        (["fs_open", "--local"], "no image to trace"),
    ],
)
def test_the_command_refuses_bad_input(words, cause):
    done = cli("trace", *words, "--duration", "1s")
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
