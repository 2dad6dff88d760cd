"""What a guest's objects share: the way to it, and the means to build programs for it."""

from __future__ import annotations

from functools import cached_property, lru_cache
from pathlib import Path

from unibpf import files
from unibpf.errors import Error
from unibpf.guests.console import Console, malformed, numbers, text_of
from unibpf.guests.targets import NEED_SYMBOLS, Targets
from unibpf.toolchain import build
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import Key, KeyLike, signing_key
from unibpf.toolchain.spec import Spec

ENGINES = ("native", "jit", "interp")


def check_engine(engine: str) -> None:
    if engine not in ENGINES:
        raise Error(f"there is no engine {engine}; there are: {', '.join(ENGINES)}")


@lru_cache(maxsize=8)
def _parse_spec(reply: bytes) -> Spec:
    return Spec(text_of(reply, lines=True))


class Connection:
    def __init__(self, console: Console, key: KeyLike | None, image: Path | None) -> None:
        self.console = console
        self.targets = Targets(console, image)
        self.replacing = False
        self._chosen_key = key
        self._last_signer: tuple[Spec, Key] | None = None

    @cached_property
    def key(self) -> Key:
        return signing_key(self._chosen_key)

    @property
    def spec(self) -> Spec:
        return _parse_spec(self.console.request("bpf-helper-info"))

    def loaded(self) -> dict[int, tuple[str, str, str]]:
        """By its id, each extension's engine, program type and name."""
        found = {}
        for row in text_of(self.console.request("ext-list"), lines=True).splitlines():
            if len(words := row.split(" ", 3)) != 4:
                raise malformed("ext-list")
            number, engine, kind, name = words
            found[numbers(number.encode(), 1, "ext-list")[0]] = engine, kind, name
        return found

    def _signer(self) -> tuple[Spec, Key]:
        self._last_signer = self.spec, self.key
        return self._last_signer

    def prepare(
        self,
        given: files.PathLike | Bundle,
        name: str | None,
        engine: str,
        verify: bool,
        keywords: build.Keywords,
    ) -> Bundle:
        """Makes a bundle for this guest, unless it is one, and gives the guest what it needs."""
        check_engine(engine)
        bundle = build.bundle_for(
            given,
            name,
            self._signer,
            build.Options.of(keywords),
            native=engine == "native",
            verify=verify,
            earlier=self._last_signer,
        )
        if NEED_SYMBOLS.intersection(bundle.helpers.values()):
            self.targets.send_symbols()
        return bundle
