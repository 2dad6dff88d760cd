"""The second thesis's network functions, and pipelines that hold them on each engine."""

from collections.abc import Mapping, Sequence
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
DROP = Function("BPFFilter", Path(__file__).parent / "bpf/drop.c")
TARGET_PORT = Function("BPFFilter", PROGRAMS / "net/port_filter.c", {"blocked_port": 12345})
RATE_LIMITER = Function(
    "BPFFilter", PROGRAMS / "net/rate_limiter.c", {"rate": 10**9, "burst": 10**6}
)
ROUND_ROBIN = Function("BPFClassifier", PROGRAMS / "net/round_robin.c", ports=BOTH_PORTS)
STRIP_VLAN = Function("BPFRewriter", PROGRAMS / "net/strip_vlan.c")

Chain = Sequence[Function | str]
"""BPF elements, and others in Click's language."""


def configuration(
    chain: Chain, engine: str = "native", start: str = "FromDevice(0)", end: str = "ToDevice(0)"
) -> unibpf.Configuration:
    texts = (
        each if isinstance(each, str) else each.element(f"bpf{n}") for n, each in enumerate(chain)
    )
    made = unibpf.Configuration(" -> ".join([start, *texts, end]))
    for node in made.nodes:
        if node.program and node.name.startswith("bpf"):  # the language has no word for `jit`
            node.program = node.program._replace(engine=engine)
    return made


def running(chain: Chain, engine: str, cable: unibpf.Cable, **ends: str) -> unibpf.Guest:
    return unibpf.boot(pipeline=configuration(chain, engine, **ends), devices=[cable])
