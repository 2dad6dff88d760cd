"""Verify, compile, sign and run eBPF programs in a running unikernel.

with unibpf.boot() as guest:
    ext = guest.load("programs/hash.c")
    print(ext.run(b"Hello").value)
"""

from importlib import import_module

__version__ = "0.1.0"

# Each name is imported on first use, so that `import unibpf` and `unibpf --help` are quick.
_HOMES = {
    "errors": ("Denied", "Error", "Fault", "MissingFunction", "MissingKey"),
    "fleet.fleet": ("Fleet",),
    "fleet.outcome": ("RolloutFailed",),
    "guests.batch": ("Batch",),
    "guests.devices": ("Device",),
    "guests.events": ("Event",),
    "guests.extension": ("Extension", "Result"),
    "guests.guest": ("Guest",),
    "guests.local": ("local",),
    "guests.maps": ("Map", "Queue"),
    "guests.pipeline": ("Pipeline",),
    "guests.element": ("Counters", "Element"),
    "guests.remote": ("boot", "connect"),
    "guests.targets": ("Hook",),
    "net.cable": ("Cable", "HostCable"),
    "net.graph": ("Configuration",),
    "net.control": ("reconfigure",),
    "net.pcap": ("Packet",),
    "net.topology": ("Topology",),
    "offline": ("sign", "verify"),
    "state.replica": ("Replica",),
    "state.snapshot": ("Snapshot",),
    "toolchain.bundle": ("Bundle", "Claims"),
    "toolchain.ctype": ("Struct",),
    "toolchain.keys": ("Key",),
    "toolchain.spec": ("Spec",),
    "toolchain.verifier": ("Verdict", "Verifier"),
    "tracing.trace": ("Trace",),
}

TYPE_CHECKING = False
if TYPE_CHECKING:
    from unibpf.errors import Denied as Denied
    from unibpf.errors import Error as Error
    from unibpf.errors import Fault as Fault
    from unibpf.errors import MissingFunction as MissingFunction
    from unibpf.errors import MissingKey as MissingKey
    from unibpf.fleet.fleet import Fleet as Fleet
    from unibpf.fleet.outcome import RolloutFailed as RolloutFailed
    from unibpf.guests.batch import Batch as Batch
    from unibpf.guests.devices import Device as Device
    from unibpf.guests.element import Counters as Counters
    from unibpf.guests.element import Element as Element
    from unibpf.guests.events import Event as Event
    from unibpf.guests.extension import Extension as Extension
    from unibpf.guests.extension import Result as Result
    from unibpf.guests.guest import Guest as Guest
    from unibpf.guests.local import local as local
    from unibpf.guests.maps import Map as Map
    from unibpf.guests.maps import Queue as Queue
    from unibpf.guests.pipeline import Pipeline as Pipeline
    from unibpf.guests.remote import boot as boot
    from unibpf.guests.remote import connect as connect
    from unibpf.guests.targets import Hook as Hook
    from unibpf.net.cable import Cable as Cable
    from unibpf.net.cable import HostCable as HostCable
    from unibpf.net.control import reconfigure as reconfigure
    from unibpf.net.graph import Configuration as Configuration
    from unibpf.net.pcap import Packet as Packet
    from unibpf.net.topology import Topology as Topology
    from unibpf.offline import sign as sign
    from unibpf.offline import verify as verify
    from unibpf.state.replica import Replica as Replica
    from unibpf.state.snapshot import Snapshot as Snapshot
    from unibpf.toolchain.bundle import Bundle as Bundle
    from unibpf.toolchain.bundle import Claims as Claims
    from unibpf.toolchain.ctype import Struct as Struct
    from unibpf.toolchain.keys import Key as Key
    from unibpf.toolchain.spec import Spec as Spec
    from unibpf.toolchain.verifier import Verdict as Verdict
    from unibpf.toolchain.verifier import Verifier as Verifier
    from unibpf.tracing.trace import Trace as Trace
else:
    __all__ = sorted(name for names in _HOMES.values() for name in names)

    def __getattr__(name):
        for home, names in _HOMES.items():
            if name in names:
                globals()[name] = getattr(import_module(f"unibpf.{home}"), name)
                return globals()[name]
        raise AttributeError(f"module 'unibpf' has no attribute {name!r}")

    def __dir__():
        return [*__all__, "__version__"]

    def load_ipython_extension(shell):
        import_module("unibpf.notebook.magic").register(shell)
