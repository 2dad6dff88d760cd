"""The magic, errors and the life of VMs, in a real Jupyter kernel."""

import ast
import contextlib
import os
import re
import signal
import tempfile
import textwrap
from pathlib import Path

import pytest
from jupyter_client import KernelManager

from tests.support import eventually, is_running

HEAD = '#include <unibpf/bpf.h>\nSEC("executable") __u64 answer(struct executable_md *ctx)\n'


class Kernel:
    def __init__(self, folder):
        self.folder, self.count = Path(folder), 0
        self.manager = KernelManager(transport="ipc", ip=f"{folder}/kernel")
        self.manager.start_kernel(cwd=folder, env=os.environ | {"TMPDIR": folder})
        self.connect()

    def connect(self):
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(60)

    def send(self, code, cell=None):
        """As JupyterLab does. Returns the outputs, and the traceback without its colours."""
        content = {"code": code, "silent": False, "store_history": True, "stop_on_error": False}
        request = self.client.session.msg("execute_request", content, metadata={"cellId": cell})
        self.client.shell_channel.send(request)
        outputs, error = [], ""
        while True:
            message = self.client.get_iopub_msg(timeout=60)
            content = message["content"]
            if message["parent_header"].get("msg_id") != request["header"]["msg_id"]:
                continue
            if content.get("execution_state") == "idle":
                return outputs, re.sub("\x1b\\[[0-9;]*m", "", error)
            self.count = content.get("execution_count") or self.count
            outputs += [content["data"]] if "data" in content else []
            error += "\n".join(content.get("traceback", ()))
            assert content.get("name") != "stderr", content["text"]

    def run(self, code, cell=None):
        outputs, error = self.send(code, cell)
        assert not error
        return outputs

    def value(self, code, cell=None):
        return ast.literal_eval(self.run(code, cell)[-1]["text/plain"])

    def error(self, code):
        error = self.send(code)[1]
        assert error
        assert "unibpf-cells" not in error
        return error


@contextlib.contextmanager
def started():
    with tempfile.TemporaryDirectory() as folder:  # short enough for a socket
        kernel = Kernel(folder)
        try:
            kernel.run("import unibpf")
            yield kernel
        finally:
            kernel.client.stop_channels()
            kernel.manager.shutdown_kernel(now=True)


@pytest.fixture(scope="module")
def shared():
    with started() as kernel:
        kernel.run("%load_ext unibpf")
        yield kernel


@pytest.fixture
def kernel(shared):
    shared.run("guest = unibpf.local()")
    return shared


def returning(value, options=""):
    return f"%%bpf {options}\n{HEAD}{{ return {value}; }}"


def test_a_cell_run_again_takes_the_place_of_its_extension(kernel):
    for number in (1, 2):
        (output,) = kernel.run(returning(number))
        assert "verified" in output["text/html"]
        assert kernel.value("answer.run().value, len(guest.extensions)") == (number, 1)
    kernel.error(returning("*ctx->data"))
    kernel.error(returning(3, "--attach nowhere"))
    assert kernel.value("answer.run().value, len(guest.extensions)") == (2, 1)

    kernel.run("answer.unload()")
    kernel.run(returning(4))
    kernel.run("answer = guest.load(answer.bundle)")  # the user's own, which is left alone
    kernel.run(returning(5))
    assert kernel.value("[each.run().value for each in guest.extensions]") == [4, 4, 5]


def test_a_denial_between_two_runs_leaves_one_extension(kernel):
    kernel.run(returning(1, "z"))
    kernel.run(returning("*ctx->data", "z --denied"))
    kernel.run(returning(0, "z --file"))
    kernel.run(returning(2, "z"))
    assert kernel.value("[each.run().value for each in guest.extensions]") == [2]


def test_the_example_in_the_docs(kernel):
    example = re.search(r"^    %%bpf.*?^    }", Path("docs/notebooks.md").read_text(), re.M | re.S)
    kernel.run(textwrap.dedent(example[0]))
    assert kernel.value("answer.run().value, answer.engine") == (42, "jit")


def test_a_hook_passes_from_one_run_to_the_next(kernel):
    kernel.run('guest = unibpf.boot(app="httpd")')
    for number in (1, 2):
        kernel.run(returning(number, "--attach allow_file"))
    kernel.error(returning(3, "--attach nowhere"))
    state = "[(each.run().value, each.attached) for each in guest.extensions]"
    assert kernel.value(state) == [(2, ["allow_file"])]
    kernel.run("guest.close()")


def test_options(kernel):
    (kernel.folder / "beside.h").write_text("const volatile int set; int kept;\n")
    kernel.run("other = unibpf.local(allow_unverified=True); seven = 7")
    options = "mine --guest other --engine jit --set set={seven} -D TEN=10 --no-verify"
    kernel.run(returning("set * TEN + ++kept", options).replace("SEC", '#include "beside.h"\nSEC'))
    facts = "mine.run().value, mine.engine, mine.bundle.claims.verified, len(guest.extensions)"
    assert kernel.value(facts) == (71, "jit", False, 0)

    kernel.run("%%bpf state --file\nint kept;")
    kernel.run(returning("++kept", "--replace mine").replace("SEC", '#include "state.c"\nSEC'))
    assert kernel.value(facts) == (2, "jit", True, 0)


