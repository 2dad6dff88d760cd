"""Builds the peers from the same crates as UniBPF, without our patches."""

import ctypes
import shutil
import subprocess
from pathlib import Path

from unibpf.experiments import PROGRAMS
from unibpf.guests.machine import default_architecture
from unibpf.tools import CLANG

HERE = Path(__file__).parent
ROOT = PROGRAMS.parent
OUT = ROOT / "build/peers"


def _crates() -> Path:
    OUT.mkdir(exist_ok=True)
    return next(ROOT.glob("build/*/crates-pristine"))


def stock_ubpf() -> ctypes.CDLL:
    """uBPF with its default settings, and the runtime's own map code behind its helpers."""
    ubpf, runtime = _crates() / "libubpf-sys/ubpf/vm", ROOT / "native/runtime"
    (OUT / "ubpf_config.h").touch()
    parts = ("vm", "safe", "instruction_valid", "jit", "jit_support", "jit_x86_64", "jit_arm64")
    sources = [
        HERE / "stock_ubpf.c",
        *(ubpf / f"ubpf_{part}.c" for part in parts),
        *(path for path in runtime.glob("maps/*.c") if path.stem != "inline"),
        runtime / "text.c",
        runtime / "format.c",
    ]
    folders = [f"-I{OUT}", f"-I{ubpf}", f"-I{ubpf / 'inc'}", f"-iquote{runtime}"]
    flags = ["-O3", "-DNDEBUG", "-w", "-fPIC", "-shared", "-Wl,-Bsymbolic", *folders]
    subprocess.run([CLANG.require(), *flags, *sources, "-o", OUT / "ubpf.so"], check=True)
    return ctypes.CDLL(str(OUT / "ubpf.so"))


def stock_prevail() -> ctypes.CDLL:
    source = f"source.pristine.directory='{_crates()}'"
    shutil.copytree(HERE / "stock_prevail", OUT / "prevail", dirs_exist_ok=True)
    config = ["--config", "source.crates-io.replace-with='pristine'", "--config", source]
    subprocess.run(
        ["cargo", "build", "--quiet", "--release", *config], cwd=OUT / "prevail", check=True
    )
    return ctypes.CDLL(str(OUT / "prevail/target/release/libstock_prevail.so"))


def empty_guest() -> Path:
    _crates()
    arch = default_architecture()
    base = {"x86_64": 0x100000, "aarch64": 0x40100000}[arch]
    flags = [f"--target={arch}-linux-gnu", "-nostdlib", "-static", "-fuse-ld=lld"]
    flags.append(f"-Wl,--image-base={base:#x}")
    subprocess.run(
        [CLANG.require(), *flags, HERE / "empty_guest.S", "-o", OUT / "empty"], check=True
    )
    return OUT / "empty"
