"""Where packets enter and leave."""

from unibpf import _native
from unibpf.net import values
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.values import boolean, choice, number

_DEFAULT_LENGTH = 69  # as in Click, whose default text differs
_LARGE_BUFFERS = 8
_LONGEST_NAME = 255


def _device(arguments: Arguments) -> None:
    name = arguments.node.notes["device"] = arguments.positional("DEVNAME", values.name, "0")
    if len(name) > _LONGEST_NAME:
        raise arguments.error(f"a device's name has at most {_LONGEST_NAME} characters")
    arguments.keyword("BURST", number(), 0)  # a wave takes what there is


@element("FromDevice", ports="0/1", processing="h/h")
def _from_device(arguments: Arguments) -> None:
    _device(arguments)
    arguments.keyword("PROMISC", boolean, True)  # a virtio device passes every frame


@element("ToDevice", ports="1/0")
def _to_device(arguments: Arguments) -> None:
    _device(arguments)


@element("FromDump", ports="0/1")
def _from_dump(arguments: Arguments) -> None:
    node = arguments.node
    node.notes["reads"] = arguments.positional("FILENAME", values.name)
    node.notes["stop"] = arguments.keyword("STOP", boolean, False)
    node.notes["timing"] = arguments.keyword("TIMING", boolean, False)
    node.large_buffers = _LARGE_BUFFERS


@element("ToDump", ports="1/0-1")
def _to_dump(arguments: Arguments) -> None:
    notes = arguments.node.notes
    notes["writes"] = arguments.positional("FILENAME", values.name)
    notes["snaplen"] = arguments.positional("SNAPLEN", number(), 2000)
    notes["link"] = arguments.positional("ENCAP", choice({"ETHER": 1, "IP": 12}), 1)
    notes["nano"] = arguments.keyword("NANO", boolean, True)


@element("InfiniteSource", ports="0/1")
def _infinite_source(arguments: Arguments) -> None:
    data = arguments.positional("DATA", values.string, bytes(_DEFAULT_LENGTH))
    arguments.positional("LIMIT", number(2**63, -1), -1)
    arguments.positional("BURST", number(lowest=1), 1)  # it always sends a wave
    arguments.positional("ACTIVE", boolean, True)
    arguments.keyword("STOP", boolean, False)
    arguments.keyword("TIMESTAMP", boolean, True)
    length = arguments.keyword("LENGTH", number(_native.MAX_DATA), len(data))
    if length > _native.MAX_DATA:
        raise arguments.error(f"a packet has at most {_native.MAX_DATA} bytes")
    arguments.node.settings["DATA"] = ((data or b"\0") * (length // (len(data) or 1) + 1))[:length]
    arguments.node.large_buffers = _LARGE_BUFFERS * (length > _native.MAX_FRAME)


@element("Discard", ports="1/0")
def _discard(arguments: Arguments) -> None:
    arguments.keyword("BURST", number(), 0)


@element("Idle", ports="-/-")
def _idle(arguments: Arguments) -> None:
    pass
