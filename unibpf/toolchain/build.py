"""The path of a program: link, verify, compile, sign."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, TypedDict

from unibpf import _native, files
from unibpf.errors import Error
from unibpf.keywords import known_keywords
from unibpf.progress import Progress
from unibpf.toolchain import architectures, cache, source
from unibpf.toolchain.bundle import Bundle, Claims, assemble, helper_order
from unibpf.toolchain.keys import Key
from unibpf.toolchain.prevail import Prevail
from unibpf.toolchain.program import Program
from unibpf.toolchain.spec import Spec
from unibpf.toolchain.verifier import Checks, Verdict, Verifier

_ELF_MAGIC = b"\x7fELF"
_as_path = lru_cache(Path)  # making one takes as long as reading the file
_recent: cache.Recent[Bundle] = cache.Recent()


@dataclass(frozen=True)
class Options(Checks):
    settings: Mapping[str, Any] = field(default_factory=dict)
    """Values for globals, `const volatile` ones above all. They are set before verifying."""
    cflags: Sequence[str] = ()
    """More flags for clang, such as -I and -D."""
    verifier: Verifier = field(default_factory=Prevail)
    architectures: Sequence[str] = ()
    """Those that the bundle gets native code for. By default, the spec's."""
    isolation: str = "box"
    """With "hardware", the CPU too keeps the program in its box."""
    omit: Sequence[str] = ()
    """"box", "budget" or both: defences to leave out, which only a `lab` guest admits."""

    @classmethod
    def of(cls, keywords: Mapping[str, Any]) -> Options:
        return cls(**known_keywords(keywords, cls)) if keywords else _DEFAULTS

    def __post_init__(self) -> None:
        if not (0 < self.time_limit < 2**32 and 0 < self.memory_limit < 2**63):
            raise Error("the verifier's time limit and memory limit must be positive")
        for name in ("cflags", "architectures", "omit"):
            words = getattr(self, name)
            if not isinstance(words, list | tuple) or not all(isinstance(w, str) for w in words):
                raise Error(f"{name} is a list of strings, not {words!r:.60}")
        if not isinstance(self.settings, Mapping):
            raise Error(f"settings is a mapping from names to values, not {self.settings!r:.60}")
        if self.isolation not in ("box", "hardware"):
            raise Error(f"there is no isolation {self.isolation}; there are: box, hardware")
        for defence in set(self.omit) - {"box", "budget"}:
            raise Error(f"only the box and the budget can be omitted, not {defence}")

    @cached_property
    def text(self) -> str:
        """All that decides a bundle, but for the verifier. Flags count through the object."""
        chosen = {each.name: getattr(self, each.name) for each in fields(self)}
        return repr(chosen | {"settings": _frozen(self.settings), "verifier": None, "cflags": None})

    @property
    def defences(self) -> dict[str, bool]:
        """As the claims name them."""
        omitted = {f"without_{name}": name in self.omit for name in ("box", "budget")}
        return {"hardware_isolation": self.isolation == "hardware", **omitted}


_DEFAULTS = Options()


class Keywords(TypedDict, total=False):
    """The fields of `Options`, as the public functions take them."""

    strict_division: bool
    require_termination: bool
    time_limit: float
    memory_limit: int
    settings: Mapping[str, Any]
    cflags: Sequence[str]
    verifier: Verifier
    architectures: Sequence[str]
    isolation: str
    omit: Sequence[str]


class Input(NamedTuple):
    """A file, read once, so that a later change to it cannot change what runs."""

    path: Path
    data: bytes

    @classmethod
    def read(cls, path: files.PathLike) -> Input:
        data = files.read(path, _native.MAX_BUNDLE)
        return cls(_as_path(os.fspath(path)), data)

    @property
    def is_bundle(self) -> bool:
        return _native.MAGIC.startswith(self.data[: len(_native.MAGIC)])

    def compile(self, options: Options) -> bytes:
        if self.data.startswith(_ELF_MAGIC):
            return self.data
        if self.is_bundle:
            raise Error(f"{self.path} is already a bundle; give its source or its object")
        if self.path.suffix not in source.SUFFIXES:
            raise Error(f"{self.path} is not C (.c), assembly (.s), a BPF object or a bundle")
        return source.compile_source(self.path, options.cflags)

    def link(self, obj: bytes, name: str | None, spec: Spec, options: Options) -> Sequence[Program]:
        # Imported here because a load from the cache does without them, and without LLVM.
        from unibpf.toolchain import elf, link

        assembly = self.data if self.path.suffix in source.ASSEMBLY else None
        return link.link(elf.read(obj, str(self.path), assembly), name, spec, options.settings)


def _verify(programs: Sequence[Program], options: Options) -> Verdict:
    """One verdict for all the programs, or the first denial."""
    verdicts = []
    for program in programs:
        verdict = options.verifier.verify(program, options)
        if verdict.denial:
            verdict.denial.verdict = verdict
            raise verdict.denial
        verdicts.append(verdict)
    return replace(
        verdicts[0],
        instructions=sum(verdict.instructions for verdict in verdicts),
        seconds=sum(verdict.seconds for verdict in verdicts),
        memory=max(verdict.memory for verdict in verdicts),
        log=lambda: "\n".join(verdict.log() for verdict in verdicts),
    )


def verify(file: Input, name: str | None, spec: Spec, options: Options) -> Verdict:
    obj = file.compile(options)
    with Progress(f"Verifying {file.path.name}"):
        return _verify(file.link(obj, name, spec, options), options)


