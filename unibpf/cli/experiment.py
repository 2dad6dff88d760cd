"""`unibpf experiment`."""

from argparse import Namespace
from dataclasses import asdict

from unibpf import experiments
from unibpf.cli import values
from unibpf.cli.output import report
from unibpf.errors import Error


def _list(arguments: Namespace) -> None:
    lines, facts = [], {}
    for each in experiments.available():
        facts[each.name] = {"summary": each.summary, "parameters": each.parameters}
        settings = (f"{k}={'' if v is None else v}" for k, v in each.parameters.items())
        lines.append(f"{each.name:17}{each.summary}")
        lines += [f"{'':19}--param {' '.join(settings)}"] * bool(each.parameters)
    report(arguments, "\n".join(lines), **facts)


def _plot(arguments: Namespace, only: list[str] | None = None) -> None:
    plotted = experiments.plot(arguments.out, *arguments.names)
    shown = [each for name, each in plotted.sections.items() if only is None or name in only]
    facts = {
        each.name: {"claims": list(map(asdict, each.claims)), "skipped": each.results.skipped}
        for each in shown
    }
    text = "\n\n".join([*map(str, shown), f"The report is {plotted.path}"])
    report(arguments, text, report=str(plotted.path), experiments=facts)


def _run(arguments: Namespace) -> None:
    options = {
        name: getattr(arguments, name) for name in ("out", "quick", "cpus", "seed", "overwrite")
    }
    parameters = values.parse_pairs(arguments.param, "--param")
    try:
        results = experiments.run(*arguments.names, parameters=parameters, **options)
    except experiments.Failed as failed:
        plotted = experiments.plot(arguments.out, *arguments.names)
        raise Error(f"{failed}\nAll that was finished is in {plotted.path}") from None
    _plot(arguments, list(results))


def main(arguments: Namespace) -> None:
    {"list": _list, "run": _run, "plot": _plot}[arguments.action](arguments)
