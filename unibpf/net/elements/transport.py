"""UDP and ICMP."""

from collections.abc import Mapping

from unibpf import _native
from unibpf.keywords import nearest
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.elements.ip import accept_verbosity, address_list
from unibpf.net.rules.names import ICMP_TYPES, PORTS
from unibpf.net.values import Reader, boolean, number

_ERRORS = {
    "unreachable": "net host protocol port needfrag srcroutefail netunknown hostunknown isolated"
    " netprohibited hostprohibited tosnet toshost filterprohibited hostprecedence precedencecutoff",
    "sourcequench": "",
    "redirect": "net host tosnet toshost",
    "timeexceeded": "transit reassembly",
    "parameterproblem": "erroratptr missingopt length",
}
ICMP_CODES = {
    ICMP_TYPES[error]: {name: code for code, name in enumerate(names.split())}
    for error, names in _ERRORS.items()
}
"""For each type of error."""


def _named(names: Mapping[str, int], highest: int) -> Reader[int]:
    def read(word: str) -> int:
        try:
            return names[word] if word in names else number(highest)(word)
        except ValueError as wanted:
            raise ValueError(f"a name or {wanted}{nearest(word, names)}") from None

    return read


@element("UDPIPEncap")
def _udp_ip_encap(arguments: Arguments) -> None:
    ip, port = arguments.addresses.ip, _named(PORTS, 0xFFFF)
    arguments.positional("SRC", ip)
    arguments.positional("SPORT", port)
    arguments.positional("DST", lambda word: None if word == "DST_ANNO" else ip(word))
    arguments.positional("DPORT", port)
    arguments.positional("CHECKSUM", boolean, True)


@element("SetUDPChecksum", ports="1/1-2", processing="a/ah")
@element("ICMPPingResponder", ports="1/1-2", processing="a/ah")
def _no_arguments(arguments: Arguments) -> None:
    pass


@element("CheckUDPHeader", ports="1/1-2", processing="a/ah")
def _check_udp_header(arguments: Arguments) -> None:
    accept_verbosity(arguments)


@element("ICMPError")
def _icmp_error(arguments: Arguments) -> None:
    arguments.positional("SRC", arguments.addresses.ip)
    if (kind := arguments.positional("TYPE", _named(ICMP_TYPES, 255))) not in ICMP_CODES:
        raise arguments.error(f"ICMPError: TYPE must be one of {', '.join(_ERRORS)}")
    arguments.positional("CODE", _named(ICMP_CODES[kind], 255), 0)
    arguments.positional("BADADDRS", address_list(arguments), b"")
    arguments.keyword("MTU", number(_native.MAX_FRAME, 28), 576)
    arguments.keyword("PMTU", number(0xFFFF), 0)
    arguments.keyword("SET_FIX_ANNO", boolean, True)
