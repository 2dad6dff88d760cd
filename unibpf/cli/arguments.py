"""What the command line accepts."""

from argparse import ArgumentParser, _ActionsContainer
from collections.abc import Callable

from unibpf import __version__


def _commands(parent: ArgumentParser, dest: str = "action") -> Callable[[str, str], ArgumentParser]:
    """Gives the function that adds one, by its name and its summary."""
    group = parent.add_subparsers(dest=dest, required=True, metavar="COMMAND")
    return lambda name, summary: group.add_parser(name, help=summary, description=summary)


def _json(command: _ActionsContainer) -> None:
    command.add_argument("--json", action="store_true", help="report as JSON")


def _engine(command: ArgumentParser) -> None:
    command.add_argument("--engine", default="native", choices=("native", "jit", "interp"))


def _program(command: ArgumentParser) -> None:
    add = command.add_argument
    add("program", help="C or assembly source, or a BPF object")
    add("name", nargs="?", help="its function or section, if the file has several programs")
    _json(command)
    add = command.add_argument_group("building").add_argument
    add("--set", action="append", default=[], metavar="NAME=VALUE", help="set a global first")
    add("-I", action="append", default=[], metavar="DIR", help="look for headers here too")
    add("-D", action="append", default=[], metavar="MACRO[=VALUE]", help="define a macro")
    add("--isolation", choices=("box", "hardware"), default="box", help="hardware adds the CPU's")
    add = command.add_argument_group("verifying").add_argument
    add("--strict-division", action="store_true", help="deny a divisor that may be zero")
    add("--require-termination", action="store_true", help="deny a loop not proved to end")
    add("--time-limit", type=float, metavar="SECONDS", help="for the verifier (default: 30)")
    add("--memory-limit", type=int, metavar="MIB", help="for the verifier (default: 2048)")


def _spec(command: ArgumentParser) -> None:
    group = command.add_mutually_exclusive_group()
    group.add_argument("--spec", metavar="FILE", help="a spec saved by `unibpf spec`")
    group.add_argument("-u", "--socket", help="take the spec from the VM at this debug socket")


def _key(command: ArgumentParser) -> None:
    command.add_argument("--key", metavar="FILE", help="the private key (default: your own)")


def _policy(group: _ActionsContainer) -> None:
    add = group.add_argument
    add("--trust", action="append", metavar="FILE", help="trust this key, in place of --key")
    add("--budget", type=int, metavar="N", help="instructions that one run may take")
    add("--allow-unverified", action="store_true", help="admit signed, unverified programs")
    add("--lab", action="store_true", help="admit anything that is signed")


def _vm(command: ArgumentParser) -> None:
    _key(command)
    group = command.add_argument_group("a new guest")
    add = group.add_argument
    add("--image", metavar="FILE", help="boot this; with -u, the image that is running")
    add("--arch", help="x86_64 or aarch64 (default: the image's, or the host's)")
    add("--app", metavar="NAME", help="run an application of the built-in guest: httpd")
    add("--command-line", metavar="TEXT", help="for the image")
    add("--initrd", metavar="FILE", help="for the image")
    add("--forward", action="append", type=int, metavar="PORT", help="of the guest, to loopback")
    add(
        "--device",
        action="append",
        metavar="DEVICE=TAP[,mac=MAC]",
        help="connect a pipeline's device, by number or name, to a tap that exists",
    )
    add("--share", metavar="DIR", help="a folder that the guest can read")
    add("--memory", type=int, metavar="MIB", help="of the VM (default: 256)")
    _policy(group)


def _guest(command: ArgumentParser, *, engines: bool = True) -> None:
    group = command.add_mutually_exclusive_group()
    group.add_argument(
        "-u", "--socket", help="use the VM at this debug socket, ssh://HOST/SOCKET or exec:COMMAND"
    )
    group.add_argument("--local", action="store_true", help="use a guest in this process")
    if engines:
        _engine(command)
    _vm(command)


