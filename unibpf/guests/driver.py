"""Runs a pipeline as `click` would: reads and writes its files, and follows its DriverManager."""

from __future__ import annotations

import heapq
import itertools
import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any

from unibpf.errors import Error
from unibpf.keywords import nearest
from unibpf.net import pcap
from unibpf.plain import plain

if TYPE_CHECKING:
    from unibpf.guests.pipeline import Pipeline

_CHUNK = 2048
_IDLE_SECONDS = 0.02


class Driver:
    """`plan` is the notes of the host's own bundle, so no guest chooses which files are touched."""

    def __init__(
        self, pipeline: Pipeline, plan: Mapping[str, Any], say: Callable[[str], object]
    ) -> None:
        self._pipeline, self._plan, self._say = pipeline, plan, say
        self._writers: dict[str, pcap.Writer] = {}
        self._chunks: Iterator[list[tuple[str, pcap.Packet]]] = iter(())
        self._file_stops = 0

    def run(self, seconds: float | None) -> None:
        self._end = time.monotonic() + (math.inf if seconds is None else seconds)
        with ExitStack() as held:
            self._open(held)
            try:
                self._follow(self._plan["script"] or [["pause", 1]])
            except (KeyboardInterrupt, Error):
                self._deliver()
                raise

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
        for sink in sinks:
            path = Path(sink["writes"])
            if path.is_file() and any(path.samefile(other) for other in used if other.exists()):
                raise Error(f"{sink['name']} would overwrite {path}, which the pipeline also uses")
            used.append(path)
            writer = pcap.Writer(sink["writes"], sink["link"], sink["snaplen"], nano=sink["nano"])
            self._writers[sink["name"]] = held.enter_context(closing(writer))
        self._chunks = self._read(sources, readers)

    def _read(
        self, sources: list[Any], readers: list[pcap.Reader]
    ) -> Iterator[list[tuple[str, pcap.Packet]]]:
        """Several files are merged by their times. None stops the run before all have ended."""
        named = (zip(itertools.repeat(s["name"]), r) for s, r in zip(sources, readers, strict=True))
        paced = {each["name"] for each in sources if each["timing"]}
        chunk: list[tuple[str, pcap.Packet]] = []
        lag = None
        try:
            for name, packet in heapq.merge(*named, key=lambda each: each[1].ns):
                if name in paced:
                    lag = lag or time.monotonic() - packet.ns / 1e9
                    while (early := packet.ns / 1e9 + lag - time.monotonic()) > 0:
                        yield chunk
                        chunk = []
                        time.sleep(min(early, _IDLE_SECONDS))
                chunk.append((name, packet))
                if len(chunk) == _CHUNK:
                    yield chunk
                    chunk = []
        except Error:
            yield chunk  # a file that is cut off still gives the packets before the cut
            raise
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
            self._pipeline.feed_mixed(chunk or ())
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
            writer.write(self._pipeline.collect(name, poll=False))
        return busy
