"""A fleet's status in Prometheus's text format."""

from __future__ import annotations

from collections import Counter

from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.core import CounterMetricFamily, Metric
from prometheus_client.registry import Collector

from unibpf.fleet.status import FleetStatus


class _Totals(Collector):
    """The guests have done the counting, which the library's own counters do not allow for."""

    def __init__(self, status: FleetStatus) -> None:
        self._status = status

    def collect(self) -> list[Metric]:
        families: list[Metric] = []
        for what, meaning in (("runs", "Runs of its program"), ("faults", "Abandoned runs")):
            totals = Counter[tuple[str, str]]()  # a guest may have two of one name
            for name, guest in self._status.guests.items():
                for each in guest.extensions:
                    totals[name, each.name] += getattr(each, what)
            family = CounterMetricFamily(
                f"unibpf_extension_{what}", meaning, labels=("guest", "extension")
            )
            for labels, total in totals.items():
                family.add_metric(labels, total)
            families.append(family)
        return families


def exposition(status: FleetStatus) -> str:
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"unibpf_{name}", meaning, labels, registry=registry)

    up = gauge("guest_up", "Whether it could be read", "guest")
    busy = gauge("guest_busy", "Whether another client has its console", "guest")
    restarted = gauge("guest_restarted", "Whether it has booted since the last rollout", "guest")
    drifted = gauge("guest_drifted", "Whether it differs from what was rolled out", "guest")
    info = gauge(
        "extension_info", "What runs", "guest", "extension", "program", "version", "engine"
    )
    for name, guest in status.guests.items():
        busy.labels(name).set(guest.busy)
        if not guest.busy:  # or it is not known
            up.labels(name).set(not guest.error)
        if not guest.error:
            restarted.labels(name).set(guest.restarted)
            drifted.labels(name).set(bool(guest.drift))
        for each in guest.extensions:
            info.labels(name, each.name, each.program, each.version, each.engine).set(1)
    # A sum falls when a guest restarts or is away, so it is no counter.
    sums = gauge("fleet_value", "Summed over the guests", "extension", "name", "key", "field")
    for counted, total in status.sums.items():
        sums.labels(*counted).set(total)
    gauge("rollout_unfinished", "Whether a rollout is under way, or was interrupted").set(
        bool(status.unfinished)
    )
    registry.register(_Totals(status))
    return generate_latest(registry).decode()
