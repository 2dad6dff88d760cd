"""The first thesis's seven security cases. Each is denied for its own flaw, at its own line."""

import pytest

from unibpf import Denied

pytestmark = pytest.mark.security

CASES = [
    ("out_of_bounds.c", None, "read past the end of the data", "ctx->data + 30000"),
    ("null_pointer.c", None, "through a null pointer", "return *value"),
    ("endless_loop.c", None, "no way out", "for (__u8 i"),
    ("division_by_zero.s", "by_constant", "divides by zero", "r0 /= 0"),
    ("division_by_zero.s", "by_register", "divides by zero", "r0 /= r3"),
    ("instruction_type.c", None, "must be a number", "ctx->data * 3"),
    ("program_type.c", None, "context|pointer", "ctx->data_meta"),
    ("helper_type.c", None, "argument 1 of bpf_trace_printk must be a pointer", "0x1234"),
]


@pytest.mark.parametrize(("file", "name", "reason", "source"), CASES)
def test_it_is_denied(vm, file, name, reason, source):
    path = f"programs/security/{file}"
    with pytest.raises(Denied, match=reason) as caught:
        vm.load(path, name)
    denied = caught.value
    assert denied.file == path
    assert source in denied.source
    assert str(denied).splitlines() == [
        denied.reason,
        f"  {path}:{denied.line}: {denied.source}",
        f"  instruction {denied.instruction}: {denied.disassembly}",
    ]
    assert vm.extensions == []
