"""From programs and a pipeline to what they need, and to an image with just that."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict, Unpack

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from unibpf import files
from unibpf.errors import Error
from unibpf.guests import machine, settings
from unibpf.guests.connection import check_engine
from unibpf.images import admission, bundles, linking
from unibpf.images.needs import Needs
from unibpf.keywords import known_keywords
from unibpf.net import bundle as pipelines
from unibpf.net.graph import Configuration
from unibpf.offline import own_spec
from unibpf.progress import Progress
from unibpf.toolchain import build as toolchain
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import Key, KeyLike, signing_key
from unibpf.toolchain.spec import Spec

Program = files.PathLike | tuple[files.PathLike, str] | Bundle
"""Source, an object or a bundle; with the program's name, if the file has several."""

# `analyze` keeps no bundle. With the same key each time, it finds them in the cache.
_NOBODY = Key(Ed25519PrivateKey.from_private_bytes(bytes(32)))


@dataclass(frozen=True)
class Contents:
    programs: Sequence[Program] = ()
    """They are loaded at boot, in this order."""
    pipeline: Configuration | files.PathLike | None = None
    """It starts at boot."""
    parameters: Mapping[str, object] | None = None
    app: str | None = None
    """It starts at boot."""
    hooks: Mapping[str, Program] | None = None
    """Programs that are attached to the application's hooks before it serves."""
    later: Sequence[Program] = ()
    """The image gets what they need, and not the programs themselves."""
    engine: str = "native"
    arch: str | None = None
    keep: Sequence[str] = ()
    """More parts, by name or by a pattern such as `bpf_map_*`."""
    without: Sequence[str] = ()
    """Ways to the console and to devices that the image will not be run with."""

    def __post_init__(self) -> None:
        for name in ("programs", "later", "keep", "without"):
            if not isinstance(getattr(self, name), list | tuple):
                raise Error(f"{name} is a list, not {getattr(self, name)!r:.60}")
        check_engine(self.engine)
        if self.parameters and self.pipeline is None:
            raise Error("parameters are for a pipeline, and there is none")


class _Keywords(TypedDict, total=False):
    pipeline: Configuration | files.PathLike | None
    parameters: Mapping[str, object] | None
    app: str | None
    hooks: Mapping[str, Program] | None
    later: Sequence[Program]
    engine: str
    arch: str | None
    keep: Sequence[str]
    without: Sequence[str]


class _BuildKeywords(_Keywords, settings.Keywords, total=False):
    pass


class _Plan:
    """The contents, verified and signed."""

    def __init__(self, contents: Contents, key: KeyLike | None) -> None:
        self._engine, self._key = contents.engine, key
        arch = machine.Machine(arch=contents.arch, app=contents.app).architecture
        self._spec = own_spec(arch)
        self.needs = Needs(arch)
        self.inside: list[admission.Inside] = []

        if contents.app:
            self.needs.add("--app", contents.app)
        self.programs = [self._preload(each) for each in contents.programs]
        for hook, program in (contents.hooks or {}).items():
            self.programs.append(self._preload(program, hook))
            admission.check_hook(arch, contents.app, hook, self.programs[-1].bundle)
        self.pipeline = b"" if contents.pipeline is None else self._add_pipeline(contents)
        for each in contents.later:
            self._add_program(each)
        self.needs.expires = bundles.expiry([each.bundle for each in self.programs], self.pipeline)
        self.needs.keep(contents.keep)
        self.needs.leave_out(contents.without)

    def _signer(self) -> tuple[Spec, Key]:
        """Only source needs the private key."""
        self._key = signing_key(self._key)
        return self._spec, self._key

    def _add_program(self, program: Program) -> Bundle:
        given, name = program if isinstance(program, tuple) else (program, None)
        native = self._engine == "native"
        bundle = toolchain.bundle_for(given, name, self._signer, toolchain.Options(), native=native)
        if not (isinstance(given, Bundle) or toolchain.Input.read(given).is_bundle):
            bundle = Bundle(bundles.without_folders(bytes(bundle), self._signer()[1]))
        self.needs.add_program(bundle.name, bundle, self._engine, self._spec.map_types)
        return bundle

    def _preload(self, program: Program, hook: str = "") -> linking.Preloaded:
        bundle = self._add_program(program)
        self.inside.append(admission.Inside(bundle.name, bundle, self._engine))
        return linking.Preloaded(bundle, self._engine, hook)

    def _add_pipeline(self, contents: Contents) -> bytes:
        assert contents.pipeline is not None
        data = pipelines.read(contents.pipeline, contents.parameters or {})
        if isinstance(data, Configuration):
            spec, key = self._signer()
            data = bundles.without_folders(pipelines.sign(data, spec, key), key)
        pipelines.notes_of(data)  # which checks the signature
        self.needs.add("--pipeline", "pipeline")
        for element in bundles.elements(data):
            self.needs.add_element(element, self._spec.map_types)
            if element.program:
                self.inside.append(admission.Inside(element.name, element.program, element.engine))
        return data


def analyze(*programs: Program, **contents: Unpack[_Keywords]) -> Needs:
    """What these programs need of the built-in guest. The keywords are the fields of `Contents`."""
    with Progress("Building the programs"):
        return _Plan(Contents(programs, **known_keywords(contents, Contents)), _NOBODY).needs


def build(output: files.PathLike, *programs: Program, **options: Unpack[_BuildKeywords]) -> Needs:
    """Links a built-in guest with only what `analyze` reports, and with its keys and bundles.

    `options` are the fields of `Contents` and of `Settings`.
    """
    given: dict[str, Any] = dict(known_keywords(options, Contents, settings.Settings))
    names = settings.Keywords.__optional_keys__ & set(given)
    policy = settings.Settings(**{name: given.pop(name) for name in names})
    contents, path = Contents(programs, **given), Path(output)
    is_file = os.path.isfile(path)  # noqa: PTH113 - never raises
    if is_file and path.stat().st_size and machine.MARK not in files.read(path, 1 << 30):
        raise Error(f"{path} exists and is not an image, so it is not overwritten")

    line = policy.command_line() + (f" app={contents.app}" if contents.app else "")
    with Progress("Building the programs") as progress:
        plan = _Plan(contents, policy.key)
        progress.what = "Linking the image"
        admission.check_bundles(plan.needs.arch, policy, plan.inside, plan.pipeline)
        files.write(path, linking.link(plan.needs, line, plan.programs, plan.pipeline))
    return plan.needs