def _net(parent: ArgumentParser) -> None:
    new = _commands(parent)

    def action(name: str, summary: str, *, configured: bool = True) -> ArgumentParser:
        command = new(name, summary)
        if configured:
            command.add_argument(
                "configuration", metavar="CONFIG", help="a file in Click's language"
            )
            command.add_argument(
                "parameters", nargs="*", metavar="NAME=VALUE", help="for a $NAME in it"
            )
        return command

    run = action("run", "run a pipeline: in a VM if it has devices, and otherwise in this process")
    run.add_argument("--duration", metavar="TIME", help="stop after this long")
    run.add_argument("--counters", action="store_true", help="show every element's at the end")
    run.add_argument("--json", action="store_true", help="report the counters as JSON")
    _guest(run, engines=False)

    graph = action("graph", "check a pipeline and draw it")
    graph.add_argument("-o", "--output", metavar="FILE", help="ending in .svg, .png, .pdf or .dot")

    sign = action("sign", "verify a pipeline's programs, and sign it all into a bundle")
    sign.add_argument("-o", "--output", required=True, metavar="BUNDLE")
    sign.add_argument("--expires", metavar="WHEN", help="as in 90m, 12h, 30d or 2030-01-31")
    _spec(sign)
    _key(sign)

    reconfigure = action(
        "reconfigure", "have a Control element replace a program", configured=False
    )
    add = reconfigure.add_argument
    add("address", metavar="HOST[:PORT]", help="of the Control element (default port: 4444)")
    add("id", type=int, metavar="ID", help="of the BPF element")
    add("bundle", metavar="BUNDLE", help="its path in the guest's shared folder")
    add("--timeout", default="10s", metavar="TIME", help="for each reply (default: 10s)")
    _json(reconfigure)
    _key(reconfigure)


def _fleet(parent: ArgumentParser) -> None:
    new = _commands(parent)

    def action(name: str, summary: str) -> ArgumentParser:
        command = new(name, summary)
        add = command.add_argument
        add("fleet", metavar="FLEET", help="a TOML file that lists the guests")
        add("--record", metavar="DIR", help="of the rollouts (default: FLEET.record)")
        add("--parallel", type=int, default=16, metavar="N", help="guests at once (default: 16)")
        add(
            "--timeout", default="10s", metavar="TIME", help="for a guest or a check (default: 10s)"
        )
        return command

    rollout = action("rollout", "put a program on canaries and then on all, or roll back")
    _program(rollout)
    _key(rollout)
    add = rollout.add_argument
    add("--replace", metavar="NAME", help="this element or program (default: its namesake)")
    add("--attach", action="append", default=[], metavar="TARGET", help="a function or a hook")
    add("--canaries", type=int, default=1, metavar="N", help="for each spec (default: 1)")
    add("--watch", default="5s", metavar="TIME", help="each wave for faults (default: 5s)")
    add("--check", metavar="COMMAND", help="must succeed for each guest, named in $UNIBPF_GUEST")
    _engine(rollout)

    rollback = action("rollback", "undo the last rollout, finished or not")
    _json(rollback)

    status = action("status", "show what runs where, and which guests restarted or drifted")
    status.add_argument(
        "--sum", action="append", default=[], metavar="NAME", help="add up this map or global"
    )
    form = status.add_mutually_exclusive_group()
    _json(form)
    form.add_argument("--prometheus", action="store_true", help="in Prometheus's text format")


def _state(parent: ArgumentParser) -> None:
    new = _commands(parent)

    def action(
        name: str, summary: str, *, guest: bool = True, store: bool = False
    ) -> ArgumentParser:
        command = new(name, summary)
        add = command.add_argument
        if guest:
            add("-u", "--socket", required=True, help="the VM's debug socket, or its address")
            add("extension", metavar="EXTENSION", help="the name of its element or its program")
        if store:
            add("--store", metavar="URL", help="as in redis://HOST (default: $UNIBPF_STORE)")
            add("--group", required=True, help="of the guests that share these maps")
        _json(command)
        return command

    save = action("save", "write an extension's maps and globals to a snapshot")
    save.add_argument("names", nargs="*", metavar="NAME", help="only these maps and globals")
    save.add_argument("-o", "--output", dest="file", required=True, metavar="FILE")
    restore = action("restore", "put a snapshot back, all of it or nothing")
    restore.add_argument("file", metavar="FILE")

    add = action("replicate", "keep maps in step with a group's", store=True).add_argument
    add("maps", nargs="+", metavar="MAP")
    add("--name", required=True, help="of this replica in the group")
    add("--interval", default="50ms", metavar="TIME", help="between rounds (default: 50ms)")
    promote = action("promote", "make a replica the one that publishes", guest=False, store=True)
    promote.add_argument("name", metavar="NAME")


