"""The guests of a fleet: the file that lists them, and doing one thing to many."""

from __future__ import annotations

import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from unibpf import files
from unibpf.errors import Error
from unibpf.guests import channels
from unibpf.guests.guest import Guest
from unibpf.guests.remote import connect_when_free
from unibpf.keywords import nearest

T = TypeVar("T")
Guests = Mapping[str, Guest | channels.Address]


class Member:
    """A guest by its name. One with an address is connected when it is first needed."""

    def __init__(
        self, name: str, given: Guest | channels.Address, timeout: float, image: Path | None
    ) -> None:
        self.name, self._given, self._timeout, self._image = name, given, timeout, image
        self._own: Guest | None = None

    @property
    def guest(self) -> Guest:
        if isinstance(self._given, Guest):
            return self._given
        self._own = self._own or connect_when_free(self._given, self._timeout, self._image)
        return self._own

    @property
    def boot(self) -> int:
        return self.guest._console.boot_id

    def disconnect(self) -> None:
        own, self._own = self._own, None
        if own:
            own.close()


@contextmanager
def visiting(members: list[Member], parallel: int) -> Iterator[list[Member]]:
    try:
        yield members
    finally:
        each_of(members, Member.disconnect, parallel)


def each_of(
    members: Iterable[Member], work: Callable[[Member], T], parallel: int
) -> dict[str, T | Error]:
    """One guest's failure is its result. Ctrl-C lets the work that has begun finish."""

    def attempt(member: Member) -> tuple[str, T | Error]:
        try:
            return member.name, work(member)
        except Error as error:
            return member.name, error

    pool = ThreadPoolExecutor(parallel)
    try:
        return dict(pool.map(attempt, members))
    finally:
        pool.shutdown(cancel_futures=True)


def check(guests: Guests) -> None:
    if not (isinstance(guests, Mapping) and guests):
        raise Error("a fleet needs at least one guest, each with a name")
    owners: dict[object, str] = {}
    for name, given in guests.items():
        if not (isinstance(name, str) and name and name.isprintable()):
            raise Error(f"a guest's name is printable text, not {name!r}")
        place = given if isinstance(given, Guest) else channels.describe(given)
        if owners.setdefault(place, name) != name:
            raise Error(f"{owners[place]} and {name} are the same guest")


def read(path: Path) -> tuple[Guests, Path | None]:
    """The guests, and their image. A path in the file starts from the file's folder."""
    data = files.read(path, 1 << 20)
    try:
        encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig"
        table = tomllib.loads(data.decode(encoding))
    except (ValueError, RecursionError) as error:
        raise Error(f"{path} is not TOML: {error}") from None
    known = ("guests", "image")
    for name in table.keys() - known:
        raise Error(f"{path} has {name} outside [guests]{nearest(name, known)}")
    listed, image = table.get("guests"), table.get("image")
    if not isinstance(listed, dict) or not isinstance(image, str | None):
        raise Error(f'{path} needs [guests], with lines of NAME = "ADDRESS"; an image is a path')
    guests: dict[str, channels.Address] = {}
    for name, address in listed.items():
        if not (address and isinstance(address, str | list)):
            hint = "; put a name with dots in quotes" * isinstance(address, dict)
            raise Error(f"{path}: the address of {name} must be text or a list of words{hint}")
        socket = channels.socket_of(address)
        guests[name] = path.parent / socket if socket else address
    return guests, path.parent / image if image else None
