import pytest

from tests.support import Gullible
from unibpf import Fault

pytestmark = pytest.mark.security

FAULTS_ON_DATA = """
    MAP(runs, ARRAY, 1, __u32, __u64);
    KEYLESS(out, RINGBUF, 4096);
    MAIN {
        __u64 *count = bpf_map_lookup_elem(&runs, &(__u32){0});
        ++*count;
        __u64 *record = bpf_ringbuf_reserve(&out, 8, 0);
        if (ctx->data < ctx->data_end)
            *(volatile int *)8 = 1;
        *record = *count;
        bpf_ringbuf_submit(record, 0);
        return *count;
    }
"""


def test_the_run_is_abandoned_and_everything_else_goes_on(guest, engine, c):
    ext = guest.load(c(FAULTS_ON_DATA), engine=engine, verifier=Gullible())
    with pytest.raises(Fault, match="entry was stopped: it tried to write offset 0x8"):
        ext.run(b"fault")
    assert ext.maps["runs"][0] == 1
    assert ext.run().value == 2

    status = ext.status
    assert (status.runs, status.faults) == (2, 1)
    assert "write offset 0x8" in status.last_fault
    fault, record = guest.events()
    assert (fault.kind, fault.extension, fault.text) == ("fault", ext.id, status.last_fault)
    assert record.data == (2).to_bytes(8, "little")


def test_many_faults_use_nothing_up(guest, engine, c):
    ext = guest.load(c(FAULTS_ON_DATA), engine=engine, verifier=Gullible())
    for _ in range(600):
        with pytest.raises(Fault, match="offset 0x8 "):
            ext.run(b"fault")
    assert ext.run().value == 601