def _contents(command: ArgumentParser) -> None:
    add = command.add_argument
    add("programs", nargs="*", metavar="PROGRAM[:NAME]", help="to load at boot")
    add(
        "--pipeline", metavar="CONFIG", help="a Click configuration or its bundle, to start at boot"
    )
    add("--param", action="append", default=[], metavar="NAME=VALUE", help="for a $NAME in it")
    add("--hook", action="append", default=[], metavar="HOOK=PROGRAM", help="attach it at boot")
    add("--later", action="append", default=[], metavar="PROGRAM", help="only what this needs")
    _engine(command)
    add("--with", action="append", default=[], dest="keep", metavar="PART", help="or a pattern")
    add(
        "--without",
        action="append",
        default=[],
        metavar="WAY",
        help="mmio, virtio-console, pci or uart",
    )


def _image(parent: ArgumentParser) -> None:
    new = _commands(parent)

    def action(name: str, summary: str) -> ArgumentParser:
        command = new(name, summary)
        command.add_argument("--arch", help="x86_64 or aarch64 (default: the host's)")
        command.add_argument("--app", metavar="NAME", help="to start at boot: httpd")
        _json(command)
        return command

    analyze = action("analyze", "report what programs and a pipeline need of the built-in guest")
    _contents(analyze)
    analyze.add_argument("--graph", metavar="FILE", help="ending in .svg, .png, .pdf or .dot")

    build = action("build", "link a built-in guest with only that, and with its keys and bundles")
    _contents(build)
    build.add_argument("-o", "--output", required=True, metavar="IMAGE")
    _key(build)
    _policy(build.add_argument_group("what the guest admits"))

    export = action("export", "write what libvirt, KubeVirt or urunc needs to run an image")
    add = export.add_argument
    add("image", nargs="?", metavar="IMAGE", help="(default: the built-in guest)")
    add("--format", required=True, choices=("libvirt", "kubevirt", "urunc"))
    add("--out", required=True, metavar="DIR", help="a new or empty folder")
    add("--name", default="unibpf", help="of the domain, VM or pod")
    add("--network", action="append", default=[], metavar="NAME[,mac=MAC]", help="of each card")
    add("--repository", help="where the container image will be pushed")
    add("--memory", type=int, default=256, metavar="MIB", help="of the VM (default: 256)")
    add("--command-line", default="", metavar="TEXT", help="for the image")
    add("--initrd", metavar="FILE", help="for the image")
    _key(export)
    _policy(export.add_argument_group("what the guest admits"))


def _experiment(parent: ArgumentParser) -> None:
    new = _commands(parent)

    def action(name: str, summary: str) -> ArgumentParser:
        _json(command := new(name, summary))
        return command

    action("list", "name the experiments and their parameters")

    add = action("run", "measure, and then plot; a run that was interrupted goes on").add_argument
    add("names", nargs="+", metavar="NAME", help="an experiment, all, or the path of your own")
    add("--quick", action="store_true", help="take few samples, to see that it works")
    add("--out", default="results", metavar="DIR", help="for the results (default: results)")
    add("--param", action="append", default=[], metavar="[EXPERIMENT.]NAME=VALUE")
    add("--cpus", metavar="LIST", help="run only on these, as in 0,2-3")
    add("--seed", type=int, default=1, metavar="N", help="for orders and workloads (default: 1)")
    add("--overwrite", action="store_true", help="replace results that are already there")

    add = action("plot", "make figures, tables and report.html from results").add_argument
    add("out", metavar="DIR", help="the folder of a run")
    add("names", nargs="*", metavar="FILE", help="your own experiments, for their `report`")


