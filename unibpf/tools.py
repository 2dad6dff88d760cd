"""The programs and files that UniBPF needs from the host, and how to get them."""

import platform
import shutil
from dataclasses import dataclass
from pathlib import Path

from unibpf import _native
from unibpf.errors import Error

HOST = platform.machine()
HEADERS = Path(__file__).parent / "include"
BUILT = Path(_native.__file__).parent / "built"


@dataclass(frozen=True)
class Tool:
    name: str
    purpose: str
    package: str
    candidates: tuple[str, ...]  # commands on the PATH, or absolute paths of files

    def locate(self) -> str | None:
        found = (
            c if c[0] == "/" and Path(c).exists() else shutil.which(c) for c in self.candidates
        )
        return next(filter(None, found), None)

    @property
    def advice(self) -> str:
        return f"it is needed to {self.purpose}; on Debian: sudo apt install {self.package}"

    def require(self) -> str:
        path = self.locate()
        if not path:
            raise Error(f"{self.name} is missing: {self.advice}")
        return path


# Instruction set v4 needs clang 18, so a versioned clang goes before a plain one that may be older.
CLANG = Tool(
    "clang",
    "compile C and assembly",
    "clang-19",
    ("clang-19", "clang-22", "clang-21", "clang-20", "clang-18", "clang"),
)
QEMU = {
    arch: Tool("QEMU", f"boot a guest for {arch}", package, (f"qemu-system-{arch}",))
    for arch, package in (("x86_64", "qemu-system-x86"), ("aarch64", "qemu-system-arm"))
}
LIBBPF = Tool("libbpf", "compile C", "libbpf-dev", ("/usr/include/bpf/bpf_helper_defs.h",))
LINUX = Tool("linux/bpf.h", "compile C", "linux-libc-dev", ("/usr/include/linux/bpf.h",))
LIBPCAP = Tool(
    "libpcap",
    "read and write capture files",
    "libpcap0.8",
    (
        f"/usr/lib/{HOST}-linux-gnu/libpcap.so.0.8",
        "/usr/lib64/libpcap.so.1",
        "/usr/lib/libpcap.so.1",
    ),
)
LLD = Tool("lld", "build an image", "lld-19", ("ld.lld-19", "ld.lld"))
GRAPHVIZ = Tool("Graphviz", "draw a graph", "graphviz", ("dot",))
TOOLS = (CLANG, LIBBPF, LINUX, QEMU[HOST], LIBPCAP)
