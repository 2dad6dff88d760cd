"""Readers for the values of arguments. Each raises ValueError with what it wanted."""

from __future__ import annotations

import re
import socket
from collections.abc import Callable, Mapping
from ipaddress import IPv4Address, IPv4Interface
from typing import TypeVar

from unibpf.keywords import nearest
from unibpf.net import text

T = TypeVar("T")
Reader = Callable[[str], T]

_UNITS = {
    "ns": 1e-9,
    "us": 1e-6,
    "ms": 1e-3,
    "s": 1,
    "m": 60,
    "min": 60,
    "h": 3600,
    "hr": 3600,
    "d": 86400,
}
_UNITS |= {"nsec": 1e-9, "usec": 1e-6, "msec": 1e-3, "sec": 1, "": 1}


def number(highest: int = 2**32 - 1, lowest: int = 0) -> Reader[int]:
    """In decimal, in hex after 0x, or in octal after 0."""

    def read(word: str) -> int:
        found = re.fullmatch(
            r"[-+]?(?:(0[xb][0-9a-f_]{1,64})|(0[0-7]{1,30})|[1-9]\d{0,30}|0)", word, re.I | re.A
        )
        if found and lowest <= (value := int(word, 8 if found[2] else 0)) <= highest:
            return value
        raise ValueError(f"a number from {lowest} to {highest}")

    return read


def choice(meanings: Mapping[str, T]) -> Reader[T]:
    def read(word: str) -> T:
        for name, meaning in meanings.items():
            if name.lower() == word.lower():
                return meaning
        raise ValueError(f"one of {', '.join(meanings)}")

    return read


def boolean(word: str) -> bool:
    if word.lower() not in ("true", "yes", "1", "false", "no", "0"):
        raise ValueError("true or false")
    return word.lower() in ("true", "yes", "1")


def seconds(word: str) -> float:
    found = re.fullmatch(r"(\d{1,9}\.?\d*|\.\d+)\s*([a-z]*)", word, re.A)
    if not found or found[2] not in _UNITS:
        raise ValueError("a time, such as 15s or 100ms")
    return float(found[1]) * _UNITS[found[2]]


def nanoseconds(word: str) -> int:
    return min(round(seconds(word) * 1e9), 2**62)


def string(word: str) -> bytes:
    try:
        return text.unquote(word)
    except ValueError:
        raise ValueError(r"text, with pairs of hex digits in any \<...>") from None


def name(word: str) -> str:
    """Of a file, a device or a function."""
    data = string(word)
    if not data or b"\0" in data:
        raise ValueError("a name")
    return data.decode(errors="surrogateescape")


class Addresses:
    """Reads addresses, and knows the names that AddressInfo has given to some."""

    def __init__(self) -> None:
        self.names: dict[str, dict[str, str]] = {"ip": {}, "ipnet": {}, "eth": {}}

    def define(self, name: str, word: str) -> None:
        if re.fullmatch(r"[\w-]+([:-]\w+){5}", word):
            self.names["eth"][name] = self.ethernet(word).hex(":")
        elif "/" in word:
            given = self.interface(word)
            self.names["ipnet"][name] = str(given)
            if given.ip != given.network.network_address or given.network.prefixlen == 32:
                self.names["ip"].setdefault(name, str(given.ip))
        else:
            self.names["ip"][name] = str(IPv4Address(self.ip(word)))

    def _look_up(self, word: str, kind: str) -> str:
        base, _, suffix = word.rpartition(":")
        if base in self.names["ipnet"] and suffix in ("bcast", "ipbcast"):
            return str(IPv4Interface(self.names["ipnet"][base]).network.broadcast_address)
        if suffix.replace("4", "").replace("ethernet", "eth") in self.names and base:
            word, kind = base, suffix.replace("4", "").replace("ethernet", "eth")
        return self.names[kind].get(word, word)

    def _wanted(self, what: str, word: str, kind: str) -> ValueError:
        return ValueError(what + nearest(word, self.names[kind]))

    def ip(self, word: str) -> bytes:
        try:
            return socket.inet_pton(socket.AF_INET, self._look_up(word, "ip"))
        except (OSError, ValueError):
            raise self._wanted("an IP address", word, "ip") from None

    def interface(self, word: str) -> IPv4Interface:
        """An address with a prefix length or a mask, which may be left out."""
        address, slash, mask = self._look_up(word, "ipnet").partition("/")
        if slash and re.fullmatch(r"\d+(\.\d+){0,2}", address):  # as in 18.26/16
            address += ".0" * (3 - address.count("."))
        try:
            return IPv4Interface((self.ip(address), mask if slash else 32))
        except ValueError:
            raise self._wanted("an IP address or network", word, "ipnet") from None

    def ethernet(self, word: str) -> bytes:
        parts = re.split("[:-]", self._look_up(word, "eth"))
        if len(parts) != 6 or not all(re.fullmatch("[0-9a-fA-F]{1,2}", part) for part in parts):
            raise self._wanted("an Ethernet address", word, "eth")
        return bytes(int(part, 16) for part in parts)
