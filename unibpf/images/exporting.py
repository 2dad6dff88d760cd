"""Writes what an orchestrator needs to run an image."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Unpack

from unibpf import files
from unibpf.errors import Error
from unibpf.guests.devices import Device
from unibpf.guests.machine import Machine
from unibpf.guests.settings import Keywords, Settings
from unibpf.images import kubevirt, libvirt, urunc
from unibpf.images.deployment import Deployment, check_memory
from unibpf.keywords import known_keywords
from unibpf.progress import Progress

FORMATS = {"libvirt": libvirt.files, "kubevirt": kubevirt.files, "urunc": urunc.files}


def export(
    format: str,
    out: files.PathLike,
    image: files.PathLike | None = None,
    *,
    name: str = "unibpf",
    networks: Sequence[str | Device] = (),
    repository: str | None = None,
    arch: str | None = None,
    app: str | None = None,
    memory: int = Machine.memory,
    command_line: str = "",
    initrd: files.PathLike | None = None,
    **settings: Unpack[Keywords],
) -> Path:
    """Fills a new or empty folder, and returns the path of the domain or manifest in it.

    `networks` are for the application's card, and then for each of the pipeline's devices.
    `repository` is where the container image will be pushed. The rest is as for `boot`.
    """
    if format not in FORMATS:
        raise Error(f"there is no format {format}; there are: {', '.join(FORMATS)}")
    if repository and format == "libvirt":
        raise Error("libvirt takes no container image, and so no repository")
    check_memory(memory)
    machine = Machine(image, arch, app, memory, command_line, initrd)
    policy = Settings(**known_keywords(settings, Settings))
    folder = Path(out).resolve()
    with Progress(f"Exporting for {format}"):
        contents = FORMATS[format](Deployment(machine, policy, name, networks, repository), folder)
        _fill(Path(out), contents)
    return Path(out, next(iter(contents)))


def _fill(folder: Path, contents: Mapping[str, bytes]) -> None:
    try:
        if folder.exists() and any(folder.iterdir()):
            raise Error(f"{folder} is not empty, so nothing is written there")
        folder.resolve().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder, prefix=".unibpf-") as draft:
            for relative, data in contents.items():
                Path(draft, relative).parent.mkdir(parents=True, exist_ok=True)
                Path(draft, relative).write_bytes(data)
            for each in list(Path(draft).iterdir()):
                each.rename(folder / each.name)
    except OSError as error:
        raise Error(f"cannot write {folder}: {error.strerror}") from None
