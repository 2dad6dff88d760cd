"""The host's half of the native engine: LLVM turns a lifted program into machine code."""

from __future__ import annotations

import io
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
from unibpf.toolchain.lift import Setting, lift
from unibpf.toolchain.program import Program
from unibpf.toolchain.spec import Spec
from unibpf.tools import BUILT

_LOOKUP_PREFIX = "lookup_"
# One target machine cannot emit two modules at once.
_lock = threading.Lock()


@cache
def _target(architecture: Architecture) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    # It would turn some loops into calls to a C library, or into lookups in a table.
    llvm.set_option("unibpf", "-disable-loop-idiom-all")
    target = llvm.Target.from_triple(f"{architecture.name}-unknown-linux-gnu")
    return target.create_target_machine(
        architecture.cpu, architecture.features, opt=2, reloc="pic", codemodel="small"
    )


def compile_program(
    program: Program,
    gates: Sequence[int],
    spec: Spec,
    architecture: Architecture,
    omit: Sequence[str] = (),
) -> MachineCode:
    """`gates` are the ids of the bundle's helpers, in its order."""
    with _lock:
        target, context = _target(architecture), llvm.create_context()
        maps = llvm.parse_bitcode((BUILT / f"maps-{architecture.name}.bc").read_bytes(), context)
        inline = {function.name for function in maps.functions}
        names = {number: _LOOKUP_PREFIX + name for number, name in spec.map_types.items()}
        lookups = {number: name for number, name in names.items() if name in inline}

        module = llvm.parse_assembly(lift(program, Setting(gates, lookups, omit)), context)
        module.triple, module.data_layout = maps.triple, maps.data_layout
        module.link_in(maps)
        for function in module.functions:
            if function.name.startswith(_LOOKUP_PREFIX):
                function.linkage = "internal"
        module.verify()

        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = False
        passes = llvm.create_pass_builder(target, tuning)
        passes.getModulePassManager().run(module, passes)
        return _extract(target.emit_object(module), architecture)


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
