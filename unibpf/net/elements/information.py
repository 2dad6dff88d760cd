"""Classes that only inform: AddressInfo, ScheduleInfo and DriverManager."""

from unibpf.net import text, values
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element


@element("AddressInfo", ports="0/0")
def _address_info(arguments: Arguments) -> None:
    def define(entry: str) -> None:
        name, *addresses = text.words(entry) or [""]
        if not addresses:
            raise ValueError("a name and its addresses")
        for address in addresses:
            arguments.addresses.define(name, address)

    arguments.each(define, "each entry")


@element("ScheduleInfo", ports="0/0")
def _schedule_info(arguments: Arguments) -> None:
    """Every source gets one wave in turn, so the shares are only checked."""

    def check(entry: str) -> None:
        name, *share = text.words(entry) or [""]
        arguments.element(name)
        if len(share) != 1 or not share[0].replace(".", "", 1).isdigit():
            raise ValueError("an element's name and its share")

    arguments.each(check, "each entry")


@element("DriverManager", ports="0/0")
def _driver_manager(arguments: Arguments) -> None:
    """The host follows this script; see unibpf/guests/driver.py."""

    def step(instruction: str) -> list[object]:
        verb, *rest = text.words(instruction) or [""]
        if verb in ("wait", "wait_time", "wait_for") and len(rest) == 1:
            return ["wait", values.seconds(rest[0])]
        if verb in ("wait", "pause", "wait_stop", "wait_pause") and len(rest) <= 1:
            return ["pause", values.number()(rest[0]) if rest else 1]
        if verb in ("print", "read") and len(rest) == 1 and rest[0][0] not in "\"'":
            name, _, counter = rest[0].rpartition(".")
            return [verb, arguments.element(name).name, counter]
        if verb == "print":
            return ["say", values.string(" ".join(rest)).decode(errors="replace")]
        if verb in ("stop", "end") and not rest:
            return ["stop"]
        raise ValueError("wait [TIME], pause [N], print, read or stop")

    if "DriverManager" in arguments.context.tables:
        raise arguments.error("a pipeline has one DriverManager")
    arguments.context.tables["DriverManager"] = arguments.each(step, "an instruction")
