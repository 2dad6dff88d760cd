"""A server's throughput under a probe (first thesis, figure 6.18), and one probe's cost."""

import re
import socket
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from statistics import harmonic_mean

import unibpf
from unibpf import tools
from unibpf.experiments import (
    PROGRAMS,
    Bars,
    Claim,
    Exhibit,
    Results,
    Run,
    Samples,
    Table,
    attached,
    differences,
    linux,
    native,
    peers,
    percent_more,
    ratios,
    spread,
)
from unibpf.guests.connection import ENGINES
from unibpf.guests.settings import Settings
from unibpf.toolchain import source

SECONDS = 65, 340
PROBES = ("nop", "count", "dummy_count", "long_hash")
NONE, AGAIN, UPROBE = "no probe", "no probe, again", "Linux uprobe"
RATE, CALL, ONE = "Requests a second", "A call, ns", "one probe"
HTTP, REDIS = 80, 6379
# QEMU accepts no more at once, and others would join a second late.
CONNECTIONS = 2
COMMANDS = ("SET", "GET", "INCR")
CALLS = 100_000
_START_UP = 60  # seconds
_WRK = tools.Tool("wrk", "put load on a web server", "wrk", ("wrk",))
_BENCHMARK = tools.Tool("redis-benchmark", "put load on Redis", "redis-tools", ("redis-benchmark",))

Client = Callable[[], Mapping[str, float]]


def _rate(pattern: str, *command: object) -> float:
    words = list(map(str, command))
    output = subprocess.run(words, capture_output=True, text=True, timeout=120).stdout
    rates = re.findall(pattern, output)
    if not rates or not float(rates[-1]) or "Non-2xx" in output or "Socket errors" in output:
        raise unibpf.Error(f"{words[0]} was not served:\n{output}")
    return float(rates[-1])


def _wrk(run: Run, guest: unibpf.Guest) -> dict[str, float]:
    command = (run.need(_WRK), "-t1", "-c", CONNECTIONS, "-d1s", "-H", "Connection: keep-alive")
    return {RATE: _rate(r"Requests/sec: *(\S+)", *command, f"{guest.url}/index.html")}


def _redis_benchmark(run: Run, guest: unibpf.Guest) -> dict[str, float]:
    command = (run.need(_BENCHMARK), "-p", guest.ports[REDIS], "-c", CONNECTIONS, "-n", 3000, "-q")
    rates = {
        f"{RATE}, {each}": _rate(r"(\S+) requests per second", *command, "-t", each)
        for each in COMMANDS
    }
    return {RATE: harmonic_mean(list(rates.values())), **rates}


# A server is known by its request handler.
SERVERS = {
    "ngx_http_process_request_line": ("nginx", HTTP, _wrk),
    "processCommand": ("Redis", REDIS, _redis_benchmark),
    "fs_open": ("lwIP's httpd", HTTP, _wrk),
}
# The percent by which the thesis's JIT beats its interpreter.
GAINS = {
    "count": "1.32% on nginx and 1.17% to 1.38% on Redis",
    "dummy_count": "39.75% on nginx and 10.63% to 14.48% on Redis",
}


def _probed(client: Client, probe: unibpf.Extension, handler: str) -> Mapping[str, float]:
    before = probe.status.runs
    with attached(probe, handler):
        rates = client()
    if probe.status.runs == before or probe.status.faults:
        raise unibpf.Error(f"{probe.name} did not run on {handler}")
    return rates


def _wait_for(server: str, port: int) -> None:
    """The console answers before the server listens, and QEMU accepts a connection even then. So
    this waits for a reply, which from Redis is an error."""
    deadline = time.monotonic() + _START_UP
    while time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1) as connection:
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            if connection.recv(1 << 16):
                return
        time.sleep(0.1)
    raise unibpf.Error(f"{server} did not answer within {_START_UP} s")


def _served(run: Run, guest: unibpf.Guest, name: str, rounds: int) -> None:
    handler = next((each for each in SERVERS if each in guest.image.functions), None)
    if not handler:
        raise unibpf.Error("the image holds neither nginx nor Redis, built for tracing")
    server, port, load = SERVERS[handler]
    run.note("server", server)
    _wait_for(server, guest.ports[port])
    client = partial(load, run, guest)
    contenders: dict[str, Client] = {NONE: client, AGAIN: client}
    for engine in ENGINES:
        probe = guest.load(PROGRAMS / "benchmarks/probes.c", name, engine=engine)
        contenders[engine] = partial(_probed, client, probe, handler)
    run.compare(RATE, contenders, rounds)


