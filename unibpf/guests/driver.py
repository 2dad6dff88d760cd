"""Runs a pipeline as `click` would: reads and writes its files, and follows its DriverManager."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unibpf import _native
from unibpf.errors import Error
from unibpf.keywords import nearest
from unibpf.net import pcap
from unibpf.plain import plain
from unibpf.progress import Progress

if TYPE_CHECKING:
    from unibpf.guests.pipeline import Pipeline

LONGEST_FED = _native.MAX_DATA + 1
"""The guest counts a packet that is too long, and needs no more of it for that."""
_WRITES_AHEAD = 4
_IDLE_SECONDS = 0.02


class Driver:
    """`plan` is the notes of the host's own bundle, so no guest chooses which files are touched."""

    def __init__(
        self, pipeline: Pipeline, plan: Mapping[str, Any], say: Callable[[str], object]
    ) -> None:
        self._pipeline, self._plan, self._tell = pipeline, plan, say
        self._progress = Progress("Reading packets", unit="bytes")
        self._writers: dict[str, pcap.Writer] = {}
        self._chunks: Iterator[bytes] = iter(())
        self._file_stops = 0
        self._writes: list[Future[None]] = []

    def run(self, seconds: float | None) -> None:
        self._end = time.monotonic() + (math.inf if seconds is None else seconds)
        with ExitStack() as held:
            self._open(held)
            # Files are written while the next packets run.
            self._scribe = held.enter_context(ThreadPoolExecutor(1))
            try:
                self._follow(self._plan["script"] or [["pause", 1]])
            except (KeyboardInterrupt, Error):
                self._deliver()
                raise
            finally:
                self._await_writes(0)

    def _say(self, line: str) -> None:
        with self._progress.aside():
            self._tell(line)

    def _open(self, held: ExitStack) -> None:
        sources = [each for each in self._plan["elements"] if "reads" in each]
        sinks = [each for each in self._plan["elements"] if "writes" in each]
        readers = [held.enter_context(closing(pcap.Reader(each["reads"]))) for each in sources]
        for source, reader in zip(sources, readers, strict=True):
            if reader.link != "EN10MB":
                self._say(
                    plain(
                        f"{source['reads']} holds packets of the type {reader.link}, not Ethernet"
                    )
                )
        used = [Path(each["reads"]) for each in sources if each["reads"] != "-"]
        if used and len(used) == len(sources) and all(each.is_file() for each in used):
            self._progress.total = sum(each.stat().st_size for each in used)
            held.enter_context(self._progress)
        for sink in sinks:
            path = Path(sink["writes"])
            # Path's own tests would raise for a name that is too long.
            known = list(filter(os.path.isfile, [path, *used]))
            if path in known[:1] and any(map(path.samefile, known[1:])):
                raise Error(f"{sink['name']} would overwrite {path}, which the pipeline also uses")
            used.append(path)
            writer = pcap.Writer(sink["writes"], sink["link"], sink["snaplen"], nano=sink["nano"])
            self._writers[sink["name"]] = held.enter_context(closing(writer))
            writer.write(())  # so that a reader finds a whole file from the start
        self._chunks = self._read(sources, readers)

    def _read(self, sources: list[Any], readers: list[pcap.Reader]) -> Iterator[bytes]:
        """Several files are merged by their times. None stops the run before all have ended."""
        named = [
            (reader, self._pipeline.source_index(source["name"]), source["timing"])
            for source, reader in zip(sources, readers, strict=True)
        ]
        for chunk in pcap.merge(named, LONGEST_FED) if named else ():
            self._progress.done = sum(reader.position for reader in readers)
            yield chunk
        self._file_stops = sum(each["stop"] for each in sources)

    def _follow(self, script: list[list[Any]]) -> None:
        awaited = 0
        for verb, *words in script:
            if verb == "stop":
                break
            if verb == "wait":
                self._run_until(time.monotonic() + words[0], math.inf)
            elif verb == "pause":
                awaited += words[0]
                self._run_until(math.inf, awaited)
            elif verb == "say":
                self._say(plain(words[0]))
            else:
                self._say(
                    plain(f"{'.'.join(words)}:\n" * (verb == "read"), lines=True)
                    + self._counter(*words)
                )
        self._deliver()

    def _counter(self, name: str, counter: str) -> str:
        packets, _, drops, own = self._pipeline[name].counters
        known = {"count": packets, "drops": sum(drops.values()), **own}
        if counter not in known:
            raise Error(f"{name} has no counter {counter}{nearest(counter, known)}")
        return str(known[counter])

    def _run_until(self, moment: float, stops: float) -> None:
        """Or until nothing more can happen."""
        while (left := min(moment, self._end) - time.monotonic()) > 0:
            chunk = next(self._chunks, None)
            self._pipeline.feed_records(chunk or b"")
            busy = self._deliver()
            if chunk is None and self._pipeline.stops + self._file_stops >= stops:
                return
            if chunk is None and not busy:
                if not self._plan["devices"]:
                    return
                time.sleep(min(left, _IDLE_SECONDS))

    def _deliver(self) -> bool:
        busy = self._pipeline.poll()
        for line in self._pipeline.printed(poll=False):
            self._say(line)
        for name, writer in self._writers.items():
            if chunks := self._pipeline.take_records(name):
                self._writes.append(self._scribe.submit(writer.write_records, chunks))
        self._await_writes(sum(not each.done() for each in self._writes[-_WRITES_AHEAD:]))
        return busy

    def _await_writes(self, spared: int) -> None:
        while len(self._writes) > spared:
            self._writes.pop(0).result()
