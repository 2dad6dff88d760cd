import os
import signal
import socket
import threading

import pytest

import unibpf
from tests.support import HASH, WORDS, boot, start_vm
from unibpf import Error

pytestmark = pytest.mark.security

LARGE = "MAP(table, ARRAY, ENTRIES, __u32, __u64); MAIN { return 0; }"


def test_a_failed_load_leaves_all_as_it_was(c):
    with boot() as guest:
        old = guest.load(WORDS)
        old.run(b"kept")
        failures = {
            "out of memory: map table": (c(LARGE), {"cflags": ["-DENTRIES=40000000"]}),
            "past the end": ("programs/security/out_of_bounds.c", {}),
            "unverified": (HASH, {"verify": False}),
        }
        for cause, (path, options) in failures.items():
            with pytest.raises(Error, match=cause):
                guest.load(path, **options)
        assert guest.extensions == [old]
        assert old.run(b"kept").value == 2


def test_loads_that_fail_or_end_give_their_memory_back(c, engine):
    two = c("MAP(other, ARRAY, 3000000, __u32, __u64);" + LARGE)
    with boot() as guest:
        for _ in range(12):
            with pytest.raises(Error, match="out of memory"):
                guest.load(two, engine=engine, cflags=["-DENTRIES=40000000"])
            guest.load(two, engine=engine, cflags=["-DENTRIES=1000000"]).unload()


def test_half_a_bundle_changes_nothing(vm):
    data = bytes(unibpf.sign(HASH))
    vm.command(f"ext-load native {len(data)} 0 {data[:100].hex()}")
    assert vm.extensions == []
    assert vm.load(HASH).id == 1


def test_the_host_says_when_it_does_not_know():
    with boot(timeout=1) as guest:
        ext = guest.load(WORDS)
        os.kill(guest.pid, signal.SIGSTOP)
        with pytest.raises(Error, match="whether ext-run took effect is not known"):
            ext.run(b"a")
        os.kill(guest.pid, signal.SIGCONT)
        # The late reply, which says 1, is not taken for this one.
        assert ext.run(b"a").value == 2


@pytest.fixture
def lossy(tmp_path):
    """A VM behind a relay, and a set that tells the relay which next piece to lose."""
    vm, lose = start_vm(), set()

    def relay(source, sink, what):
        while data := source.recv(1 << 16):
            if what in lose:
                lose.remove(what)
            else:
                sink.sendall(data)

    def serve():
        with listener.accept()[0] as near, socket.socket(socket.AF_UNIX) as far:
            far.connect(str(vm.socket))
            back = threading.Thread(target=relay, args=(far, near, "reply"))
            back.start()
            relay(near, far, "request")
            far.shutdown(socket.SHUT_RDWR)
            back.join()

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "relay"))
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        with unibpf.connect(tmp_path / "relay", timeout=1) as guest:
            yield guest, lose
        thread.join()
    vm.stop()


def test_after_a_timeout_the_host_asks_what_happened(lossy):
    guest, lose = lossy
    ext = guest.load(WORDS)
    lose.add("reply")
    assert ext.run(b"a").value == 1
    lose.add("request")
    with pytest.raises(Error, match="never reached the guest, so nothing has changed"):
        ext.run(b"a")
    assert ext.run(b"a").value == 2
