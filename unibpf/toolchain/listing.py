"""A bundle's code as text."""

from __future__ import annotations

from collections.abc import Sequence

from unibpf import _native
from unibpf.toolchain import architectures, isa
from unibpf.toolchain.bundle import Bundle


def bpf(bundle: Bundle) -> str:
    rows, maps = [], [each.name for each in bundle.maps]
    for name, encoded, lines in bundle.programs:
        rows.append(f"{name}:")
        code, shown = isa.decode(encoded), None
        for pc, insn in enumerate(code):
            if pc in lines and lines[pc] != shown:
                shown = lines[pc]
                rows.append(f"; {shown.text}")
            if insn.opcode:  # not the second half of a 64-bit load
                rows.append(f"{pc:4}: {isa.text(code, pc, maps, bundle.helpers)}")
    return "\n".join(rows)


def machine(bundle: Bundle, code: Sequence[bytes], architecture: str, *, gates: bool) -> str:
    names = {_native.GATE_OUT_OF_BUDGET: "out of budget", _native.GATE_TOO_DEEP: "too deep"}
    names |= dict(enumerate(bundle.helpers.values(), _native.GATE_FIRST_HELPER))
    targets = {hex(2**64 - (gate + 1) * _native.GATE_SIZE): names[gate] for gate in names if gates}
    decoder = architectures.named(architecture).decoder()
    rows = []
    for program, each in zip(bundle.programs, code, strict=True):
        rows += [f"{program.name}:"] if each else []  # native code holds those that it tail-calls
        for address, _, mnemonic, operands in decoder.disasm_lite(each, 0):
            gate = targets.get(operands.removeprefix("#"))
            operands = f"<{gate}>" if gate else operands
            rows.append(f"{address:4x}: {mnemonic} {operands}".rstrip())
    return "\n".join(rows)
