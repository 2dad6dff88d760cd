"""`unibpf experiment`."""

from argparse import ArgumentParser, Namespace


def add_arguments(parent: ArgumentParser) -> None:
    actions = parent.add_subparsers(dest="action", required=True, metavar="COMMAND")
    add = actions.add_parser("run").add_argument
    add("names", nargs="+", metavar="NAME")
    add("--quick", action="store_true")
    add("--out", default="results")
    add("--param", action="append", default=[])


def main(arguments: Namespace) -> None:
    from unibpf import experiments

    given = dict(each.split("=", 1) for each in arguments.param)
    experiments.run(*arguments.names, out=arguments.out, quick=arguments.quick, parameters=given)
    experiments.plot(arguments.out)
