"""Whatever can run a workload's program over a list of packets: our engines, and their peers."""

from collections.abc import Sequence
from typing import Protocol

from unibpf.toolchain.program import MapDefinition


class Contender(Protocol):
    """It is made from a workload, with empty maps, and puts its own release on an `ExitStack`."""

    def fill(self, definition: MapDefinition, entries: bytes) -> None:
        """Each entry is a key and then its value."""

    def run(self, packets: Sequence[bytes]) -> tuple[list[int], list[bytes]]:
        """The values, and the packets afterwards."""

    def time(self, packets: Sequence[bytes], passes: int) -> list[int]:
        """The nanoseconds of each pass over the packets."""

    def dump(self, definition: MapDefinition) -> bytes:
        """The entries of a hash map or an array, in any order."""

    def drain(self, definition: MapDefinition) -> bytes:
        """Takes a ring buffer's records, end to end."""
