"""The debug socket as people and other clients use it."""

import os
import random
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from pexpect.socket_pexpect import SocketSpawn

import unibpf
from tests.support import HASH, HELLO, WORDS, start_vm
from unibpf import Error, _native


@pytest.fixture
def path():
    vm = start_vm()
    yield vm.socket
    vm.stop()


@contextmanager
def typing(path):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(path))
        terminal = SocketSpawn(connection)
        terminal.delaybeforesend = None
        yield terminal


def ask(terminal, line):
    terminal.send(line)
    terminal.expect("(^|\n)> $")
    return terminal.before.decode("ascii")


def test_a_person_can_type_at_it(path):
    with typing(path) as terminal:
        assert "ext-run ID REPEAT PORT" in ask(terminal, b"help\r\n")
        assert ask(terminal, b"bpf-helper-info\n").startswith("bpf-helper-info=1,0:bpf_map_lookup")
        assert ask(terminal, b"ext-run x\r") == "usage: ext-run ID REPEAT PORT [HEX]"
        assert ask(terminal, b"\x1b[A\xff\n") == "unknown command '?[A?'; try 'help'"
        assert "longer than the limit" in ask(terminal, b"x" * 2 * _native.MAX_LINE + b"\n")


def test_junk_and_a_cut_off_request_lose_nothing(path):
    with unibpf.connect(path) as guest:
        guest.load(WORDS).run(b"kept")
        boot = guest.command("hello").split()[2]
    with typing(path) as terminal:
        terminal.send(random.Random(1).randbytes(20_000) + f"\n@5 {boot} ext-unload 1".encode())
    with unibpf.connect(path) as guest:
        assert guest.extensions[0].run(b"kept").value == 2


def test_another_client_sees_what_was_loaded(path):
    with unibpf.connect(path) as guest:
        guest.load(WORDS, engine="jit").run(b"a")
    with unibpf.connect(path) as guest:
        (ext,) = guest.extensions
        assert repr(ext) == "<Extension 1: count_words, executable, jit>"
        assert (ext.maps["counts"]["a"], ext.globals["total"], ext.bundle.file) == (1, 1, WORDS)


def test_a_second_client_is_told_that_the_guest_is_busy(vm):
    with pytest.raises(Error, match="busy with another client"):
        unibpf.connect(vm.socket)
    assert vm.load(HASH).run(b"Hello").value == HELLO


def test_a_client_that_takes_no_lock_does_not_cause_a_hang(path):
    with typing(path) as terminal:
        ask(terminal, b"\n")
        with pytest.raises(Error, match="busy with another client"):
            unibpf.connect(path, timeout=0.3)


def test_a_request_for_another_boot_is_refused(path):
    with typing(path) as terminal:
        terminal.send(b"@7 1 ext-list;\n")
        assert terminal.expect(r"@7 error \d+\nthe guest has restarted") == 0


def test_a_guest_is_safe_across_threads(guest):
    def work(number):
        with guest.load(WORDS) as ext:
            return [ext.run(str(number)).value for _ in range(30)]

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(8))) == [list(range(1, 31))] * 8


def test_a_guest_is_safe_after_ctrl_c(guest):
    ext = guest.load(HASH)

    def run_until_interrupted():
        threading.Timer(0.05, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
        ext.run(b"other", repeat=10**15)

    with pytest.raises(KeyboardInterrupt):
        run_until_interrupted()
    assert ext.run(b"Hello").value == HELLO


def test_an_unloaded_extension_and_a_closed_guest(guest):
    ext = guest.load(HASH)
    ext.unload()
    with pytest.raises(Error, match="extension 1 is not loaded"):
        ext.run()
    guest.close()
    with pytest.raises(Error, match="closed"):
        ext.run()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"data": bytes(65535)}, "limit is 65534"),
        ({"data": 5}, "bytes or text, not int"),
        ({"repeat": 0}, "repeat must be a positive"),
        ({"port": -1}, "port must be"),
    ],
)
def test_a_bad_run(here, arguments, cause):
    with pytest.raises(Error, match=cause):
        here.load(HASH).run(**arguments)


def test_a_bad_load(here):
    with pytest.raises(Error, match=r"cannot read a\\x00.c"):
        here.load("a\0.c")
    with pytest.raises(Error, match="settings is a mapping"):
        here.load(HASH, settings=["a=1"])


def test_text_that_was_not_utf_8_keeps_its_bytes(here):
    """As it comes from a command line."""
    ext, word = here.load(WORDS), os.fsdecode(b"caf\xe9")
    ext.run(word)
    assert ext.maps["counts"][word] == 1


def test_the_largest_data_goes_there_and_back(guest):
    data = random.Random(1).randbytes(65534)
    assert guest.load(HASH).run(data).data == data


@pytest.mark.parametrize("place", [0, 7, 9])
def test_only_hex_digits_are_read_as_hex(here, place):
    ext = here.load(HASH)
    for character in set(map(chr, range(33, 127))) - {"@"}:
        word = "0" * place + character + "0" * (9 - place)
        if character in "0123456789abcdefABCDEF":
            assert here.command(f"ext-run {ext.id} 1 0 {word}").split()[-1] == word.lower()
        else:
            with pytest.raises(unibpf.Error, match="usage"):
                here.command(f"ext-run {ext.id} 1 0 {word}")


def test_the_limit_of_extensions(vm):
    bundle = unibpf.sign(HASH)
    loaded = [vm.load(bundle) for _ in range(512)]
    with pytest.raises(Error, match="limit of 512 extensions"):
        vm.load(bundle)
    loaded[0].unload()
    assert vm.load(bundle).run(b"Hello").value == HELLO
