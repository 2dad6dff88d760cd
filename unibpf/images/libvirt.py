"""A libvirt domain that boots the image directly, with the console on its UART."""

from __future__ import annotations

from pathlib import Path
from xml.etree import ElementTree

from unibpf.errors import Error
from unibpf.images.deployment import Card, Deployment

_Node = ElementTree.Element


def _add(parent: _Node, tag: str, text: str | None = None, **attributes: str) -> _Node:
    node = ElementTree.SubElement(parent, tag, attributes)
    node.text = text
    return node


def _add_card(devices: _Node, card: Card, model: str) -> None:
    kind, _, name = card.network.partition(":")
    if card.network in ("tap:", "bridge:"):
        raise Error(f"the network {card.network} lacks the name of a {kind}")
    if kind == "tap" and name:
        interface = _add(devices, "interface", type="ethernet")
        _add(interface, "target", dev=name, managed="no")
    elif kind == "bridge" and name:
        interface = _add(devices, "interface", type="bridge")
        _add(interface, "source", bridge=name)
    else:
        interface = _add(devices, "interface", type="network")
        _add(interface, "source", network=card.network)
    if card.mac:
        _add(interface, "mac", address=card.mac)
    _add(interface, "model", type=model)
    _add(interface, "rom", enabled="no")


def files(deployment: Deployment, folder: Path) -> dict[str, bytes]:
    machine, contents = deployment.machine, deployment.contents()
    if "/" in deployment.name:
        raise Error(f"libvirt allows no / in a name: {deployment.name}")
    if not str(folder).isprintable():
        raise Error(f"XML cannot hold the path {folder}")
    is_pc, has_kvm = machine.architecture == "x86_64", machine.accelerator == "kvm"
    # Unikraft has neither PCI Express nor virtio's modern interface on PCI.
    board, model = ("q35" if is_pc else "virt"), "virtio-non-transitional"
    if not machine.is_built_in:
        board, model = "pc", "virtio"

    domain = _Node("domain", type="kvm" if has_kvm else "qemu")
    _add(domain, "name", deployment.name)
    _add(domain, "memory", str(machine.memory), unit="MiB")
    _add(domain, "vcpu", "1")
    system = _add(domain, "os")
    _add(system, "type", "hvm", arch=machine.architecture, machine=board)
    for name in contents:
        _add(system, name, str(folder / name))
    _add(system, "cmdline", deployment.command_line())
    _add(domain, "cpu", mode="maximum")  # libvirt's default has no RDRAND
    _add(domain, "clock", offset="utc")
    _add(domain, "on_reboot", "destroy")  # a panic resets a PC
    devices = _add(domain, "devices")
    for card in deployment.cards:
        _add_card(devices, card, model)
    _add(devices, "serial", type="pty")
    _add(devices, "controller", type="usb", model="none")
    _add(devices, "memballoon", model="none")
    ElementTree.indent(domain)
    return {"domain.xml": ElementTree.tostring(domain, "unicode").encode() + b"\n", **contents}
