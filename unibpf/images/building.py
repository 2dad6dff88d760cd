"""From programs and a pipeline to what they need, and to an image with just that."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypedDict, Unpack

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.guests import machine, settings
from unibpf.guests.connection import ENGINES
from unibpf.guests.local import local
from unibpf.images import bundles, linking
from unibpf.images.needs import Needs
from unibpf.keywords import known_keywords
from unibpf.net import bundle as pipelines
from unibpf.net.graph import Configuration
from unibpf.offline import resolve_spec
from unibpf.toolchain import build as toolchain
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import Key, KeyLike, fingerprint, public_key, signing_key
from unibpf.toolchain.spec import Spec

Program = files.PathLike | tuple[files.PathLike, str] | Bundle
"""Source, an object or a bundle; with the program's name, if the file has several."""

_HOOKS = {"httpd": {"allow_file": "executable"}}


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
        if self.engine not in ENGINES:
            raise Error(f"there is no engine {self.engine}; there are: {', '.join(ENGINES)}")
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
        own = resolve_spec(None)
        self._spec = Spec(str(own).replace(own.architecture, arch))
        self.needs = Needs(arch)
        self.inside: list[tuple[str, Bundle, str]] = []
        """Each program's user, bundle and engine."""

        if contents.app:
            self.needs.add("--app", contents.app)
        self.programs = [self._preload(each) for each in contents.programs]
        for hook, program in (contents.hooks or {}).items():
            self.programs.append(self._preload(program, hook))
            _check_hook(contents.app, hook, self.programs[-1].bundle)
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
        self.inside.append((bundle.name, bundle, self._engine))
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
                self.inside.append((element.name, element.program, element.engine))
        return data


def _check_hook(app: str | None, hook: str, bundle: Bundle) -> None:
    known = _HOOKS.get(app or "", {})
    if hook not in known:
        raise Error(
            f"there is no hook {hook}; there are: {', '.join(known) or 'none without an app'}"
        )
    if bundle.type != known[hook]:
        raise Error(f"hook {hook} takes the program type {known[hook]}, not {bundle.type}")


def _check_admission(plan: _Plan, policy: settings.Settings) -> None:
    """The guest decides at boot. This says now what would stop it then."""
    trusted = [public_key(each) for each in ([policy.key] if policy.keys is None else policy.keys)]
    local(**vars(policy)).close()  # the same runtime, which refuses a bad setting
    if len(plan.inside) > _native.MAX_EXTENSIONS:
        raise Error(f"a guest has at most {_native.MAX_EXTENSIONS} extensions")
    signers = [(name, bundle.key) for name, bundle, _ in plan.inside]
    signers += [("the pipeline", bundles.signer(plan.pipeline))] * bool(plan.pipeline)
    for name, key in signers:
        if key not in trusted:
            raise Error(
                f"{name} is signed with key {fingerprint(key)}, which the image would not trust"
            )
    for name, bundle, engine in plan.inside:
        claims = bundle.claims
        if claims.abi != _native.ABI:
            raise Error(f"{name} was made for ABI {claims.abi}, and the guest has {_native.ABI}")
        if engine == "native" and plan.needs.arch not in bundle.architectures:
            raise Error(f"{name} has no native code for {plan.needs.arch}")
        if claims.not_after and claims.not_after < datetime.now(UTC):
            raise Error(f"{name} has expired")
        if (claims.without_box or claims.without_budget) and not policy.lab:
            raise Error(f"{name} omits its box or its budget, which needs lab")
        if not (claims.verified or policy.allow_unverified or policy.lab):
            raise Error(f"{name} is unverified, which needs allow_unverified")
    if plan.needs.expires and plan.needs.expires < datetime.now(UTC):
        raise Error("the pipeline has expired")  # its programs have not


def analyze(*programs: Program, **contents: Unpack[_Keywords]) -> Needs:
    """What these programs need of the built-in guest. The keywords are the fields of `Contents`."""
    return _Plan(Contents(programs, **known_keywords(contents, Contents)), Key()).needs


def build(output: files.PathLike, *programs: Program, **options: Unpack[_BuildKeywords]) -> Needs:
    """Links a built-in guest with only what `analyze` reports, and with its keys and bundles.

    `options` are the fields of `Contents` and of `Settings`.
    """
    given: dict[str, Any] = dict(known_keywords(options, Contents, settings.Settings))
    names = settings.Keywords.__optional_keys__ & set(given)
    policy = settings.Settings(**{name: given.pop(name) for name in names})
    contents, path = Contents(programs, **given), Path(output)
    if path.is_file() and path.stat().st_size and machine.MARK not in files.read(path, 1 << 30):
        raise Error(f"{path} exists and is not an image, so it is not overwritten")

    line = policy.command_line() + (f" app={contents.app}" if contents.app else "")
    plan = _Plan(contents, policy.key)
    _check_admission(plan, policy)
    files.write(path, linking.link(plan.needs, line, plan.programs, plan.pipeline))
    return plan.needs