def parser() -> ArgumentParser:
    top = ArgumentParser(
        prog="unibpf",
        description="Verify, compile, sign and run eBPF programs in a running unikernel.",
        epilog="It exits 0 on success, 1 when a program is denied or stopped, and 2 on bad input.",
    )
    top.add_argument("--version", action="version", version=f"unibpf {__version__}")
    command = _commands(top, "command")

    run = command("run", "run a program or a bundle once, by default in a new VM")
    _program(run)
    data = run.add_mutually_exclusive_group()
    data.add_argument("--data", metavar="TEXT", help="what the program runs on")
    data.add_argument("--hex", help="the same, in hex")
    data.add_argument("--data-file", metavar="FILE", help="the same, from a file")
    run.add_argument("--repeat", type=int, default=1, metavar="N", help="time the mean of N runs")
    run.add_argument("--port", type=int, default=0, help="that the packet came in on")
    run.add_argument("--no-verify", action="store_true", help="needs --allow-unverified")
    _guest(run)

    verify = command("verify", "say whether a program is safe")
    _program(verify)
    _spec(verify)
    verify.add_argument("--log", action="store_true", help="print the verifier's full log")

    sign = command("sign", "verify and compile a program, and sign it into a bundle")
    _program(sign)
    _spec(sign)
    _key(sign)
    sign.add_argument("-o", "--output", required=True, metavar="BUNDLE")
    sign.add_argument("--expires", metavar="WHEN", help="as in 90m, 12h, 30d or 2030-01-31")
    sign.add_argument(
        "--arch", action="append", default=[], help="compile for this one; may be repeated"
    )
    sign.add_argument("--not-before", metavar="WHEN", help="when it becomes valid")
    sign.add_argument("--no-verify", action="store_true", help="only for --allow-unverified guests")

    spec = command("spec", "print a guest's spec, to save for --spec")
    spec.add_argument("-u", "--socket", help="of the VM here (default: the built-in runtime's)")

    keygen = command("keygen", "make a signing key")
    keygen.add_argument("path", help="for the private key; the public key gets .pub added")
    keygen.add_argument(
        "--passphrase", action="store_true", help="ask for one, and encrypt the key"
    )
    _json(keygen)

    boot = command("boot", "start a VM and print its debug socket")
    boot.add_argument("--detach", action="store_true", help="leave it running and return")
    _json(boot)
    _vm(boot)

    _guest(command("shell", "type commands at a guest, by default a new VM"))

    trace = command("trace", "count, time and log calls of a guest's functions")
    add = trace.add_argument
    add("functions", nargs="+", metavar="FUNCTION", help="a name, or a pattern such as 'tcp_*'")
    add("--latency", action="store_true", help="time each call, and show a histogram")
    add("--log", action="store_true", help="show each call with its arguments")
    add("--slower-than", metavar="TIME", help="keep only calls that take longer, as in 5ms")
    add(
        "--by",
        metavar="EXPRESSION",
        help="group by an argument or a field, as in c->cmd->fullname; str(...) reads it as text",
    )
    add("--duration", metavar="TIME", help="stop after this long (default: at Ctrl-C)")
    add("--json", action="store_true", help="print a line of JSON each second, and for each call")
    _guest(trace)

    _net(command("net", "run, draw, sign and reconfigure Click pipelines"))

    _image(command("image", "build specialised images, and export them"))

    _experiment(command("experiment", "measure, and reproduce the papers' figures"))
    _fleet(command("fleet", "roll a program out to many guests, and see what runs where"))
    _state(command("state", "save, restore and replicate an extension's maps"))

    sdk = command("sdk", "write the runtime as a Unikraft library")
    sdk.add_argument("folder", metavar="DIR", help="a new or empty folder")

    doctor = command("doctor", "name each missing tool, and how to get it")
    _json(doctor)
    return top
