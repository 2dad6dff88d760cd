"""What an extension can be attached to: the functions of the image, and the application's hooks."""

from __future__ import annotations

import contextlib
import hashlib
import struct
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from unibpf import _native, files
from unibpf.errors import Error, MissingFunction
from unibpf.guests.console import Console, malformed, numbers, text_of, unhex

if TYPE_CHECKING:
    from unibpf.guests.image import Image

MOMENTS = ("entry", "return", "both")
NEED_SYMBOLS = {"bpf_get_addr", "bpf_get_ret_addr"}
_SYMBOL = struct.Struct("<16sQ")


class Hook(NamedTuple):
    name: str
    type: str
    """The program type that it takes."""
    extension: int | None
    """The `id` of the extension that is attached."""


class Targets:
    def __init__(self, console: Console, image_path: Path | None) -> None:
        self._console = console
        self._image_path = image_path
        self._image: Image | None = None

    def _image_info(self) -> tuple[str, int]:
        build_id, _, count = self._console.request("image-info").partition(b" ")
        return unhex(build_id, "image-info").hex(), numbers(count, 1, "image-info")[0]

    def use_image(self, path: files.PathLike | None) -> Image:
        from unibpf.guests.image import Image  # a guest that traces nothing does without ELF

        running, _ = self._image_info()
        if not running:
            raise Error("this guest has no image to trace; boot a VM")
        if not path:
            raise Error("the guest's image is not known; name it with image= or --image")
        # Unikraft leaves the symbols in a second file.
        image = Image(f"{path}.dbg" if Path(f"{path}.dbg").exists() else path)
        if image.build_id != running:
            ids = f"its build id is {image.build_id or 'missing'}, and the guest's is {running}"
            raise Error(f"{image.path} is not the image that is running: {ids}")
        self._image = image
        return image

    @property
    def image(self) -> Image:
        return self._image or self.use_image(self._image_path)

    def name_at(self, address: int) -> str:
        with contextlib.suppress(Error):
            return self.image.name_at(address)
        return hex(address)

    def send_symbols(self) -> int:
        """The guest knows a name only by its hash. Returns how many there are."""
        with self._console.lock:
            symbols = self.image.symbols
            if self._image_info()[1] != len(symbols):
                records = [
                    _SYMBOL.pack(hashlib.blake2b(name.encode(), digest_size=16).digest(), address)
                    for name, address in symbols.items()
                ]
                step = _native.PIECE // _SYMBOL.size
                for first in range(0, len(records), step):
                    piece = b"".join(records[first : first + step])
                    self._console.request(f"symbols-load {len(records)} {first}", piece)
            return len(symbols)

    def _sites(self, functions: Sequence[str]) -> bytes:
        sites = self.image.positions(self.image.find(functions))
        if len(sites) > 4 * _native.MAX_PROBES:
            raise Error(f"a guest has at most {_native.MAX_PROBES} probes")
        return sites

    def probe(self, extension: int, functions: Sequence[str], moment: str) -> None:
        if moment not in MOMENTS:
            raise Error(f"a probe runs at one of: {', '.join(MOMENTS)}; not at {moment}")
        self._console.request(f"ext-probe {extension} {moment}", self._sites(functions))

    def unprobe(self, extension: int, functions: Sequence[str]) -> None:
        self._console.request(f"ext-detach {extension}", self._sites(functions))

    def probed(self, extension: int) -> list[str]:
        positions = unhex(self._console.request(f"ext-probes {extension}"), "ext-probes")
        if len(positions) % 4:
            raise malformed("ext-probes")
        return self.image.names(positions) if positions else []

    @property
    def hooks(self) -> dict[str, Hook]:
        hooks = {}
        for row in self._console.request("hook-list").splitlines():
            words = row.split()
            if len(words) != 3:
                raise malformed("hook-list")
            name, kind = map(text_of, words[:2])
            hooks[name] = Hook(name, kind, numbers(words[2], 1, "hook-list")[0] or None)
        return hooks

    def set_hooks(self, names: Sequence[str], extension: int, kind: str, *, on: bool) -> None:
        """Checks them all first, so that none changes if one cannot."""
        with self._console.lock:
            hooks = self.hooks
            for name in names:
                if name not in hooks:
                    raise MissingFunction(
                        f"there is no hook {name}; there are: {', '.join(hooks) or 'none'}. "
                        "To probe a function, a program needs the type tracer"
                    )
                if hooks[name].type != kind:
                    raise Error(
                        f"hook {name} takes the program type {hooks[name].type}, not {kind}"
                    )
                if on and (holder := hooks[name].extension) not in (None, extension):
                    raise Error(f"hook {name} already has extension {holder}; detach that first")
            for name in names:
                if on or hooks[name].extension == extension:
                    self._console.request(f"hook-set {name} {extension if on else ''}".rstrip())
