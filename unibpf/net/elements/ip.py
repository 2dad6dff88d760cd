"""IP: its header, routes and fragments."""

import struct
from ipaddress import IPv4Interface, IPv4Network

from unibpf import _native
from unibpf.net import prefixes, text
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.values import Reader, boolean, choice, number

_offset = number(_native.MAX_DATA)
_FRAGMENT_BYTES = 1024  # what a kept fragment counts for, against HIMEM
_LARGE_FRAGMENTS = 8
_LARGE_RESULTS = 32  # what one wave makes of fragments that come in order
_MOST_FRAGMENTS = 2048


def address_list(arguments: Arguments) -> Reader[bytes]:
    return lambda words: b"".join(map(arguments.addresses.ip, text.words(words)))


def prefix(arguments: Arguments, word: str) -> IPv4Interface:
    """A name from AddressInfo stands for its one address here, unless it ends in `:ipnet`."""
    try:
        return IPv4Interface(arguments.addresses.ip(word))
    except ValueError:
        return arguments.addresses.interface(word)


def accept_verbosity(arguments: Arguments) -> None:
    """These change nothing, since every drop is counted with its reason."""
    arguments.keyword("VERBOSE", boolean, False)
    arguments.keyword("DETAILS", boolean, False)


@element("CheckIPHeader", ports="1/1-2", processing="a/ah")
def _check_ip_header(arguments: Arguments) -> None:
    def read(words: str) -> list[IPv4Interface]:
        return [prefix(arguments, word) for word in text.words(words)]

    interfaces: list[IPv4Interface] = arguments.keyword("INTERFACES", read, [])
    bad = arguments.keyword("BADSRC", address_list(arguments), b"")
    good = arguments.keyword("GOODDST", address_list(arguments), b"")
    if interfaces and (bad or good):
        raise arguments.error("CheckIPHeader takes INTERFACES, or BADSRC and GOODDST, not both")
    if interfaces:
        broadcasts = b"".join(each.network.broadcast_address.packed for each in interfaces)
        arguments.node.settings["BADSRC"] = broadcasts + bytes(4) + b"\xff" * 4
        arguments.node.settings["GOODDST"] = b"".join(each.packed for each in interfaces)
    arguments.keyword("CHECKSUM", boolean, True)
    accept_verbosity(arguments)
    arguments.positional("OFFSET", _offset, 0)


@element("MarkIPHeader")
def _mark_ip_header(arguments: Arguments) -> None:
    arguments.positional("OFFSET", _offset, 0)


@element("GetIPAddress")
def _get_ip_address(arguments: Arguments) -> None:
    field = arguments.keyword("IP", choice({"src": 12, "dst": 16}), None)
    if (arguments.positional("OFFSET", _offset, None) is None) == (field is None):
        raise arguments.error("GetIPAddress needs either OFFSET or IP")


@element("SetIPAddress")
@element("FixIPSrc")
def _one_address(arguments: Arguments) -> None:
    arguments.positional("IPADDR", arguments.addresses.ip)


@element("LinearIPLookup", "StaticIPLookup", ports="1/-", processing="h/h")
def _routes(arguments: Arguments) -> None:
    outputs = len(arguments.node.outputs)

    def read(route: str) -> tuple[IPv4Network, bytes]:
        words = text.words(route)
        if len(words) not in (2, 3):
            raise ValueError("a network, a gateway if it has one, and an output")
        direct = len(words) == 2 or words[1] == "-"
        gateway = bytes(4) if direct else arguments.addresses.ip(words[1])
        if (output := number(0xFFFF)(words[-1])) >= outputs:
            raise ValueError(f"for one of its {outputs} outputs")
        return prefix(arguments, words[0]).network, struct.pack("<4sH", gateway, output)

    # Of two routes for one network, the first holds.
    table = dict(reversed(arguments.each(read, "each route")))
    arguments.node.settings.update(prefixes.settings(table))


@element("DecIPTTL", ports="1/1-2", processing="a/ah")
def _dec_ip_ttl(arguments: Arguments) -> None:
    arguments.keyword("ACTIVE", boolean, True)
    arguments.keyword("MULTICAST", boolean, True)


@element("IPGWOptions", ports="1/1-2", processing="a/ah")
def _ip_gw_options(arguments: Arguments) -> None:
    arguments.positional("MYADDR", arguments.addresses.ip)
    arguments.positional("OTHERADDRS", address_list(arguments), b"")


@element("IPOutputCombo", ports="1/5", processing="h/h")
def _ip_output_combo(arguments: Arguments) -> None:
    arguments.positional("COLOR", number(255))
    arguments.positional("IPADDR", arguments.addresses.ip)
    arguments.positional("MTU", number())


@element("IPFragmenter", ports="1/1-2", processing="h/h")
def _ip_fragmenter(arguments: Arguments) -> None:
    mtu = arguments.positional("MTU", number(lowest=8))
    arguments.positional("HONOR_DF", boolean, True)
    arguments.positional("VERBOSE", boolean, False)
    fragments = min(_native.MAX_DATA // max(mtu - 68, 8) + 1, _MOST_FRAGMENTS)
    arguments.node.buffers = fragments
    arguments.node.large_buffers = (fragments + _LARGE_FRAGMENTS) * (mtu > _native.MAX_FRAME)


@element("IPReassembler", ports="1/1-2", processing="a/ah")
def _ip_reassembler(arguments: Arguments) -> None:
    node = arguments.node
    memory = arguments.keyword("HIMEM", number(lowest=2 * _FRAGMENT_BYTES), 256 << 10)
    node.settings["FRAGMENTS"] = node.buffers = memory // _FRAGMENT_BYTES
    node.settings["LARGE_FRAGMENTS"] = _LARGE_FRAGMENTS
    node.large_buffers = _LARGE_FRAGMENTS + _LARGE_RESULTS
