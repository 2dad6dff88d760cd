"""The elements that translate addresses and ports. docs/nat.md describes their arguments."""

from __future__ import annotations

import struct
from collections.abc import Callable
from dataclasses import astuple, dataclass
from enum import IntEnum
from functools import cache, partial

from unibpf.keywords import nearest
from unibpf.net import text
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.values import Addresses, boolean, nanoseconds, number

_SECOND = 10**9
_MOST_FLOWS = 2**22
_MOST_MAPS = 16
_MOST_OUTPUTS = 2**16
_RULES = "drop, pass OUTPUT, keep FOUTPUT ROUTPUT or pattern PATTERN FOUTPUT ROUTPUT"
_ORDERS = {"?": 1, "#": 2}
_port = number(65535, 1)


class _Action(IntEnum):
    DROP = 0
    PASS = 1
    MAP = 2


@dataclass(eq=False)
class _Pattern:
    """The middle of the guest's `struct rule`. Inputs that name the same one share its turn."""

    source: int = 0
    source_port: int = 0
    destination: int = 0
    destination_port: int = 0
    choices: int = 0
    varies_address: bool = False
    order: int = 0


def _pattern(addresses: Addresses, words: list[str]) -> _Pattern:
    def address(word: str) -> int:
        return 0 if word == "-" else int.from_bytes(addresses.ip(word))

    def address_range(word: str) -> tuple[int, int]:
        try:
            return (address(word),) * 2  # first, since a name may have a dash in it
        except ValueError:
            if "-" in word and word[0].isdigit():
                return address(word.partition("-")[0]), address(word.partition("-")[2])
        network = addresses.interface(word).network
        edge = network.num_addresses > 2
        return int(network[0]) + edge, int(network[-1]) - edge

    def port_range(word: str) -> tuple[int, int]:
        low, dash, high = word.partition("-")
        return (0, 0) if word == "-" else (_port(low), _port(high if dash else low))

    match words:
        case [source, destination]:
            source_port = destination_port = "-"
        case [source, destination, source_port]:
            destination_port = "-"
        case [source, source_port, destination, destination_port]:
            pass
        case _:
            raise ValueError("a pattern, SADDR SPORT DADDR DPORT")
    try:
        hosts, ports = address_range(source.rstrip("#?")), port_range(source_port.rstrip("#?"))
        target = address(destination), 0 if destination_port == "-" else _port(destination_port)
    except ValueError as wanted:
        raise ValueError(f"a pattern in which each field is a dash or {wanted}") from None
    varies_address = hosts[0] != hosts[1]
    if varies_address and (len(words) > 2 or not hosts[0]):
        raise ValueError("a pattern that has no ports, since it has a range of addresses")
    (low, high), word = (hosts, source) if varies_address else (ports, source_port)
    if low > high:
        raise ValueError("a pattern whose range starts at its lower end")
    choices = high - low + 1 if high > low else 0
    return _Pattern(hosts[0], ports[0], *target, choices, varies_address, _ORDERS.get(word[-1], 0))


def _named_patterns(arguments: Arguments) -> dict[str, Callable[[], _Pattern]]:
    """Each is read when it is first used, since its addresses may not have their names before."""
    tables = arguments.context.tables
    table: dict[str, Callable[[], _Pattern]] = tables.setdefault("IPRewriterPatterns", {})
    return table


def _find_pattern(arguments: Arguments, words: list[str]) -> _Pattern:
    if len(words) != 1:
        return _pattern(arguments.addresses, words)
    patterns = _named_patterns(arguments)
    for name in arguments.scoped(words[0]):
        if name in patterns:
            return patterns[name]()
    raise ValueError(f"a rule with a pattern that has been defined{nearest(words[0], patterns)}")


@element("IPRewriterPatterns", ports="0/0")
def _patterns(arguments: Arguments) -> None:
    def read(definition: str) -> _Pattern:
        return _pattern(arguments.addresses, text.words(definition)[1:])

    patterns = _named_patterns(arguments)
    for argument in filter(lambda each: each.text, arguments.rest()):
        name = arguments.scoped(text.words(argument.text)[0])[0]
        if name in patterns:
            raise argument.place.error(f"there is already a pattern {name}")
        patterns[name] = cache(partial(arguments.read, argument, read, "each entry"))


