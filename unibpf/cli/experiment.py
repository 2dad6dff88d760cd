"""`unibpf experiment`."""

from argparse import ArgumentParser, Namespace

from unibpf.errors import Error
from unibpf.plain import plain


def add_arguments(parent: ArgumentParser) -> None:
    actions = parent.add_subparsers(dest="action", required=True, metavar="COMMAND")

    def action(name: str, summary: str) -> ArgumentParser:
        command = actions.add_parser(name, help=summary, description=summary)
        command.add_argument("--json", action="store_true", help="report as JSON")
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


def _show(arguments: Namespace, text: str, facts: object) -> None:
    import json

    print(json.dumps(facts) if arguments.json else plain(text, lines=True))


def _list(arguments: Namespace) -> None:
    from unibpf import experiments

    lines, facts = [], {}
    for each in experiments.available():
        facts[each.name] = {"summary": each.summary, "parameters": each.parameters}
        settings = (f"{k}={'' if v is None else v}" for k, v in each.parameters.items())
        lines.append(f"{each.name:17}{each.summary}")
        lines += [f"{'':19}--param {' '.join(settings)}"] * bool(each.parameters)
    _show(arguments, "\n".join(lines), facts)


def _plot(arguments: Namespace, only: list[str] | None = None) -> None:
    from dataclasses import asdict

    from unibpf import experiments

    report = experiments.plot(arguments.out, *arguments.names)
    shown = [each for name, each in report.sections.items() if only is None or name in only]
    facts = {
        each.name: {"claims": list(map(asdict, each.claims)), "skipped": each.results.skipped}
        for each in shown
    }
    text = "\n\n".join([*map(str, shown), f"The report is {report.path}"])
    _show(arguments, text, {"report": str(report.path), "experiments": facts})


def _run(arguments: Namespace) -> None:
    from unibpf import experiments

    for each in arguments.param:
        if "=" not in each:
            raise Error(f"--param takes NAME=VALUE, not {each}")
    options = {
        name: getattr(arguments, name) for name in ("out", "quick", "cpus", "seed", "overwrite")
    }
    parameters = dict(each.split("=", 1) for each in arguments.param)
    try:
        results = experiments.run(*arguments.names, parameters=parameters, **options)
    except experiments.Failed as failed:
        report = experiments.plot(arguments.out, *arguments.names)
        raise Error(f"{failed}\nAll that was finished is in {report.path}") from None
    _plot(arguments, list(results))


def main(arguments: Namespace) -> None:
    {"list": _list, "run": _run, "plot": _plot}[arguments.action](arguments)
