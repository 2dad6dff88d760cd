"""The user's files: reading them with a clear error, and writing them whole or not at all."""

import contextlib
import os
import stat
import tempfile
from pathlib import Path

from unibpf.errors import Error

PathLike = str | os.PathLike[str]


def read(path: PathLike, limit: int) -> bytes:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"a file is named by its path, not by {type(path).__name__}")
    try:
        with open(path, "rb") as file:  # noqa: PTH123 - a Path would double the time
            length = os.fstat(file.fileno()).st_size
            data = file.read(min(length or limit, limit) + 1)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except ValueError as error:
        raise Error(f"cannot read {path}: {error}") from None
    if len(data) > limit:
        size = f"{limit} bytes" if limit % 2**20 else f"{limit >> 20} MiB"
        raise Error(f"{path} is larger than the limit of {size}")
    if not data:
        raise Error(f"{path} is empty")
    return data


def write(
    path: Path, data: bytes, *, mode: int = 0o644, replace: bool = True, durable: bool = False
) -> None:
    """Without `replace`, an existing file stays as it is and FileExistsError is raised. A `durable`
    one is on the disk when this returns."""
    try:
        if replace and path.exists() and not stat.S_ISREG(path.stat().st_mode):
            path.write_bytes(data)  # a pipe or a device, which a rename would destroy
            return
        with tempfile.TemporaryDirectory(dir=path.parent, prefix=".unibpf-") as folder:
            draft = Path(folder, "draft")
            with draft.open("wb") as file:
                os.fchmod(file.fileno(), mode)
                file.write(data)
                if durable or not replace:
                    file.flush()
                    os.fsync(file.fileno())
            (os.replace if replace else os.link)(draft, path)
        if durable:
            folder_descriptor = os.open(path.parent, os.O_RDONLY)
            try:
                os.fsync(folder_descriptor)
            finally:
                os.close(folder_descriptor)
    except FileExistsError:
        raise
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def check_overwrite(path: PathLike, magic: bytes, kind: str) -> None:
    """An output takes the place of its own kind, and of nothing else, such as a key or a source."""
    with contextlib.suppress(OSError):
        if Path(path).is_file() and Path(path).stat().st_size:
            with Path(path).open("rb") as old:
                if old.read(len(magic)) != magic:
                    raise Error(f"{path} exists and is not a {kind}, so it is not overwritten")


def user_folder(variable: str, default: str) -> Path:
    """UniBPF's own folder under one of the XDG base directories."""
    return Path(os.environ.get(variable) or Path.home() / default, "unibpf")


def make_private_folder(path: Path) -> None:
    try:
        path.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise Error(f"cannot make the folder {path}: {error.strerror}") from None
