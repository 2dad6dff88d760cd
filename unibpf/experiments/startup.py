"""The built-in guest until it has answered a command, beside an empty guest until it prints."""

import subprocess
from statistics import median
from time import perf_counter

import unibpf
from experiments import peers
from experiments.harness import Samples, interleave, ratios, resident_mb, spread, table
from unibpf.guests.machine import Machine

ROUNDS = 31


def measure() -> dict[str, Samples]:
    command = [*Machine().command(""), "-kernel", str(peers.empty_guest())]  # the last one counts
    memory: Samples = {"empty": [], "built-in": []}

    def empty() -> float:
        start = perf_counter()
        with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE) as vm:
            if not (vm.stdout and vm.stdout.read(1)):
                raise SystemExit("the empty guest did not boot")
            seconds = perf_counter() - start
            memory["empty"].append(resident_mb(vm.pid))
            vm.kill()
        return seconds

    def built_in() -> float:
        start = perf_counter()
        with unibpf.boot() as guest:  # which returns once the guest has answered `hello`
            seconds = perf_counter() - start
            memory["built-in"].append(resident_mb(guest.pid))
        return seconds

    return {"seconds": interleave({"empty": empty, "built-in": built_in}, ROUNDS), "MB": memory}


def report(results: dict[str, Samples]) -> str:
    seconds = results["seconds"]
    ms = {name: median(figures) * 1e3 for name, figures in seconds.items()}
    mb = {name: median(figures) for name, figures in results["MB"].items()}
    rows = [[name, f"{ms[name]:.1f}", f"{mb[name]:.1f}"] for name in ms]
    gap = (
        f"{spread(ratios(seconds, 'built-in', 'empty'))} times",
        f"{mb['built-in'] - mb['empty']:.1f} more",
    )
    return table(["Guest", "Start-up, ms", "Resident, MB"], [*rows, ["built-in over empty", *gap]])
