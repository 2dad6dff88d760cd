"""Ethernet and ARP."""

from contextlib import suppress
from ipaddress import IPv4Interface, IPv4Network

from unibpf.net import prefixes, text
from unibpf.net.arguments import REQUIRED, Arguments
from unibpf.net.classes import element
from unibpf.net.elements.ip import prefix
from unibpf.net.values import boolean, nanoseconds, number

_FOREVER = 2**62
_capacity = number(2**20, 1)


@element("EtherMirror")
@element("DropBroadcasts", ports="1/1-2", processing="a/ah")
def _no_arguments(arguments: Arguments) -> None:
    pass


@element("EtherEncap")
def _ether_encap(arguments: Arguments) -> None:
    arguments.positional("ETHERTYPE", number(0xFFFF))
    arguments.positional("SRC", arguments.addresses.ethernet)
    arguments.positional("DST", arguments.addresses.ethernet)


@element("StripEtherVLANHeader", "StripEtherVlanHeader", ports="1/1-2", processing="a/ah")
def _strip_vlan(arguments: Arguments) -> None:
    arguments.positional("NATIVE_VLAN", number(0xFFF, -1), 0)


@element("ARPResponder", ports="1/1-2", processing="a/ah")
def _arp_responder(arguments: Arguments) -> None:
    def read(entry: str) -> dict[IPv4Network, bytes]:
        networks, others, words = [], [], text.words(entry)
        for word in words:
            try:
                networks.append(prefix(arguments, word).network)
            except ValueError:
                others.append(word)
        # A name from AddressInfo may stand for both kinds of address.
        answers = []
        for word in others or words:
            with suppress(ValueError):
                answers.append(arguments.addresses.ethernet(word))
        if not networks or not answers or len(others) > 1:
            raise ValueError("IP addresses or networks, and one Ethernet address")
        return dict.fromkeys(networks, answers[0])

    entries = arguments.each(read, "each entry")
    table = {network: answer for entry in entries for network, answer in entry.items()}
    arguments.node.settings.update(prefixes.settings(table))


def _nanoseconds_or_forever(word: str) -> int:
    return nanoseconds(word) or _FOREVER


@element("ARPQuerier", ports="2/1-2", processing="h/h")
def _arp_querier(arguments: Arguments) -> None:
    node, addresses = arguments.node, arguments.addresses
    node.buffers = arguments.keyword("CAPACITY", _capacity, 256)
    arguments.keyword("ENTRY_CAPACITY", _capacity, 4096)
    arguments.keyword("ENTRY_PACKET_CAPACITY", lambda word: number()(word) or 2**20, 2**20)
    arguments.keyword("TIMEOUT", _nanoseconds_or_forever, nanoseconds("5min"))
    arguments.keyword("POLL_TIMEOUT", _nanoseconds_or_forever, nanoseconds("1min"))
    arguments.keyword("BROADCAST_POLL", boolean, False)
    broadcast = arguments.keyword("BROADCAST", addresses.ip, None)

    def read(word: str) -> IPv4Interface:
        with suppress(ValueError):  # a name from AddressInfo may give both addresses
            node.settings["ETH"] = addresses.ethernet(word)
        return prefix(arguments, word)

    own = arguments.positional("IP", read)
    arguments.positional("ETH", addresses.ethernet, node.settings.get("ETH", REQUIRED))
    last = own.network.broadcast_address
    node.settings["IP"] = own.packed
    node.settings["BROADCAST"] = broadcast or (b"\xff" * 4 if last == own.ip else last.packed)


@element("EtherSwitch", ports="2-/2-", processing="h/h")
def _ether_switch(arguments: Arguments) -> None:
    node = arguments.node
    if node.input_count != len(node.outputs):
        raise arguments.error("EtherSwitch needs as many outputs as inputs")
    arguments.keyword("TIMEOUT", nanoseconds, nanoseconds("5min"))
    node.buffers = node.input_count
