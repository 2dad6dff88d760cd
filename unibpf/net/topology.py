"""Private networks around VMs: namespaces, and the interfaces in them."""

from __future__ import annotations

import ipaddress
import json
import os
import re
import signal
import socket
import subprocess
import sys
import weakref
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from unibpf import files
from unibpf.errors import Error
from unibpf.net import keeper
from unibpf.tools import Tool

_NSENTER = Tool("nsenter", "run a command in a namespace", "util-linux", ("nsenter",))
_TIMEOUT = 60
_Socket = socket.socket


class Topology:
    """Its namespaces have no name on the host, and no way to the host's network.

    They end, with the commands in them, when it is closed or when this process ends in any way.
    """

    def __init__(self) -> None:
        self._requests, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            command = [sys.executable, "-P", "-m", keeper.__name__, str(os.getpid())]
            self._keeper = subprocess.Popen(command, stdin=theirs.fileno(), process_group=0)
        self._started: list[subprocess.Popen[Any]] = [self._keeper]
        self._close = weakref.finalize(self, _end, os.getpid(), self._requests, self._started)
        self.namespaces: dict[str, Namespace] = {}
        try:
            self.rootless: bool = self._ask("make a network namespace", "start")
            """Whether it lives in a user namespace."""
        except Error as error:
            self.close()
            raise Error(f"{error}; a topology needs root, or user namespaces") from None

    def namespace(self, name: str, *, forward: bool = False, ipv6: bool = False) -> Namespace:
        """With `forward` it is a router. Without `ipv6` it sends nothing of its own accord."""
        if name in self.namespaces:
            raise Error(f"the topology already has a namespace {name}")
        made = Namespace(self, name, self._ask(f"make the namespace {name}", "namespace"))
        made.set("ipv4/ip_forward", int(forward))
        if ipv6:
            made.set("ipv6/conf/all/forwarding", int(forward))
        else:
            with suppress(Error):  # this kernel has no IPv6
                made.set("ipv6/conf/default/disable_ipv6", 1)
        Interface(made, "lo").up()
        self.namespaces[name] = made
        return made

    def _ask(self, aim: str, job: str, namespace: int | None = None, **fields: Any) -> Any:
        """Returns the keeper's value or descriptor."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        try:
            with ours:
                with theirs:
                    request = json.dumps([job, namespace, fields], default=str).encode()
                    socket.send_fds(self._requests, [request], [theirs.fileno()])
                ours.settimeout(_TIMEOUT)
                text, opened, _, _ = socket.recv_fds(ours, keeper.LONGEST, 1)
            reply = json.loads(text)
        except (OSError, ValueError):
            raise Error(f"cannot {aim}: the topology is closed, or does not answer") from None
        if "error" in reply:
            raise Error(f"cannot {aim}: {reply['error']}")
        for descriptor in opened:
            os.set_inheritable(descriptor, False)
        return opened[0] if opened else reply["value"]

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Topology: {', '.join(self.namespaces) or 'empty'}>"


class Namespace:
    """A network stack of the kernel. An `address` has its prefix length, as in 10.0.0.1/24."""

    def __init__(self, topology: Topology, name: str, number: int) -> None:
        self._topology, self.name, self._number = topology, name, number

    def tap(self, name: str, address: str | None = None, *, mac: str | None = None) -> Tap:
        """Give it to a VM as a device. `address` and `mac` are those of the namespace's side."""
        self._ask(f"make the tap {name}", "make tap", name=_checked(name))
        return Tap(self, name).up(address, mac=mac)

    def veth(
        self,
        name: str,
        address: str | None = None,
        *,
        peer: Namespace,
        peer_name: str | None = None,
        peer_address: str | None = None,
    ) -> tuple[Interface, Interface]:
        """A wire to another namespace. Returns this end, and that one."""
        if peer._topology is not self._topology:
            raise Error(f"{peer.name} is a namespace of another topology")
        near, far = Interface(self, _checked(name)), Interface(peer, _checked(peer_name or name))
        other = {"ifname": far.name, "net_ns_fd": peer._number}
        self._netlink(f"make the veth {name}", "link", "add", ifname=name, kind="veth", peer=other)
        return near.up(address), far.up(peer_address)

    def bridge(
        self, name: str, ports: Iterable[Interface] = (), address: str | None = None
    ) -> Interface:
        aim = f"make the bridge {_checked(name)}"
        self._netlink(aim, "link", "add", ifname=name, kind="bridge", br_mcast_snooping=0)
        for port in ports:
            if port.namespace is not self:
                raise Error(f"cannot {aim}: {port.name} is not in {self.name}")
            self._netlink(aim, "link", "set", {"index": port.name, "master": name})
        return Interface(self, name).up(address)

    def route(self, to: str, *, via: str | None = None, device: Interface | None = None) -> None:
        """`to` is a network, or "default"."""
        aim = f"add a route to {to}"
        if not (via or device) or (device and device.namespace is not self):
            raise Error(f"cannot {aim}: give via, or a device of {self.name}")
        anywhere = "::/0" if ":" in (via or "") else "0.0.0.0/0"
        network = _address(anywhere if to == "default" else to).network
        fields = {"gateway": str(_address(via).ip)} if via else {"scope": "link"}
        links = {"oif": device.name} if device else {}
        self._netlink(aim, "route", "add", links, dst=network, **fields)

    def set(self, name: str, value: object) -> None:
        """Writes a file under /proc/sys/net, such as ipv4/ip_default_ttl."""
        if name.startswith("/") or ".." in name.split("/"):
            raise Error(f"{name} is not under /proc/sys/net")
        self._ask(f"set {name}", "set", name=name, value=str(value))

    def socket(
        self, family: int = socket.AF_INET, kind: int = socket.SOCK_STREAM, protocol: int = 0
    ) -> _Socket:
        """An ordinary socket of this process, whose traffic is the namespace's."""
        fields = {"family": family, "kind": kind, "protocol": protocol}
        return _Socket(fileno=self._ask("open a socket", "socket", **fields))

    def run(
        self, command: Sequence[files.PathLike], **options: Any
    ) -> subprocess.CompletedProcess[Any]:
        """As `subprocess.run`."""
        return subprocess.run(self._inside(command), **self._with_defaults(options))

    def start(self, command: Sequence[files.PathLike], **options: Any) -> subprocess.Popen[Any]:
        """As `subprocess.Popen`. The command ends with the topology, at the latest."""
        process = subprocess.Popen(self._inside(command), **self._with_defaults(options))
        self._topology._started.append(process)
        return process

    def _with_defaults(self, options: dict[str, Any]) -> dict[str, Any]:
        """Outside the terminal's process group, reading from the terminal would stop a command."""
        stdin = None if options.get("input") is not None else subprocess.DEVNULL
        return {"stdin": stdin, "process_group": self._topology._keeper.pid, **options}

    def _inside(self, command: Sequence[files.PathLike]) -> list[files.PathLike]:
        if isinstance(command, str) or not command:
            raise Error(f"a command is a list of words, not {command!r}")
        if not self._topology._close.alive:
            raise Error("the topology is closed")
        home = f"/proc/{self._topology._keeper.pid}"
        user = [f"--user={home}/ns/user", "--preserve-credentials"] * self._topology.rootless
        return [_NSENTER.require(), *user, f"--net={home}/fd/{self._number}", "--", *command]

    def _ask(self, aim: str, job: str, **fields: Any) -> Any:
        return self._topology._ask(f"{aim} in {self.name}", job, self._number, **fields)

    def _netlink(
        self,
        aim: str,
        command: str,
        action: str,
        links: dict[str, str] | None = None,
        **fields: Any,
    ) -> None:
        self._ask(aim, "netlink", command=command, action=action, links=links or {}, **fields)

    def __repr__(self) -> str:
        return f"<Namespace {self.name}>"


