"""The main job, step by step. `make demo` runs this."""

import os
import textwrap
import time
from http.client import HTTPConnection
from pathlib import Path

import unibpf

PROGRAMS = Path(os.path.relpath(Path(__file__).parent))

print("1. Booting a unikernel in QEMU")
start = time.perf_counter()
with unibpf.boot(app="httpd") as guest:
    print(f"   {guest!r} is up after {time.perf_counter() - start:.2f} s, and reports")
    print(f"   {guest.spec!r}")

    print("2. Verifying hash.c against that spec")
    print(f"   {unibpf.verify(PROGRAMS / 'hash.c', spec=guest.spec)}")

    print("3. Compiling it to machine code, signing it and loading it")
    ext = guest.load(PROGRAMS / "hash.c", architectures=["x86_64", "aarch64"])
    print(f"   {ext.bundle!r}")

    print("4. Running it in its box")
    result = ext.run(b"Hello", repeat=100_000)
    print(f"   hash(b'Hello') = {result.value:#x}, in {result.ns:.0f} ns a run {guest.place}")
    with unibpf.local() as here:
        result = here.load(ext.bundle).run(b"Hello", repeat=100_000)
        print(f"   The same bundle takes {result.ns:.1f} ns {here.place}")

    print("5. Loading a program that reads past its data")
    try:
        guest.load(PROGRAMS / "security/out_of_bounds.c")
    except unibpf.Denied as denied:
        print(f"   Denied: {denied}".replace("\n", "\n   "))
    else:
        raise SystemExit("It was not denied.")

    print(f"6. Tracing its web server at {guest.url}, under 300 requests")
    with unibpf.Trace(guest, "fs_open", by="name", latency=True) as trace:
        client = HTTPConnection("127.0.0.1", guest.ports[80])
        for path in ["/index.html", "/index.html", "/about.html"] * 100:
            client.request("GET", path)
            client.getresponse().read()
        print(textwrap.indent(str(trace), "   "))
