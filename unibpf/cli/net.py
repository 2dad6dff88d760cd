"""`unibpf net`: one function for each of its commands."""

from __future__ import annotations

import json
import sys
from argparse import Namespace

import unibpf
from unibpf.cli import chosen, values
from unibpf.cli.output import report
from unibpf.cli.stopping import until_stopped
from unibpf.errors import Error
from unibpf.guests import devices
from unibpf.guests.element import BPFElement
from unibpf.guests.pipeline import Pipeline
from unibpf.net import bundle, control, drawing, tap
from unibpf.net.graph import Configuration
from unibpf.plain import plain
from unibpf.toolchain.bundle import Claims, save


def _parameters(arguments: Namespace) -> dict[str, str]:
    return values.parse_pairs(arguments.parameters, "a pipeline")


def _show_counters(pipeline: Pipeline, arguments: Namespace) -> None:
    if arguments.json:
        counters = {name: each.counters._asdict() for name, each in pipeline.items()}
        print(json.dumps({"status": "ok", "elements": counters}))
    elif arguments.counters:
        print(pipeline, file=sys.stderr)
    else:  # a packet that no rule has asked to drop is never lost in silence
        for name, each in pipeline.items():
            for reason, count in each.counters.drops.items():
                if reason not in ("discarded", "filtered"):
                    print(f"{name} dropped {count}: {reason}", file=sys.stderr)


def _connect(arguments: Namespace, names: dict[str, int]) -> dict[int, devices.Device]:
    """A device with a name means the tap of that name, unless --device says otherwise."""
    connected = devices.numbered(chosen.devices(arguments), names)
    for number in connected.keys() - names.values():
        raise Error(f"the configuration has no device {number}")
    for name, number in names.items():
        if number in connected:
            continue
        if not (name.isdigit() or arguments.local) and tap.exists(name):
            connected[number] = devices.Device(name)
        else:
            cause = "" if name.isdigit() or arguments.local else ", since no tap has that name"
            advice = "Leave out --local" if arguments.local else f"Give --device {name}=TAP"
            text = f"Device {name} is not connected to anything{cause}: it receives nothing, and"
            print(plain(f"{text} what it sends goes nowhere. {advice}."), file=sys.stderr)
    return connected


def run(arguments: Namespace) -> None:
    seconds = values.parse_duration(arguments.duration) if arguments.duration else None
    given = bundle.read(arguments.configuration, _parameters(arguments))
    plan = bundle.notes_of(given)
    arguments.local |= not (plan["devices"] or arguments.socket or chosen.hardware(arguments))
    connected = {} if arguments.socket else _connect(arguments, plan["devices"])
    if isinstance(given, Configuration):
        connected = devices.with_macs(connected, given.parameters)
    with chosen.guest(arguments, devices=connected) as guest:
        pipeline = guest.load_pipeline(
            given if isinstance(given, Configuration) else arguments.configuration
        )
        for name in (each["name"] for each in plan["elements"] if each.get("dump")):
            element: BPFElement = pipeline[name]
            print(
                element.bpf_listing() if element.engine == "interp" else element.machine_listing(),
                file=sys.stderr,
            )
        with until_stopped():
            if plan["devices"]:
                print("The pipeline is running. Ctrl-C ends it.", file=sys.stderr)
            pipeline.run(seconds, lambda line: print(line, file=sys.stderr), keep=False)
        for event in guest.events():
            print(event, file=sys.stderr)
        _show_counters(pipeline, arguments)


def graph(arguments: Namespace) -> None:
    source = drawing.dot(
        drawing.of(Configuration.read(arguments.configuration, _parameters(arguments)))
    )
    if not arguments.output:
        return print(source)
    return drawing.save(source, arguments.output)


def sign(arguments: Namespace) -> None:
    configuration = Configuration.read(arguments.configuration, _parameters(arguments))
    spec = chosen.spec(arguments)
    claims = Claims(spec.abi, not_after=values.parse_moment(arguments.expires))
    save(arguments.output, bundle.sign(configuration, spec, chosen.key(arguments), claims))
    print(plain(f"{arguments.output}: a pipeline of {len(configuration.nodes)} elements, signed"))


def reconfigure(arguments: Namespace) -> None:
    host, _, port = arguments.address.partition(":")
    if port and not (port.isascii() and port.isdigit()):
        raise Error(f"an address is HOST or HOST:PORT, not {arguments.address}")
    timeout = values.parse_duration(arguments.timeout)
    unibpf.reconfigure(
        host,
        arguments.id,
        arguments.bundle,
        port=int(port or control.PORT),
        key=chosen.key(arguments),
        timeout=timeout,
    )
    text = f"Element {arguments.id} now runs {arguments.bundle}."
    report(arguments, text, status="ok", message=text)