def _one_probe(run: Run) -> None:
    """In a Linux program that carries the runtime, so that nothing is emulated."""
    program, rounds = peers.BUILT / "calls", run.pick(41, quick=3)
    with native.serving(program, Settings()) as guest, ExitStack() as held:
        timer = guest.load(PROGRAMS / "benchmarks/time_calls.c", settings={"count": CALLS})
        probes = {each: guest.load(PROGRAMS / "probes/count.c", engine=each) for each in ENGINES}

        def call(attached: Callable[[], AbstractContextManager[object]]) -> float:
            with attached():
                return timer.run().value / CALLS

        contenders = {NONE: partial(call, nullcontext)}
        for engine, probe in probes.items():
            contenders[engine] = partial(call, partial(attached, probe, "probed"))
        peer = None
        with run.optional("the Linux uprobe"):
            peers.need_linux()
            obj = run.folder / "uprobe.o"
            obj.write_bytes(source.compile_source(peers.HERE / "uprobe.c", ()))
            peer = held.enter_context(linux.KernelProgram(obj, "count"))
            offset = next(guest.image.elf.address_offsets(guest.image.symbols["probed"]))
            contenders[UPROBE] = partial(call, partial(peer.uprobe, guest.pid, program, offset))

        run.compare(CALL, contenders, rounds)
        counts = {sum(probe.maps["calls"].values()) for probe in probes.values()}
        counts |= {sum(peer.map("calls").dump_batch()[1].cast("Q"))} if peer else set()
        if counts != {(rounds + 1) * CALLS}:
            raise unibpf.Error("a probe did not count every call")


def measure(
    run: Run,
    image: str | None = None,
    initrd: str | None = None,
    command_line: str = "",
    rounds: int = 15,
) -> None:
    if not image:
        run.skip("nginx and Redis", "give --param image=PATH; lwIP's httpd stands in for them")
    app, ports = (None, [HTTP, REDIS]) if image else ("httpd", [])
    for case in run.cases([ONE, *PROBES]):
        if case == ONE:
            _one_probe(run)
            continue
        with run.optional("the server"):
            run.need_qemu()
            with unibpf.boot(
                image, app=app, initrd=initrd, command_line=command_line, forward=ports
            ) as guest:
                _served(run, guest, case, run.pick(rounds, quick=min(rounds, 2)))


def _lost(samples: Samples, name: str) -> list[float]:
    return [-more for more in percent_more(samples, name, NONE)]


def report(results: Results) -> Iterator[Exhibit]:
    server = next((each["server"] for each in results.facts.values()), "A server")
    for metric in filter(lambda metric: metric.startswith(RATE), results.samples):
        name, grid = "throughput" + metric.removeprefix(RATE).replace(", ", "-"), results[metric]
        yield Bars(name, f"{server} in a VM, with a probe on its request handler", metric, grid)
        rows = [
            [probe, spread(rates[NONE]), *(spread(_lost(rates, e)) for e in (*ENGINES, AGAIN))]
            for probe, rates in grid.items()
        ]
        heading = ["Probe", f"{metric}, with no probe", *ENGINES, "noise"]
        yield Table(name, f"The throughput that {server} loses, in percent", heading, rows)
    if results[RATE]:
        yield "The noise is what a second series with no probe loses."

    source, nop = "First thesis, figure 6.18", results[RATE].get("nop", {})
    for engine in ENGINES:
        says = f"An empty probe costs under 1% of the throughput (here on {engine})."
        yield Claim.of(source, says, _lost(nop, engine), f"% on {server}", high=1)
    for probe, least in (("count", 1.17), ("dummy_count", 10.63)):
        says = f"With {probe}, the JIT serves at least {least}% more than the interpreter"
        says += f" ({GAINS[probe]})."
        gains = percent_more(results[RATE].get(probe, {}), "jit", "interp")
        yield Claim.of(source, says, gains, f"% on {server}", low=least)

    calls = results[CALL][ONE]
    costs = {name: differences(calls, name, NONE) for name in calls if name != NONE}
    title = "What a counting probe adds to a call, in a Linux program"
    yield Bars("probe", title, "Added time, ns", {name: {name: costs[name]} for name in costs})
    rows = [[name, spread(costs[name]), spread(ratios(costs, name, "native"))] for name in costs]
    yield Table("probe", title, ["Probe", "Adds, ns", "Times the cost of native"], rows)
    yield f"A call with no probe takes {spread(calls[NONE])} ns."
