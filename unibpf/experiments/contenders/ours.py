"""One of UniBPF's engines, in this process, with its box and its budget."""

from collections.abc import Sequence
from contextlib import ExitStack

import unibpf
from unibpf.experiments.workloads import Workload
from unibpf.guests import batch
from unibpf.toolchain.program import MapDefinition


class Engine:
    def __init__(self, workload: Workload, held: ExitStack, *, engine: str) -> None:
        self.extension = held.enter_context(unibpf.local()).load(workload.bundle, engine=engine)

    def fill(self, definition: MapDefinition, entries: bytes) -> None:
        self.extension.maps[definition.name].update_bytes(entries)

    def run(self, packets: Sequence[bytes]) -> tuple[list[int], list[bytes]]:
        ran = self.extension.run_many(packets)
        return ran.values, ran.packets

    def time(self, packets: Sequence[bytes], passes: int) -> list[int]:
        """What `run_many` does, but with one upload for all passes and no download."""
        console, number = self.extension._console, self.extension.id
        with batch.loaded(console, packets):
            return [
                sum(ns for _, ns, _ in batch.advance(console, number, len(packets)))
                for _ in range(passes)
            ]

    def dump(self, definition: MapDefinition) -> bytes:
        return bytes(self.extension.maps[definition.name].dump_bytes())

    def drain(self, definition: MapDefinition) -> bytes:
        return b"".join(each.data for each in self.extension.records())
