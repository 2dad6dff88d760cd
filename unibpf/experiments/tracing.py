"""A server's throughput with a probe on its request handler: the first thesis's figure 6.18."""

import re
import shutil
import subprocess
import time
from collections.abc import Callable
from functools import partial
from statistics import median

import unibpf
from experiments.harness import PROGRAMS, Samples, attached, interleave, ratios, spread, table
from unibpf.guests.connection import ENGINES

PROBES = ("nop", "count", "dummy_count", "long_hash")
NONE, AGAIN = "no probe", "no probe, again"
HTTP, REDIS = 80, 6379
# QEMU accepts no more at once, and others would join a second late.
CONNECTIONS = 2
COMMANDS = ("set", "get", "incr")


def _rate(pattern: str, *command: object) -> float:
    words = list(map(str, command))
    if not shutil.which(words[0]):
        raise SystemExit(f"this needs {words[0]}, from Debian's wrk or redis-tools")
    output = subprocess.run(words, capture_output=True, text=True, timeout=120).stdout
    rates = re.findall(pattern, output)
    if not rates or "Non-2xx" in output or "Socket errors" in output:
        raise SystemExit(f"{words[0]} was not served:\n{output}")
    return float(rates[-1])


def _wrk(guest: unibpf.Guest) -> float:
    command = ("wrk", "-t1", "-c", CONNECTIONS, "-d1s", "-H", "Connection: keep-alive")
    return _rate(r"Requests/sec: *(\S+)", *command, f"{guest.url}/index.html")


def _redis_benchmark(guest: unibpf.Guest) -> float:
    """The mean of the thesis's three commands."""
    command = ("redis-benchmark", "-p", guest.ports[REDIS], "-c", CONNECTIONS, "-n", 3000, "-q")
    rates = [_rate(r"(\S+) requests per second", *command, "-t", each) for each in COMMANDS]
    return len(rates) / sum(1 / rate for rate in rates)


# A server is known by its request handler.
CLIENTS: dict[str, Callable[[unibpf.Guest], float]] = {
    "ngx_http_process_request_line": _wrk,
    "processCommand": _redis_benchmark,
    "fs_open": _wrk,
}


def measure(
    image: str | None = None, initrd: str | None = None, command_line: str = "", rounds: str = "15"
) -> Samples:
    app, ports = (None, [HTTP, REDIS]) if image else ("httpd", [])
    with unibpf.boot(
        image, app=app, initrd=initrd, command_line=command_line, forward=ports
    ) as guest:
        handler = next((name for name in CLIENTS if name in guest.image.functions), None)
        if not handler:
            raise SystemExit(f"{image} holds neither nginx nor Redis, built for tracing")
        client = partial(CLIENTS[handler], guest)
        time.sleep(3)  # the console answers before the server listens

        def probed(probe: unibpf.Extension) -> float:
            before = probe.status.runs
            with attached(probe, handler):
                rate = client()
            if probe.status.runs == before or probe.status.faults:
                raise SystemExit(f"{probe.name} did not run on {handler}")
            return rate

        contenders: dict[str, Callable[[], float]] = {NONE: client, AGAIN: client}
        for name in PROBES:
            for engine in ENGINES:
                probe = guest.load(PROGRAMS / "benchmarks/probes.c", name, engine=engine)
                contenders[f"{name} {engine}"] = partial(probed, probe)
        return interleave(contenders, int(rounds))


def report(samples: Samples) -> str:
    def lost(name: str) -> str:
        return spread([100 * (1 - ratio) for ratio in ratios(samples, name, NONE)], digits=1)

    rows = [[name, *(lost(f"{name} {engine}") for engine in ENGINES)] for name in PROBES]
    return (
        f"{table(['Throughput lost, %', *ENGINES], rows)}\n\n"
        f"With no probe it serves {median(samples[NONE]):.0f} requests a second. "
        f"A second series with no probe shows the noise: it loses {lost(AGAIN)} %."
    )