def _rule(arguments: Arguments, earlier: list[_Pattern], rule: str) -> bytes:
    pattern = _Pattern()
    outputs: list[str] = []
    match text.words(rule):
        case ["drop" | "discard"]:
            action = _Action.DROP
        case ["pass" | "passthrough" | "nochange", *outputs] if len(outputs) < 2:
            action = _Action.PASS
        case ["keep", *outputs] if len(outputs) == 2:
            action = _Action.MAP
        case ["pattern", *words, forward, reply]:
            action, pattern, outputs = (
                _Action.MAP,
                _find_pattern(arguments, words),
                [forward, reply],
            )
        case _:
            raise ValueError(_RULES)
    output = number(min(len(arguments.node.outputs), _MOST_OUTPUTS) - 1)
    try:
        numbers = [output(word) for word in [*outputs, "0", "0"][:2]]
    except ValueError as wanted:
        raise ValueError(f"a rule in which each output is {wanted}") from None
    earlier.append(pattern)
    return struct.pack("<12I", action, *numbers, *astuple(pattern), earlier.index(pattern), 0)


def _time(arguments: Arguments, default: int, *names: str) -> int:
    """Of several keywords for the same time, the last that is given counts."""
    for name in names:
        default = arguments.keyword(name, nanoseconds, default)
    return default


def _rewriter(arguments: Arguments, capacity: int, timeouts: list[int]) -> None:
    node = arguments.node
    capacity = arguments.keyword("CAPACITY", number(_MOST_FLOWS, 1), capacity)
    arguments.keyword("MAPPING_CAPACITY", number(_MOST_FLOWS, 1), capacity)
    arguments.keyword("DST_ANNO", boolean, True)
    _time(arguments, 0, "REAP_TIME", "REAP_INTERVAL")  # the guest sweeps once a second
    read = partial(_rule, arguments, [])
    rules = list(iter(lambda: arguments.positional("RULES", read, b""), b""))
    if len(rules) != node.input_count:
        raise arguments.error(
            f"{node.kind} needs a rule for each input: it has {len(rules)} for {node.input_count}"
        )
    timeouts = [max(each, 1) for each in timeouts]
    node.settings |= {"RULES": b"".join(rules), "TIMEOUTS": struct.pack("<6Q", *timeouts)}


@element("IPRewriter", ports="1-/1-", processing="h/h")
def _ip_rewriter(arguments: Arguments) -> None:
    time = partial(_time, arguments)
    tcp = [
        time(86400 * _SECOND, "TIMEOUT", "TCP_TIMEOUT"),
        time(240 * _SECOND, "TCP_DONE_TIMEOUT"),
        time(300 * _SECOND, "TCP_NODATA_TIMEOUT"),
    ]
    udp = [quiet := time(300 * _SECOND, "UDP_TIMEOUT"), time(quiet, "UDP_STREAMING_TIMEOUT")]
    least_tcp = time(5 * _SECOND, "TCP_GUARANTEE", "GUARANTEE")
    least_udp = time(5 * _SECOND, "UDP_GUARANTEE")
    timeouts = [max(each, least_tcp) for each in tcp] + [max(each, least_udp) for each in udp]
    _rewriter(arguments, 65536, [*timeouts, 0])


@element("ICMPPingRewriter", ports="1-/1-", processing="h/h")
def _ping_rewriter(arguments: Arguments) -> None:
    timeout = _time(arguments, 300 * _SECOND, "TIMEOUT")
    _rewriter(arguments, 4096, [0] * 5 + [max(timeout, _time(arguments, 5 * _SECOND, "GUARANTEE"))])


@element("ICMPRewriter", ports="1/1-", processing="h/h")
def _error_rewriter(arguments: Arguments) -> None:
    node = arguments.node

    def maps(names: str) -> None:
        words = text.words(names)
        if not 1 <= len(words) <= _MOST_MAPS:
            raise ValueError(f"from 1 to {_MOST_MAPS} rewriters")
        node.settings["COUNT"] = len(words)
        for index, word in enumerate(words):
            name, colon, offset = word.partition(":")
            rewriter = arguments.element(name)
            if rewriter.kind not in ("IPRewriter", "ICMPPingRewriter"):
                raise ValueError("names of IPRewriter and ICMPPingRewriter elements")
            first = number()(offset) if colon else -1
            if colon and first + len(rewriter.outputs) > len(node.outputs):
                raise ValueError(f"within its {len(node.outputs)} outputs")
            letter = chr(ord("a") + index)
            node.settings |= {f"M{letter}": rewriter, f"O{letter}": first + 1}

    arguments.positional("MAPS", maps)
    arguments.keyword("DST_ANNO", boolean, True)
