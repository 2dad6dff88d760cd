"""Linux, unpatched PREVAIL, and the small programs that are built for the experiments."""

import ctypes
import shutil
import subprocess
from pathlib import Path

from unibpf import files, tools
from unibpf.experiments import Run, Skip, linux

HERE = Path(__file__).parent
BUILT = tools.BUILT / "experiments"
_CARGO = tools.Tool("Cargo", "build stock PREVAIL", "cargo-web", ("cargo",))


def need_linux() -> None:
    if not linux.available():
        raise Skip("it needs libbpf, and the right to load BPF programs into Linux, as root has")


def stock_prevail(run: Run) -> ctypes.CDLL:
    """Cargo fetches and builds it once, into the cache."""
    if run.quick:
        raise Skip("it can take minutes to build, so a quick run leaves it out")
    cargo, folder = run.need(_CARGO), files.user_folder("XDG_CACHE_HOME", ".cache")
    files.make_private_folder(folder)
    folder = shutil.copytree(HERE / "stock_prevail", folder / "stock_prevail", dirs_exist_ok=True)
    command = cargo, "build", "--quiet", "--release", "--target-dir", "target"
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        raise Skip(f"Cargo could not build it: {done.stderr.strip()[-300:]}")
    return ctypes.CDLL(str(folder / "target/release/libstock_prevail.so"))
