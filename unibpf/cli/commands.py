"""One function for each command. It returns the exit status, or None for success."""

from __future__ import annotations

import os
import shutil
from argparse import Namespace
from pathlib import Path

import unibpf
from unibpf import _native, files, tools
from unibpf.cli import chosen, values
from unibpf.cli.output import cost, report
from unibpf.cli.stopping import until_stopped
from unibpf.errors import Denied, Error
from unibpf.guests.settings import Settings
from unibpf.plain import plain
from unibpf.toolchain import keys


def _data(arguments: Namespace) -> bytes:
    if arguments.data_file:
        return files.read(arguments.data_file, _native.MAX_DATA)
    return values.parse_hex(arguments.hex) if arguments.hex else os.fsencode(arguments.data or "")


def run(arguments: Namespace) -> None:
    data, options = _data(arguments), chosen.options(arguments)
    program = arguments.program, arguments.name
    with (
        chosen.guest(arguments) as guest,
        guest.load(
            *program, engine=arguments.engine, verify=not arguments.no_verify, **options
        ) as ext,
    ):
        try:
            result = ext.run(data, repeat=arguments.repeat, port=arguments.port)
        finally:
            events = [event for event in guest.events(ext) if event.kind != "fault"]
            if events and not arguments.json:
                print("\n".join(map(str, events)))
    changed = f"\nThe data is now: {result.data.hex()}" if result.data != data else ""
    report(
        arguments,
        f"BPF program returned: {result.value}. Took: {result.ns:.0f} ns{changed}",
        status="ok",
        value=result.value,
        ns=result.ns,
        data=result.data.hex(),
        events=[{"kind": each.kind, "map": each.map, "text": each.text} for each in events],
    )


def verify(arguments: Namespace) -> None:
    program = arguments.program, arguments.name
    if arguments.log and arguments.json:
        raise Error("the log is text, so --log cannot go with --json")
    try:
        verdict = unibpf.verify(*program, spec=chosen.spec(arguments), **chosen.options(arguments))
    except Denied as denied:
        if arguments.log:
            print(plain(denied.log, lines=True))
        if denied.verdict and not arguments.json:
            print(plain(str(denied.verdict)))
        raise
    log = verdict.log() if arguments.log else ""
    report(arguments, f"{log}{verdict}", status="ok", **cost(verdict))


def sign(arguments: Namespace) -> None:
    output = Path(arguments.output)
    bundle = unibpf.sign(
        arguments.program,
        arguments.name,
        spec=chosen.spec(arguments),
        key=chosen.key(arguments),
        verify=not arguments.no_verify,
        not_before=values.parse_moment(arguments.not_before),
        not_after=values.parse_moment(arguments.expires),
        **(chosen.options(arguments) | {"architectures": arguments.arch}),
    )
    bundle.save(output)
    key, end = keys.fingerprint(bundle.key), bundle.claims.not_after
    state = "verified" if bundle.claims.verified else "not verified"
    report(
        arguments,
        f"{output}: {bundle.name}, {state}, signed with key {key}"
        + (f", expires {end}" if end else ""),
        status="ok",
        bundle=str(output),
        program=bundle.name,
        verified=bundle.claims.verified,
        key=bundle.key.hex(),
        expires=end and end.isoformat(),
    )


def spec(arguments: Namespace) -> None:
    print(chosen.spec(arguments), end="")


def keygen(arguments: Namespace) -> None:
    passphrase = None
    if arguments.passphrase:
        passphrase = os.environ.get("UNIBPF_PASSPHRASE")
        if not passphrase and (passphrase := chosen.ask("Passphrase: ")) != chosen.ask("Again: "):
            raise Error("the two passphrases differ")
        if not passphrase:
            raise Error("the passphrase is empty")
    key = keys.Key.create(arguments.path, passphrase)
    private, public = arguments.path, f"{arguments.path}.pub"
    text = f"Made key {keys.fingerprint(key.public)}: {private} signs, and guests trust {public}"
    report(arguments, text, status="ok", private=private, public=public, key=key.public.hex())


def boot(arguments: Namespace) -> None:
    from unibpf.guests import machine, qemu, remote

    hardware = machine.Machine(**chosen.hardware(arguments))
    settings = Settings(**chosen.settings(arguments, arguments.key))
    vm = qemu.Vm(hardware, settings, detach=arguments.detach)
    remote.wait_until_up(vm)
    lines = [
        f"The guest is up. Use it with: unibpf shell -u {vm.socket}",
        *chosen.describe_ports(hardware.ports),
        f"Stop it with: {f'kill {vm.pid}' if arguments.detach else 'Ctrl-C'}",
    ]
    facts = {"socket": str(vm.socket), "pid": vm.pid, "ports": hardware.ports}
    if arguments.detach:
        report(arguments, "\n".join(lines), status="ok", **facts)
        vm.disown()
        return
    with until_stopped():
        report(arguments, "\n".join(lines), status="ok", **facts)
        vm.wait()
        raise Error(
            f"the guest has stopped. Its last output was:\n{vm.log().decode(errors='replace')}"
        )


def shell(arguments: Namespace) -> int:
    from unibpf.cli.shell import Shell, converse

    with chosen.guest(arguments) as guest:
        return converse(Shell(guest, arguments.engine))


def trace(arguments: Namespace) -> None:
    from unibpf.cli.trace import watch

    watch(arguments)


def net(arguments: Namespace) -> None:
    from unibpf.cli import net

    getattr(net, arguments.action)(arguments)


def image(arguments: Namespace) -> None:
    from unibpf.cli import image

    getattr(image, arguments.action)(arguments)


def experiment(arguments: Namespace) -> None:
    from unibpf.cli import experiment

    experiment.main(arguments)


def fleet(arguments: Namespace) -> int:
    from unibpf.cli import fleet

    return int(getattr(fleet, arguments.action)(arguments))


def state(arguments: Namespace) -> None:
    from unibpf.cli import state

    getattr(state, arguments.action)(arguments)


def sdk(arguments: Namespace) -> None:
    folder = Path(arguments.folder)
    try:
        if folder.exists() and any(folder.iterdir()):
            raise Error(f"{folder} is not empty, so nothing is written there")
        shutil.copytree(tools.BUILT / "sdk", folder, dirs_exist_ok=True)
    except OSError as error:
        raise Error(f"cannot write {folder}: {error.strerror or error}") from None
    print(plain(f"{folder} is now a Unikraft library. Add it to your application's libraries."))


def doctor(arguments: Namespace) -> int:
    from unibpf.guests.machine import accelerator

    found = {tool.name: tool.locate() for tool in tools.TOOLS}
    missing = {tool.name: tool.advice for tool in tools.TOOLS if not found[tool.name]}
    rows = [f"{name}: {path or f'MISSING; {missing[name]}'}" for name, path in found.items()]
    speed = {
        "kvm": "KVM",
        "tcg": "emulation, as there is no usable KVM; times in a VM will be slow",
    }
    rows.append(f"VMs run under {speed[accelerator()]}")
    status = "error" if missing else "ok"
    facts = {"found": found, "missing": missing, "accelerator": accelerator()}
    report(arguments, "\n".join(rows), status=status, **facts)
    return 2 if missing else 0
