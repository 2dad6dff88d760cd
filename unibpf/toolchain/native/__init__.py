"""The host's half of the native engine: LLVM turns a bundle's programs into machine code."""

from __future__ import annotations

import io
import re
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any

import llvmlite.binding as llvm
from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from unibpf import _native
from unibpf.errors import Error
from unibpf.toolchain.architectures import Architecture, MachineCode
from unibpf.toolchain.native.confine import confine
from unibpf.toolchain.native.copies import widen_copies
from unibpf.toolchain.native.lift import lift
from unibpf.toolchain.program import Program
from unibpf.tools import BUILT

# One target machine cannot emit two modules at once.
_lock = threading.Lock()


@cache
def _target(architecture: Architecture) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    # It would turn some loops into calls to a C library, or into lookups in a table.
    llvm.set_option("unibpf", "-disable-loop-idiom-all")
    llvm.set_option("unibpf", "-unroll-threshold=800")
    llvm.set_option("unibpf", "-unroll-partial-threshold=150")
    target = llvm.Target.from_triple(f"{architecture.name}-unknown-linux-gnu")
    return target.create_target_machine(
        architecture.cpu, architecture.features, opt=2, reloc="pic", codemodel="small"
    )


def _helpers(architecture: Architecture, context: Any) -> Any:
    return llvm.parse_bitcode((BUILT / f"inline-{architecture.name}.bc").read_bytes(), context)


@cache
def _inlinable(architecture: Architecture) -> frozenset[str]:
    with llvm.create_context() as context, _helpers(architecture, context) as module:
        return frozenset(each.name for each in module.functions if each.name.startswith("bpf_"))


def compile_programs(
    programs: Sequence[Program],
    architecture: Architecture,
    omit: Sequence[str] = (),
    cautious: bool = False,
) -> MachineCode:
    """The code starts with the first program, and holds those that it may tail-call."""
    long: set[str] = set()
    # A module must go before its context, which the garbage collector would not see to.
    with _lock, llvm.create_context() as context:
        # A long loop can hide those behind it, so the last try takes every loop for long.
        for may_be_short in (*[lambda name: name not in long] * 3, lambda name: False):
            text = lift(programs, _inlinable(architecture), "budget" not in omit, may_be_short)
            text = _optimised(text, architecture, context)
            if not (found := re.findall(r"call void @long\.([\w.]+)", text)):
                break
            long.update(found)
        text = widen_copies(text)
        text = text if "box" in omit else confine(text, cautious)
        with llvm.parse_assembly(text, context) as module:
            return _extract(_target(architecture).emit_object(module), architecture)


def _optimised(text: str, architecture: Architecture, context: Any) -> str:
    target = _target(architecture)
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    with (
        llvm.parse_assembly(text, context) as module,
        llvm.create_pass_builder(target, tuning) as passes,
        llvm.create_new_module_pass_manager() as first,
        passes.getModulePassManager() as usual,
    ):
        module.triple, module.data_layout = target.triple, str(target.target_data)
        if "@bpf_" in text:
            module.link_in(_helpers(architecture, context))
        for function in module.functions:
            if function.name.startswith("bpf_"):
                function.linkage = "internal"
        first.add_global_dead_code_eliminate_pass()  # of the helpers that are not called
        first.run(module, passes)
        module.verify()
        usual.run(module, passes)
        return str(module)


def _extract(image: bytes, architecture: Architecture) -> MachineCode:
    """Points each call to a gate at its place before the code. Nothing else may need relocating."""
    elf: Any = ELFFile(io.BytesIO(image))
    (text,) = (each for each in elf.iter_sections() if each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)
    code = bytearray(text.data())
    symbols = elf.get_section_by_name(".symtab")
    relocations = elf.get_section_by_name(".rela.text")
    for relocation in relocations.iter_relocations() if relocations else ():
        name = symbols.get_symbol(relocation["r_info_sym"]).name
        if relocation["r_info_type"] != architecture.call_relocation or not name.startswith(
            "gate."
        ):
            raise Error(f"the native engine cannot compile this program, which would need {name}")
        gate = -(int(name.removeprefix("gate.")) + 1) * _native.GATE_SIZE
        at = relocation["r_offset"]
        code[at : at + 4] = architecture.call(gate + relocation["r_addend"] - at).to_bytes(
            4, "little"
        )
    return MachineCode(bytes(code), symbols.get_symbol_by_name("entry")[0]["st_value"])
