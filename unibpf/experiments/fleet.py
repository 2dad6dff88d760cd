"""Rollouts to 5 to 50 VMs, an idle VM's CPU, and what replication costs and loses."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib import import_module
from itertools import count
from random import Random
from typing import Any
from unittest.mock import patch

import unibpf
from unibpf import tools
from unibpf.experiments import (
    PROGRAMS,
    Bars,
    Exhibit,
    Lines,
    Results,
    Run,
    Table,
    percent_more,
    spread,
    timed,
)
from unibpf.guests import qemu, remote
from unibpf.guests.machine import Machine
from unibpf.guests.settings import Settings
from unibpf.runner.gauges import cpu_percent
from unibpf.toolchain import native
from unibpf.toolchain.prevail import Prevail

SECONDS = 35, 300
REDIS = tools.Tool("redis-server", "replicate maps", "redis-server", ("redis-server",))
ROLLOUT, EACH = "Time of a rollout, s", "Time a VM, ms"
VERIFIED, COMPILED = "Verifications", "Compilations"
IDLE, RATE, COST = "Percent of a core", "Thousand packets a second", "Percent fewer packets"
WINDOW, PERIOD = "Window of loss, ms", "Time between rounds, ms"
ALONE, REPLICATED = "alone", "replicated"
_FILTER = PROGRAMS / "net/port_filter.c"


def _example() -> Any:
    return import_module("unibpf.experiments.programs.net.failover.run")


def _rollouts(run: Run, size: int, rounds: int) -> None:
    """Each replaces the last one's program, with the cache off and no time spent on watching."""
    ports = count(1)

    def roll() -> dict[str, float]:
        settings = {"blocked_port": next(ports)}
        with (
            patch.dict(os.environ, UNIBPF_NO_CACHE="1"),
            patch.object(Prevail, "verify", autospec=True, side_effect=Prevail.verify) as verify,
            patch.object(native, "compile_programs", wraps=native.compile_programs) as compile_,
        ):
            seconds = timed(lambda: fleet.rollout(_FILTER, watch=0, settings=settings))
        counts = {VERIFIED: verify.call_count, COMPILED: compile_.call_count}
        return {ROLLOUT: seconds, EACH: seconds / size * 1e3, **counts}

    with ExitStack() as held:
        sockets = {}
        for number in range(size):
            vm = qemu.Vm(Machine(memory=32), Settings())
            held.callback(vm.stop)
            remote.wait_until_up(vm)
            sockets[f"vm{number}"] = vm.socket
        fleet = unibpf.Fleet(sockets)
        run.compare(ROLLOUT, {"UniBPF": roll}, rounds)
        last = next(ports) - 1
        for socket in sockets.values():
            with unibpf.connect(socket) as guest:
                if [each.globals["blocked_port"] for each in guest.extensions] != [last]:
                    raise unibpf.Error("a VM does not run the last program")


def _idle(run: Run, store: str, rounds: int) -> None:
    example = _example()
    with (
        unibpf.boot() as empty,
        example.nat() as nat,
        example.nat() as active,
        example.nat() as standby,
        example.replica(active, "a", store) as publisher,
        example.replica(standby, "b", store),
    ):
        publisher.promote()
        guests = {"empty": empty, "NAT": nat.guest}
        guests |= {"NAT, standby": standby.guest, "NAT, active": active.guest}
        seconds = run.pick(1, quick=0.25)
        run.compare(
            IDLE, {n: partial(cpu_percent, g.pid, seconds) for n, g in guests.items()}, rounds
        )