def build(
    file: Input,
    name: str | None,
    spec: Spec,
    options: Options,
    key: Key,
    *,
    native: bool = True,
    verify: bool = True,
    not_before: datetime | None = None,
    not_after: datetime | None = None,
    obj: bytes | None = None,
) -> Bundle:
    """`obj` is the file's object, if the caller has compiled it."""
    if spec.abi != _native.ABI:
        raise Error(f"the guest has ABI {spec.abi}, and this UniBPF builds for ABI {_native.ABI}")
    obj = obj or file.compile(options)
    period = tuple(each.timestamp() if each else None for each in (not_before, not_after))
    inputs = _inputs(obj, str(file.path), name, spec, key, options, native, verify, period)
    if inputs and (bundle := _recent.get(inputs)):
        return bundle

    entry = inputs and cache.name_for(*inputs)
    if entry and (cached := cache.get(entry)):
        bundle = Bundle(cached)
    else:
        with Progress(f"Verifying {file.path.name}") as progress:
            programs = file.link(obj, name, spec, options)
            if verify:
                _verify(programs, options)
            progress.what = f"Making machine code of {file.path.name}"
            wanted = (options.architectures or [spec.architecture]) if native else []
            targets = sorted({architectures.named(each).name for each in wanted})
            machine_code = {each: compile_checked(programs, each, options) for each in targets}
        claims = replace(_claims(spec, options, verify), not_before=not_before, not_after=not_after)
        bundle = assemble(programs, machine_code, claims, str(file.path), key)
        if entry:
            cache.put(entry, bytes(bundle))
    if inputs:
        _recent.put(inputs, bundle, len(obj) + len(bytes(bundle)))
    return bundle


def _inputs(
    obj: bytes,
    path: str,
    name: str | None,
    spec: Spec,
    key: Key,
    options: Options,
    native: bool,
    verify: bool,
    period: tuple[float | None, ...] = (None, None),
) -> tuple[object, ...] | None:
    """All that decides a bundle. Nothing says when another verifier's verdicts change."""
    if type(options.verifier) is not Prevail:
        return None
    choices = repr((name, native, verify, period))
    return obj, path, str(spec), key.public, options.text, choices


def _claims(spec: Spec, options: Options, verified: bool) -> Claims:
    claims = Claims(spec.abi, **options.defences)  # type: ignore[arg-type]
    if not verified:
        return claims
    return replace(
        claims,
        verified=True,
        verifier=options.verifier.name,
        strict_division=options.strict_division,
        require_termination=options.require_termination,
    )


def compile_checked(
    programs: Sequence[Program], target: str, options: Options
) -> architectures.MachineCode:
    from unibpf.toolchain import checker, native

    architecture, helpers = architectures.named(target), len(helper_order(programs))
    code = native.compile_programs(programs, architecture, options.omit)
    if "box" not in options.omit:
        try:
            checker.check(code, architecture, helpers)
        except Error:
            code = native.compile_programs(programs, architecture, options.omit, cautious=True)
            checker.check(code, architecture, helpers)
    return code


def _frozen(value: Any) -> Any:
    """A setting in a form whose repr tells it from any other."""
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping):
        return {name: _frozen(item) for name, item in value.items()}
    if isinstance(value, (bytes, bytearray, memoryview)) or hasattr(value, "__bytes__"):
        return hashlib.sha256(bytes(value)).digest()  # it may be megabytes of tables
    if isinstance(value, Sequence):
        return [_frozen(item) for item in value]
    return int(value) if hasattr(value, "__index__") else value


def bundle_for(
    given: files.PathLike | Bundle,
    name: str | None,
    signer: Callable[[], tuple[Spec, Key]],
    options: Options,
    *,
    native: bool = True,
    verify: bool = True,
    earlier: tuple[Spec, Key] | None = None,
) -> Bundle:
    """Takes a bundle as it is, and builds anything else. Only then is a key needed.

    What has just been built for an `earlier` answer of `signer` still holds, as a spec only grows.
    """

    def just_built(obj: bytes | None, path: str) -> Bundle | None:
        inputs = obj and earlier and _inputs(obj, path, name, *earlier, options, native, verify)
        return _recent.get(inputs) if inputs else None

    if isinstance(given, str | os.PathLike):  # an unchanged source need not even be read
        path = str(_as_path(os.fspath(given)))
        if bundle := just_built(source.recent_object(path, options.cflags), path):
            return bundle
    if not isinstance(given, Bundle):
        file = Input.read(given)
        if not file.is_bundle:
            obj = file.compile(options)
            if bundle := just_built(obj, str(file.path)):
                return bundle
            spec, key = signer()
            return build(file, name, spec, options, key, native=native, verify=verify, obj=obj)
        given = Bundle(file.data, str(given))
    _check_signed(given, name, options)
    return given


def _check_signed(bundle: Bundle, name: str | None, options: Options) -> None:
    """A bundle cannot be changed, so whatever else was asked for must already be true of it."""
    if name not in (None, bundle.name):
        raise Error(f"the bundle has no program {name}; it has: {bundle.name}")
    if options.settings or options.cflags:
        raise Error("a bundle is already signed: give settings and cflags when signing it")
    for defence, asked in options.defences.items():
        if asked and not getattr(bundle.claims, defence):
            option = "isolation=hardware" if defence == "hardware_isolation" else "that omit"
            raise Error(f"the bundle was not signed with {option}, and cannot be changed")
    for check in ("strict_division", "require_termination"):
        if getattr(options, check) and not getattr(bundle.claims, check):
            raise Error(f"the bundle was not verified with {check}")
