"""From starting QEMU to the first packet (second thesis, figure 14), and beside an empty guest."""

import subprocess
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from time import perf_counter

import unibpf
from unibpf import tools
from unibpf.experiments import (
    PROGRAMS,
    Bars,
    Claim,
    Exhibit,
    Results,
    Run,
    Table,
    differences,
    peers,
    ratios,
    resident_mb,
    spread,
    traffic,
)
from unibpf.experiments.functions import THESIS
from unibpf.guests.machine import Machine, default_architecture

SECONDS = 6, 40
READY, RESIDENT, PACKET = "Start-up, ms", "Resident, MB", "Until the first packet, ms"
EMPTY, BUILT_IN = "empty guest", "built-in guest"
# The thesis's names, and our configurations for the same tasks.
CONFIGURATIONS = {
    "minimal": "minimal.click",
    "print-pings": "print_pings.click",
    "switch-2ports": "switch.click",
    "NAT gateway": "gateway.click",
    "router": "router.click",
}
PAPER = {"minimal": 800, "router": 1850}


def _empty() -> dict[str, float]:
    """Until it prints."""
    # The last -kernel counts.
    command = [*Machine().command(""), "-kernel", str(peers.BUILT / "empty_guest")]
    start = perf_counter()
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as vm:
        try:
            if not (vm.stdout and vm.stdout.read(1)):
                raise unibpf.Error("the empty guest did not boot")
            return {READY: (perf_counter() - start) * 1e3, RESIDENT: resident_mb(vm.pid)}
        finally:
            vm.kill()


def _built_in() -> dict[str, float]:
    start = perf_counter()
    with unibpf.boot() as guest:  # which returns once the guest has answered `hello`
        return {READY: (perf_counter() - start) * 1e3, RESIDENT: resident_mb(guest.pid)}


def _first_packet(configuration: unibpf.Configuration) -> float:
    with ExitStack() as held:
        count = len(set(configuration.devices.values()))
        cables = [held.enter_context(unibpf.HostCable()) for _ in range(count)]
        start = perf_counter()
        guest = held.enter_context(unibpf.boot(pipeline=configuration, devices=cables))
        cables[0].send([traffic.ping(0)])
        elements = guest.pipeline.values()
        source = next(each for each in elements if (each.kind, each.device) == ("FromDevice", 0))
        while not source.counters.packets:
            if perf_counter() > start + guest.timeout:
                raise unibpf.Error("the pipeline did not get its first packet")
        return (perf_counter() - start) * 1e3


def measure(run: Run, rounds: int = 31) -> None:
    run.need_qemu()
    for case in run.cases(["guests", "pipelines"]):
        if case == "guests" and default_architecture() != tools.HOST:
            run.skip("the empty guest", "it is built only for the host's architecture")
        elif case == "guests":
            run.compare(READY, {EMPTY: _empty, BUILT_IN: _built_in}, rounds)
        else:
            contenders = {
                name: partial(_first_packet, unibpf.Configuration.read(PROGRAMS / "net" / file))
                for name, file in CONFIGURATIONS.items()
            }
            run.compare(PACKET, contenders, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    times = results[PACKET].get("pipelines", {})
    grid = {name: {"UniBPF": samples} for name, samples in times.items()}
    title = "From starting a VM to its pipeline's first packet"
    paper = {name: {"UniBPF": ms} for name, ms in PAPER.items()}
    yield Bars("pipelines", title, PACKET, grid, log=True, paper=paper)
    yield Table.of("pipelines", f"{title}, ms", "Configuration", grid)
    yield "The time includes signing and loading the pipeline. Its programs come from the cache."
    source = f"{THESIS}, figure 14"
    for name, ms in PAPER.items():
        says = f"With the {name} configuration a VM is ready in about {ms / 1e3} s."
        yield Claim.of(source, says, times.get(name, []), "ms", high=ms)
    says = "The router takes 2.3 times as long to start as the minimal configuration."
    yield Claim.of(
        source, says, ratios(times, "router", "minimal"), "times", low=2.3 / 2, high=2.3 * 2
    )

    if not results[READY]:
        return
    ready, resident = results[READY]["guests"], results[RESIDENT]["guests"]
    rows = [[name, spread(ready[name]), spread(resident[name])] for name in ready]
    gap = spread(ratios(ready, BUILT_IN, EMPTY)), spread(differences(resident, BUILT_IN, EMPTY))
    rows.append(["built-in: times as long, and MB more", *gap])
    title = "The built-in guest until it answers, and an empty one until it prints"
    yield Table("guests", title, ["Guest", READY, RESIDENT], rows)
