import os
import signal

import pytest

import unibpf
from tests.support import HASH, WORDS, boot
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


def test_the_host_says_when_it_does_not_know(vm):
    ext = vm.load(WORDS)
    os.kill(vm.pid, signal.SIGSTOP)
    os.waitid(os.P_PID, vm.pid, os.WSTOPPED)
    vm.timeout = 0.1
    with pytest.raises(Error, match="whether ext-run took effect is not known"):
        ext.run(b"a")
    vm.timeout = 30
    os.kill(vm.pid, signal.SIGCONT)
    # The late reply, which says 1, is not taken for this one.
    assert ext.run(b"a").value == 2


def test_after_a_timeout_the_host_asks_what_happened(vm):
    """A loss times out at once, so that no reply has to beat a short timeout."""
    ext, channel = vm.load(WORDS), vm._console._channel

    def lose_reply(timeout):
        del channel.receive
        channel.receive(timeout)
        raise TimeoutError

    def lose_request(data, timeout):
        del channel.send
        raise TimeoutError

    channel.receive = lose_reply
    assert ext.run(b"a").value == 1
    assert channel.receive is not lose_reply
    channel.send = lose_request
    with pytest.raises(Error, match="never reached the guest, so nothing has changed"):
        ext.run(b"a")
    assert ext.run(b"a").value == 2
