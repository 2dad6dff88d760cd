"""Ethernet and ARP."""

from contextlib import suppress
from ipaddress import IPv4Network

from unibpf.net import prefixes, text
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.values import number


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
                networks.append(arguments.addresses.interface(word).network)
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
