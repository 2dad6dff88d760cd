"""A KubeVirt VirtualMachine that boots the image from a container image, through kernelBoot."""

from __future__ import annotations

import re
from pathlib import Path

from unibpf.errors import Error
from unibpf.images import oci
from unibpf.images.deployment import KERNEL, LABEL, Card, Deployment

_POD = "pod"
# Behind KubeVirt's NAT. It also offers these by DHCP, which httpd does not speak.
_MASQUERADED = "httpd.ip=10.0.2.2 httpd.gateway=10.0.2.1"


def _interface(name: str, card: Card) -> dict[str, object]:
    binding = "masquerade" if card.network == _POD else "bridge"
    return {"name": name, "model": "virtio", "macAddress": card.mac, binding: {}}


def _network(name: str, card: Card) -> dict[str, object]:
    if card.network == _POD:
        return {"name": name, "pod": {}}
    if not re.fullmatch(rf"({LABEL}/)?{LABEL}(\.{LABEL})*", card.network):
        rule = "pod or [NAMESPACE/]NAME, in lower-case letters, digits and inner hyphens or dots"
        raise Error(f"a network in KubeVirt is {rule}; not {card.network}")
    return {"name": name, "multus": {"networkName": card.network}}


def files(deployment: Deployment, folder: Path) -> dict[str, bytes]:
    machine = deployment.machine
    if not machine.is_built_in:
        raise Error("kubevirt takes the built-in guest; for Unikraft, use urunc or libvirt")
    if machine.architecture != "x86_64":
        raise Error("on arm64, KubeVirt boots only through UEFI, which cannot load this image")
    cards = {f"card{number}": card for number, card in enumerate(deployment.cards)}
    if sum(card.network == _POD for card in cards.values()) > 1:
        raise Error("only one card can be on the pod's network")
    serves_pod = deployment.has_app and deployment.cards[0].network == _POD

    image = oci.layout(deployment.contents(), {}, {})
    boot = {
        "container": {"image": deployment.reference(image.digest), "kernelPath": f"/{KERNEL}"},
        "kernelArgs": deployment.command_line(*[_MASQUERADED] * serves_pod),
    }
    devices = {
        "autoattachGraphicsDevice": False,
        "autoattachMemBalloon": False,
        "autoattachPodInterface": False,
        "autoattachSerialConsole": True,
        "logSerialConsole": False,  # or the pod's log would get every map that is read
        "interfaces": [_interface(*each) for each in cards.items()],
    }
    instance = {
        "architecture": "amd64",
        "terminationGracePeriodSeconds": 0,  # the guest has no power button
        "domain": {
            "machine": {"type": "q35"},
            "cpu": {"cores": 1},
            "memory": {"guest": f"{machine.memory}Mi"},
            "firmware": {"kernelBoot": boot},
            "devices": devices,
        },
        "networks": [_network(*each) for each in cards.items()],
    }
    manifest = {
        "apiVersion": "kubevirt.io/v1",
        "kind": "VirtualMachine",
        "metadata": {"name": deployment.kubernetes_name()},
        "spec": {"runStrategy": "Always", "template": {"spec": instance}},
    }
    return {"vm.json": oci.as_json(manifest), **image.files}
