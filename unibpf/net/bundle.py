"""A pipeline's bundle: its flat graph and the bundles of its programs, signed."""

from __future__ import annotations

import json
import os
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from unibpf import _native, files
from unibpf.errors import Denied, Error
from unibpf.net import syntax
from unibpf.net.graph import Configuration
from unibpf.net.node import Node, Program
from unibpf.progress import Progress
from unibpf.toolchain import build
from unibpf.toolchain.bundle import Claims, seal
from unibpf.toolchain.keys import Key
from unibpf.toolchain.spec import Spec

SETTING_NAME = 24


def read(
    given: Configuration | files.PathLike, parameters: Mapping[str, object]
) -> Configuration | bytes:
    """A configuration, or the bytes of a bundle."""
    if isinstance(given, Configuration):
        if not parameters:
            return given
        return Configuration(given.source, {**given.parameters, **parameters}, given.file)
    if isinstance(given, str) and "->" in given:
        raise Error("a pipeline is named by its file; for text, give unibpf.Configuration(text)")
    data = files.read(given, _native.MAX_BUNDLE)
    if not data.startswith(_native.MAGIC):
        return Configuration(syntax.decode(data, given), parameters, given)
    if parameters:
        raise Error(f"{given} is already signed: give parameters when signing it")
    return data


def sign(configuration: Configuration, spec: Spec, key: Key, claims: Claims | None = None) -> bytes:
    numbers = {node: number for number, node in enumerate(configuration.nodes)}
    programs = _programs(configuration.nodes, spec, key)
    sections = [_element(node, numbers, programs.get(node, b"")) for node in configuration.nodes]
    sections.append(
        _native.plain_section(_native.SECTION_NOTES, json.dumps(notes_of(configuration)))
    )
    if sum(map(len, sections)) > _native.MAX_BUNDLE - 1024:
        raise Error(f"the pipeline's bundle would pass the limit of {_native.MAX_BUNDLE >> 20} MiB")
    return seal(claims or Claims(spec.abi), sections, key)


def notes_of(configuration: Configuration | bytes) -> dict[str, Any]:
    """What a host needs to show it and to run its files."""
    if isinstance(configuration, bytes):
        try:
            notes: dict[str, Any] = json.loads(_native.pipeline_notes(configuration))
        except (ValueError, RecursionError) as error:
            raise Error(str(error)) from None
        return notes
    numbers = {node: number for number, node in enumerate(configuration.nodes)}
    elements = [
        {
            "name": node.name,
            "class": node.kind,
            "runs_as": node.runs_as,
            **node.notes,
            "outputs": [[numbers[port.node], port.number] for port in node.outputs],
        }
        for node in configuration.nodes
    ]
    facts = {
        "file": configuration.file,
        "script": configuration.script,
        "devices": configuration.devices,
    }
    return {**facts, "elements": elements}


def _programs(nodes: Sequence[Node], spec: Spec, key: Key) -> dict[Node, bytes]:
    wanted = {node: node.program for node in nodes if node.program}
    if len(wanted) < 2:
        return {node: _program(node, program, spec, key) for node, program in wanted.items()}
    from concurrent.futures import ThreadPoolExecutor

    pool = ThreadPoolExecutor(os.cpu_count())  # clang and the verifier need no lock
    try:
        with Progress("Building the pipeline", len(wanted), "programs") as progress:
            built = pool.map(lambda node: _program(node, wanted[node], spec, key), wanted)
            return dict(zip(wanted, progress.over(built), strict=True))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _program(node: Node, program: Program, spec: Spec, key: Key) -> bytes:
    options, native = build.Options.of(program.options or {}), program.engine == "native"
    wanted = "xdp" if node.runs_as == "XDP" else "bpffilter"
    try:
        bundle = build.bundle_for(
            program.path, program.name, lambda: (spec, key), options, native=native
        )
        if bundle.type != wanted:
            raise Error(f"{node.kind} takes a program of the type {wanted}, not {bundle.type}")
        return bytes(bundle)
    except Denied as denied:
        denied.reason = f"{node.name}, at {node.place!r}: {denied.reason}"
        raise
    except Error as error:
        raise node.place.error(f"{node.name}: {error}") from None


def _element(node: Node, numbers: Mapping[Node, int], program: bytes) -> bytes:
    settings: dict[str, int | bytes | Node] = {
        "class": (node.runs_as or "").encode(),
        "name": node.name.encode(),
        "inputs": node.input_count,
        "outputs": b"".join(struct.pack("<II", numbers[to], port) for to, port in node.outputs),
        "buffers": node.buffers,
        "large_buffers": node.large_buffers,
        **node.settings,
    }
    if node.program:
        settings["engine"] = node.program.engine.encode()
        settings["program"] = program
    body = []
    for name, value in settings.items():
        number = numbers[value] if isinstance(value, Node) else value
        data = number if isinstance(number, bytes) else struct.pack("<Q", number % 2**64)
        body.append(_native.plain_section(0, name.encode().ljust(SETTING_NAME, b"\0") + data))
    return _native.plain_section(_native.SECTION_ELEMENT, b"".join(body))
