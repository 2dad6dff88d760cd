"""Print and IPPrint."""

import struct

from unibpf.net import values
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.elements.transport import ICMP_CODES
from unibpf.net.rules.names import ICMP_TYPES, PROTOCOLS
from unibpf.net.values import boolean, choice, number

_LONGEST = 1500
_contents = choice({"NONE": 0, "false": 0, "no": 0, "HEX": 1, "true": 1, "yes": 1, "ASCII": 2})
# The tables of ip_print.c. That of an ICMP type's codes has the type's number.
_NAMES = {**ICMP_CODES, 256: ICMP_TYPES, 257: PROTOCOLS}


def _length(word: str) -> int:
    return number(_LONGEST, -1)(word) % (_LONGEST + 1)


def _label(arguments: Arguments) -> None:
    if len(arguments.positional("LABEL", values.string, b"")) > 256:
        raise arguments.error("a label has at most 256 bytes")


@element("Print", "Print2")
def _print(arguments: Arguments) -> None:
    _label(arguments)
    arguments.positional("MAXLENGTH", _length, 24)
    arguments.keyword("CONTENTS", _contents, 1)
    arguments.keyword("TIMESTAMP", boolean, False)
    arguments.keyword("ACTIVE", boolean, True)


@element("IPPrint")
def _ip_print(arguments: Arguments) -> None:
    _label(arguments)
    payload = arguments.keyword("PAYLOAD", _contents, 0)
    if arguments.keyword("CONTENTS", _contents, 0) and payload:
        raise arguments.error("IPPrint takes CONTENTS or PAYLOAD, not both")
    if payload:
        arguments.node.settings["CONTENTS"] = payload
    arguments.keyword("MAXLENGTH", _length, _LONGEST)
    for flag in ("ID", "TTL", "TOS", "LENGTH", "PAINT"):
        arguments.keyword(flag, boolean, False)
    for flag in ("TIMESTAMP", "SWAP", "ACTIVE"):
        arguments.keyword(flag, boolean, True)
    arguments.node.settings["NAMES"] = b"".join(
        struct.pack("<HH20s", table, value, name.encode())
        for table, names in _NAMES.items()
        for name, value in names.items()
    )
