"""Elements that know nothing of protocols."""

from unibpf import _native
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.values import number


@element("Null")
@element("Counter")
@element("RoundRobinSwitch", ports="1/1-", processing="h/h")
def _no_arguments(arguments: Arguments) -> None:
    pass


@element("Strip")
@element("Unstrip")
def _strip(arguments: Arguments) -> None:
    arguments.positional("LENGTH", number(_native.MAX_DATA))


@element("Paint")
@element("PaintTee", ports="1/1-2", processing="a/ah")
def _paint(arguments: Arguments) -> None:
    arguments.positional("COLOR", number(255))


@element("Tee", ports="1/1-", processing="h/h")
@element("PullTee", ports="1/1-", processing="l/lh")
def _tee(arguments: Arguments) -> None:
    connected = len(arguments.node.outputs)
    if (wanted := arguments.positional("N", number(), connected)) != connected:
        raise arguments.error(f"it is told to have {wanted} outputs, and has {connected}")
    arguments.node.buffers = connected


@element("HashSwitch", ports="1/1-", processing="h/h")
def _hash_switch(arguments: Arguments) -> None:
    arguments.positional("OFFSET", number(_native.MAX_DATA))
    arguments.positional("LENGTH", number(_native.MAX_DATA, 1))


@element("Queue", "ThreadSafeQueue", "SimpleQueue", ports="1/1-2", processing="h/lh")
def _queue(arguments: Arguments) -> None:
    arguments.node.buffers = arguments.positional("CAPACITY", number(), 1000)
