"""The second thesis's network functions, and pipelines that hold them on each engine."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import unibpf
from unibpf.experiments import PROGRAMS

THESIS = "Second thesis"


class Function(NamedTuple):
    kind: str
    file: Path
    settings: Mapping[str, int] = {}
    ports: str = ""

    def element(self, name: str) -> str:
        values = " ".join(f"{key}={value}" for key, value in self.settings.items())
        arguments = f'FILE "{self.file}"' + f", SET {values}" * bool(values)
        return f"{name} :: {self.kind}({arguments}){self.ports}"


# Both outputs lead on, so that every packet arrives.
BOTH_PORTS = "[0, 1] => [0, 0] Null"
PASS = Function("BPFFilter", PROGRAMS / "benchmarks/pass.c")
DROP = Function("BPFFilter", Path(__file__).parent / "workloads/drop.c")
TARGET_PORT = Function("BPFFilter", PROGRAMS / "net/port_filter.c", {"blocked_port": 12345})
RATE_LIMITER = Function(
    "BPFFilter", PROGRAMS / "net/rate_limiter.c", {"rate": 10**9, "burst": 10**6}
)
ROUND_ROBIN = Function("BPFClassifier", PROGRAMS / "net/round_robin.c", ports=BOTH_PORTS)
STRIP_VLAN = Function("BPFRewriter", PROGRAMS / "net/strip_vlan.c")

Chain = Sequence[Function | str]
"""BPF elements, and others in Click's language."""


def configuration(
    chain: Chain, start: str = "FromDevice(0)", end: str = "ToDevice(0)"
) -> unibpf.Configuration:
    texts = (
        each if isinstance(each, str) else each.element(f"bpf{n}") for n, each in enumerate(chain)
    )
    return unibpf.Configuration(" -> ".join([start, *texts, end]))


@contextmanager
def running(chain: Chain, engine: str, cable: unibpf.Cable, **ends: str) -> Iterator[unibpf.Guest]:
    """In a VM. A configuration cannot ask for `jit`, so the programs are replaced by themselves."""
    with unibpf.boot(pipeline=configuration(chain, **ends), devices=[cable]) as guest:
        for number, each in enumerate(chain):
            if isinstance(each, Function):
                element = guest.pipeline[f"bpf{number}"]
                element.replace(each.file, engine=engine, settings=each.settings)
        yield guest