@dataclass(frozen=True)
class Interface:
    namespace: Namespace
    name: str

    def up(
        self, address: str | None = None, *, mac: str | None = None, mtu: int | None = None
    ) -> Self:
        """Brings it up, as it is when new, with one more address if that is given."""
        aim, this = f"set up {self.name}", {"index": self.name}
        fields = {name: value for name, value in (("address", mac), ("mtu", mtu)) if value}
        self.namespace._netlink(aim, "link", "set", this, state="up", **fields)
        if address:
            given = _address(address)
            length = given.network.prefixlen
            self.namespace._netlink(aim, "addr", "add", this, address=given.ip, prefixlen=length)
        return self

    def down(self) -> None:
        aim, this = f"take down {self.name}", {"index": self.name}
        self.namespace._netlink(aim, "link", "set", this, state="down")


class Tap(Interface):
    def attach(self) -> int:
        """Returns a descriptor for its frames. Only one can be open at a time."""
        descriptor: int = self.namespace._ask(f"open {self.name}", "tap", name=self.name)
        return descriptor


def _checked(name: str) -> str:
    if not (isinstance(name, str) and re.fullmatch(r"\w[\w.-]{0,14}", name, re.ASCII)):
        raise Error(f"a name has 1 to 15 letters, digits, dots or dashes, not {name!r}")
    return name


def _address(text: str) -> ipaddress.IPv4Interface | ipaddress.IPv6Interface:
    try:
        return ipaddress.ip_interface(text)
    except ValueError:
        raise Error(f"{text!r} is not an IP address") from None


def _end(owner: int, requests: socket.socket, started: list[subprocess.Popen[Any]]) -> None:
    """The keeper comes first. Nobody has waited for it, so its number is still the group's."""
    if os.getpid() != owner:  # this is a forked child
        return
    requests.close()
    with suppress(ProcessLookupError):
        os.killpg(started[0].pid, signal.SIGKILL)
    for process in started:
        process.kill()
        process.wait()