def test_errors_point_to_the_cells_own_lines(kernel):
    error = kernel.error(returning("undeclared"))
    assert f"Cell In[{kernel.count}], line 4:10: error: use of undeclared identifier" in error
    assert "run_cell_magic" not in error

    error = kernel.error(returning("*ctx->data").replace("\n", "\r\n\r\n"))
    assert error.startswith("Denied: it may read past the end")
    assert f"Cell In[{kernel.count}], line 7: " in error
    assert "-->   7  { return *ctx->data; }" in error

    error = kernel.error('%%bpf --asm\n.section executable,"ax"\n.globl f\nf:\nr0 = r5\nexit')
    assert f"Cell In[{kernel.count}], line 6: exit" in error


def test_a_denial_from_python_shows_the_users_frames_and_the_source(kernel):
    kernel.run(returning("*ctx->data /* \x1b[2J */", "unsafe --file"))
    cell = kernel.count
    error = kernel.error("def load():\n    guest.load(unsafe)\nload()")
    assert re.search(rf"-> 2 +guest.load\(unsafe\).*In\[{cell}\], line 4.*--> +4", error, re.DOTALL)
    assert "build.py" not in error
    assert "build.py" in kernel.value(
        "import sys, traceback; str(traceback.extract_tb(sys.last_traceback))"
    )
    assert "\x1b" not in error


def test_a_denial_that_is_expected(kernel):
    (output,) = kernel.run(returning("*ctx->data", "why --denied"))
    assert f"Cell In[{kernel.count}], line 4" in output["text/html"]
    assert kernel.value("why.line") == 4
    assert "answer was not denied" in kernel.error(returning(0, "--denied"))
    assert kernel.value("len(guest.extensions)") == 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--engine fast", "invalid choice: 'fast'"),
        ("--bogus", "unrecognized arguments: --bogus"),
        ("'open", "no closing quotation"),
        ("for", "for cannot be the name of a variable"),
        ("guest", "guest holds a guest"),
        ("--set a", "is NAME=VALUE, not a"),
        ("--file", "--file takes the name of a variable"),
        ("a --file -DX", "no option but --asm"),
        ("--guest nobody", "run guest = unibpf.boot() first"),
        ("--replace guest", "--replace takes an extension"),
    ],
)
def test_bad_use_is_named(kernel, options, message):
    assert message in kernel.error(returning(0, options))
    assert kernel.value("len(guest.extensions)") == 0


@pytest.mark.parametrize("cell", ["an id", None])
def test_a_cell_run_again_leaks_no_vm(kernel, cell):
    pids = []
    for number in range(3):
        edit = f"# edit {number}\n" if cell else ""
        kernel.run(f"{edit}vm = unibpf.boot()\nvm", cell)  # so Out holds it
        pids.append(kernel.value("vm.pid"))
        kernel.run(returning(0, f"held{number} --guest vm"))  # and so does an extension
    assert list(map(is_running, pids)) == [False, False, True]
    kernel.run("vm.close()")


def test_a_guest_that_a_variable_keeps_is_left_until_it_is_let_go(kernel):
    kernel.run("import types; kept = types.SimpleNamespace(guests=[])")
    for _ in range(2):
        kernel.run("kept.guests.append(unibpf.local())\nkept.guests[-1]", "adds one")
    kernel.run("consoles = [each._console for each in kept.guests]; shell = get_ipython()")
    assert kernel.value("[each.closed for each in consoles]") == [False, False]
    kernel.run("kept = (lambda load: lambda path: load(path))(kept.guests[0].load)")
    assert kernel.value("[each.closed for each in consoles]") == [False, False]
    kernel.run("del kept")
    assert kernel.value("[each.closed for each in consoles]") == [True, False]


def test_no_vm_outlives_its_kernel():
    """Nor do views and reruns need the extension."""
    with started() as kernel:
        boot = "guest = unibpf.boot()\ndisplay(guest)\nguest.pid"
        assert "running" in kernel.run(boot)[0]["text/html"]
        pid = kernel.value(boot)
        kernel.run("%load_ext unibpf")
        kernel.run(returning(0))
        assert is_running(pid)
        kernel.manager.restart_kernel()
        eventually(lambda: not is_running(pid) and not list(kernel.folder.glob("unibpf-*")))

        # The old client would take the old kernel's last output for a sign that it hears the new.
        kernel.client.stop_channels()
        kernel.connect()
        pid = kernel.value(f"import unibpf\n{boot}")
        assert is_running(pid)
        os.kill(kernel.value("import os; os.getpid()"), signal.SIGKILL)
        eventually(lambda: not is_running(pid) and not list(kernel.folder.glob("unibpf-*")))
