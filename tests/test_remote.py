"""Guests behind a real sshd, and behind commands that carry a console."""

import getpass
import os
import random
import shlex
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path
from urllib.parse import quote

import pytest

import unibpf
from tests.support import HASH, HELLO, WORDS, cli, eventually, is_running, start_vm
from unibpf import Error
from unibpf.guests.remote import connect_when_free

CARRIER = [sys.executable, str(Path(__file__).parent / "carrier.py")]


@pytest.fixture
def free():
    vm = start_vm()
    yield vm
    vm.stop()


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def sshd(tmp_path_factory):
    """On loopback, with keys of its own. `ssh` reads nothing of the user's."""
    home = tmp_path_factory.mktemp("ssh")
    for name in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", home / name], check=True)
    # While this is bound, the port goes to nobody else. It never listens, so sshd can.
    reserved = socket.socket()
    reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reserved.bind(("127.0.0.1", 0))
    port = reserved.getsockname()[1]
    (home / "known").write_text(f"[127.0.0.1]:{port} {(home / 'host.pub').read_text()}")
    (home / "client").write_text(
        f"IdentityFile {home}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"UserKnownHostsFile {home}/known\nGlobalKnownHostsFile none\n"
        "KexAlgorithms curve25519-sha256\n"
    )
    (home / "server").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {home}/host\nAuthorizedKeysFile {home}/user.pub\n"
        f"AuthenticationMethods publickey\nStrictModes no\nPidFile none\nSetEnv HOME={home}\n"
    )
    (home / "ssh").write_text(f'#!/bin/sh\nexec {shutil.which("ssh")} -F {home}/client "$@"\n')
    (home / "ssh").chmod(0o755)
    if os.geteuid() == 0:
        Path("/run/sshd").mkdir(exist_ok=True)  # Debian makes it when its service starts
    with (
        reserved,
        subprocess.Popen(["/usr/sbin/sshd", "-D", "-E", home / "log", "-f", home / "server"]) as it,
        pytest.MonkeyPatch.context() as patch,
    ):
        try:
            patch.setenv("PATH", f"{home}:{os.environ['PATH']}")
            eventually(lambda: accepts(port))
            yield f"ssh://{getpass.getuser()}@127.0.0.1:{port}"
        finally:
            it.terminate()


def once_free(vm):
    """The far end of an SSH connection may hold the lock for a moment longer."""
    return connect_when_free(vm.socket, 30)


def exercise(guest):
    """With the longest line, both ways."""
    data = random.Random(1).randbytes(65534)
    assert guest.load(HASH).run(data).data == data
    words = guest.load(WORDS)
    assert words.run(b"a").value == words.maps["counts"]["a"] == 1


def test_ssh_reaches_a_socket_whose_name_stays_text(sshd, free, tmp_path_factory):
    odd = tmp_path_factory.mktemp("s") / "a b:c%h\\'$(x);é"
    odd.symlink_to(free.socket)
    with unibpf.connect(sshd + quote(str(odd))) as guest:
        exercise(guest)
        assert guest.socket is None
    with once_free(free) as guest:
        assert len(guest.extensions) == 2


def test_the_shell_over_ssh(sshd, free):
    done = cli("shell", "-u", f"{sshd}{free.socket}", stdin=f"bpf_exec {HASH} hash Hello\n")
    assert f"returned: {HELLO}" in done.stdout


def test_clients_here_and_there_take_one_lock(sshd, free):
    with unibpf.connect(f"{sshd}{free.socket}"), pytest.raises(Error, match="is busy"):
        unibpf.connect(free.socket)
    with once_free(free), pytest.raises(Error, match="is busy"):
        unibpf.connect(f"{sshd}{free.socket}")


def test_ssh_failures_name_their_cause(sshd, free):
    with pytest.raises(Error, match="/no/console is not a socket"):
        unibpf.connect(f"{sshd}/no/console")
    with pytest.raises(Error, match="Permission denied"):
        unibpf.connect(f"ssh://nobody@{sshd.partition('@')[2]}{free.socket}")
    with unibpf.connect(f"{sshd}{free.socket}") as guest:
        free.stop()
        with pytest.raises(Error, match="has stopped"):
            guest.command("help")


def test_a_silent_ssh_server_times_out(sshd):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"ssh://127.0.0.1:{silent.getsockname()[1]}/console"
        with pytest.raises(Error, match=r"no answer within 0\.2 s"):
            unibpf.connect(address, timeout=0.2)


@pytest.mark.parametrize("quirks", ["", "late crlf echo chatter", "crlf echo drip"])
def test_a_command_carries_a_console(free, quirks):
    with unibpf.connect([*CARRIER, str(free.socket), *quirks.split()], timeout=60) as guest:
        exercise(guest)


def test_the_shell_through_a_command(free):
    address = f"exec:{shlex.join([*CARRIER, str(free.socket)])}"
    done = cli("shell", "-u", address, stdin=f"bpf_exec {HASH} hash Hello\n")
    assert f"returned: {HELLO}" in done.stdout


@pytest.mark.parametrize("way", ["ssh", "command"])
def test_a_killed_client_leaves_the_console_free(sshd, free, way):
    address = f"{sshd}{free.socket}" if way == "ssh" else [*CARRIER, str(free.socket)]
    code = f"import unibpf; guest = unibpf.connect({address!r}); print(flush=True); input()"
    pipe = subprocess.PIPE
    with subprocess.Popen([sys.executable, "-c", code], stdin=pipe, stdout=pipe) as client:
        assert client.stdout.readline()
        carrier = int(Path(f"/proc/{client.pid}/task/{client.pid}/children").read_text())
        client.send_signal(signal.SIGKILL)
    eventually(lambda: not is_running(carrier))
    with once_free(free) as guest:
        assert guest.extensions == []


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("exec:no-such-command", "no-such-command: No such file"),
        ("exec:sh -c 'echo no such domain >&2'", "(?s)sh has ended.*no such domain"),
        ("exec:sh -c 'exec <&- >&-; sleep 0.3; echo late >&2'", "(?s)sh has ended.*late"),
        ("exec: ", "command is empty"),
        ("exec:virsh console 'a", "not closed"),
        ("ssh://127.0.0.1", "not of the form"),
        ("ssh://127.0.0.1/${HOME}", "would expand"),
        (["virsh", 5], "a list of words"),
        ("exec:a\0", "not an address"),
    ],
)
def test_a_bad_address_or_command(address, cause):
    with pytest.raises(Error, match=cause):
        unibpf.connect(address)


@pytest.mark.parametrize(
    ("words", "said"), [(["sh", "-c", "echo Password:; exec cat"], "Password:"), (["yes"], "y\ny")]
)
def test_a_command_that_is_no_console(words, said):
    def failure():
        with pytest.raises(Error, match="did not answer") as caught:
            unibpf.connect(words, timeout=0.4)
        return str(caught.value)

    eventually(lambda: said in failure())  # on a busy machine it may not have started in time
