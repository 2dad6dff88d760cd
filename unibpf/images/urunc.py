"""A container image of a Unikraft image for urunc, and a Pod that runs it."""

from __future__ import annotations

from base64 import b64encode
from pathlib import Path

from unibpf.errors import Error
from unibpf.guests import unikraft
from unibpf.images import oci
from unibpf.images.deployment import INITRD, KERNEL, Deployment


def files(deployment: Deployment, folder: Path) -> dict[str, bytes]:
    if deployment.machine.is_built_in:
        raise Error("urunc runs Unikraft images; for the built-in guest, use libvirt or kubevirt")
    if deployment.networks:
        raise Error("urunc gives a guest one card, on its container's network; name no other")
    contents = deployment.contents()
    parameters, arguments = unikraft.split(deployment.command_line())
    facts = {
        "unikernelType": "unikraft",
        "unikernelVersion": "0.17.0",  # it chooses only between the parameters of 0.16 and later
        "hypervisor": "qemu",
        "binary": f"/{KERNEL}",
        "cmdline": f"unibpf {arguments}".strip(),
        **({"initrd": f"/{INITRD}"} if INITRD in contents else {}),
    }
    annotations = {
        f"com.urunc.unikernel.{name}": b64encode(value.encode()).decode()
        for name, value in facts.items()
    }
    # urunc puts a container's first word among the library parameters, and the others after `--`.
    # It heeds the annotation cmdline only if there are none.
    config = {"Entrypoint": [parameters], "Cmd": [arguments] if arguments else []}
    # Most engines pass no annotation of an image on, so urunc also reads them from this file.
    image = oci.layout({**contents, "urunc.json": oci.as_json(annotations)}, config, annotations)

    name = deployment.kubernetes_name()
    container = {
        "name": name,
        "image": deployment.reference(image.digest),
        "stdin": True,
        "tty": True,
        "resources": {"limits": {"memory": f"{deployment.machine.memory}Mi"}},
    }
    pod = {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        # Each variable of the container goes onto the kernel's command line, which is short.
        "spec": {
            "runtimeClassName": "urunc",
            "enableServiceLinks": False,
            "containers": [container],
        },
    }
    return {"pod.json": oci.as_json(pod), **image.files}
