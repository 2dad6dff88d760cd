"""A few rules become a chain of branches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path

from unibpf.net.node import Program
from unibpf.net.rules.conditions import Rule
from unibpf.net.rules.steps import DROP, RESULT, Step, Steps, low_and_span


def chain(rules: Sequence[Rule]) -> Program:
    """It is assembly, which is quick to build, and has the one shape that is known to verify."""
    steps, start = Steps(), DROP
    for rule in reversed(rules):
        start = steps.add_rule(rule, start)
    code = ";".join(_lines(steps, start))
    return Program(Path(__file__).with_name("chain.S"), options={"cflags": [f"-DCHAIN={code}"]})


def _lines(steps: Steps, start: int) -> Iterator[str]:
    reached = {start}
    yield f"goto .L{start}"
    for number in reversed(range(len(steps))):
        if number in reached:
            reached |= {steps[number].yes, steps[number].no}
            yield f".L{number}: {_macro(steps[number])}"
    yield from (f".L{each}: result {each - RESULT}" for each in sorted(reached) if each >= RESULT)


def _macro(step: Step) -> str:
    offset, size, mask, transport = step.test.field
    low, span = low_and_span(step.test)
    numbers = ", ".join(map(str, (int(transport), offset, size, mask, low, span)))
    return f"step {numbers}, .L{step.yes}, .L{step.no}"