def _cost(run: Run, store: str, flows: int, rounds: int) -> None:
    """The VM makes its own packets, so it has no time to spare, and every flow's entry changes."""
    example, seconds = _example(), run.pick(3, quick=0.5)
    frame = example.datagram(example.CLIENT, 0, example.SERVER, 53)
    pipeline = unibpf.Configuration(
        f"InfiniteSource(\\<{frame.hex()}>) -> BPFFilter($FLOWS, SET flows={flows})"
        "-> nat :: BPFClassifier($NAT) -> sink :: Discard",
        {"FLOWS": PROGRAMS / "benchmarks/many_flows.c", "NAT": PROGRAMS / "net/nat.c"},
    )

    def rate() -> float:
        before, start = guest.pipeline["sink"].counters.packets, time.perf_counter()
        time.sleep(seconds)
        packets: int = guest.pipeline["sink"].counters.packets - before
        return packets / (time.perf_counter() - start) / 1e3

    def replicated() -> dict[str, float]:
        replica = unibpf.Replica(guest, "nat", example.MAPS, store=store, group="nat", name="a")
        replica.promote()
        for _ in range(3):  # from which it learns how long to pause
            replica.sync()
        before = replica.rounds
        with replica:
            figure = rate()
        if replica.error or replica.rounds == before:
            raise unibpf.Error(f"replication did not keep going: {replica}")
        return {RATE: figure, PERIOD: seconds / (replica.rounds - before) * 1e3}

    with unibpf.boot(pipeline=pipeline) as guest:
        rates = run.compare(RATE, {ALONE: rate, REPLICATED: replicated}, rounds)
    run.record(COST, REPLICATED, [-more for more in percent_more(rates, REPLICATED, ALONE)])


def _window(run: Run, flows: int, chance: Random) -> float:
    """A connection opens every millisecond or so, while `flows` older ones stay busy. The window
    is the age, when the VM is killed, of the oldest one that the standby does not know."""
    example = _example()
    with (
        _store(run) as store,
        example.nat() as active,
        example.nat() as standby,
        example.replica(active, "a", store) as first,
        example.replica(standby, "b", store) as second,
    ):
        old = range(1024, 1024 + flows)
        old_ports = active.ask(old)
        first.promote()
        second.sync()
        opened, end = {}, time.perf_counter() + run.pick(3, quick=0.5) * (1 + chance.random() / 2)
        for client in range(old.stop, old.stop + 5000):
            port, *_ = active.ask([client, *chance.sample(old, min(flows, 20))])
            opened[client] = port, time.perf_counter()
            if opened[client][1] > end:
                break
            time.sleep(0.001)
        active.kill()
        killed = time.perf_counter()
        second.promote()
        known = set(standby.answer([port for port, _ in opened.values()], 0.3))
        lost = [moment for client, (_, moment) in opened.items() if client not in known]
        if standby.answer(old_ports) != list(old):
            raise unibpf.Error("the standby does not carry the old connections")
    return (killed - min(lost, default=killed)) * 1e3


@contextmanager
def _store(run: Run) -> Iterator[str]:
    run.need(REDIS)
    with _example().own_store(run.folder) as url:
        yield url


def measure(run: Run, rounds: int = 9) -> None:
    run.need_qemu()
    for size in run.cases(run.pick((5, 10, 20, 30, 40, 50), quick=(5, 10))):
        _rollouts(run, size, rounds)
    loads = {f"{flows:,} busy flows": flows for flows in run.pick((100, 10_000), quick=(100,))}
    for case in run.cases(["idle", *loads]):
        with run.optional("replication"):
            with _store(run) as store:
                if case == "idle":
                    _idle(run, store, rounds)
                    continue
                _cost(run, store, loads[case], rounds)
            window = partial(_window, run, loads[case], Random(run.seed))
            run.compare(WINDOW, {REPLICATED: window}, rounds)


def report(results: Results) -> Iterator[Exhibit]:
    title = "A rollout, from C source to the last health check"
    yield Lines("rollout", title, ROLLOUT, results[ROLLOUT], "VMs")
    metrics = [ROLLOUT, EACH, VERIFIED, COMPILED]
    rows = [[n, *(spread(results[m][n]["UniBPF"]) for m in metrics)] for n in results[ROLLOUT]]
    yield Table("rollout", title, ["VMs", *metrics], rows)

    rows = [[name, spread(each)] for name, each in results[IDLE].get("idle", {}).items()]
    yield Table("idle", "A VM that gets no packets", ["VM", IDLE], rows)

    yield Bars("replication", "A NAT at its highest packet rate", RATE, results[RATE])
    metrics = [COST, PERIOD, WINDOW]
    rows = [[n, *(spread(results[m][n][REPLICATED]) for m in metrics)] for n in results[COST]]
    yield Table("replication", "Replicating a NAT's two maps", ["Load", *metrics], rows)
    yield "The window is of a VM with time to spare, and the other figures of one at its limit."
