"""Classifier, IPFilter and IPClassifier, whose rules become a BPF program."""

import re
from collections.abc import Callable, Sequence

from unibpf.keywords import nearest
from unibpf.net import values
from unibpf.net.arguments import Arguments
from unibpf.net.classes import element
from unibpf.net.memo import remembered
from unibpf.net.node import Program
from unibpf.net.rules.conditions import Condition, Mistake, Rule, tests_in
from unibpf.net.rules.patterns import read_pattern
from unibpf.net.text import Argument, Place

MAX_RULES = 16_384
MAX_RULE_LENGTH = 16_384
MAX_LENGTH = 4 << 20
MAX_TESTS = 90_000
"""Few enough that a packet can go through them all within the budget of a run."""
LONGEST_CHAIN = 100
"""In tests. A longer one takes more time to build than an index does."""

_ACTIONS = {"allow": 0, "deny": None, "drop": None}


@element("Classifier", ports="1/-", processing="h/h")
def _classifier(arguments: Arguments) -> None:
    _check_outputs(arguments)
    _compile(arguments, lambda number, text: Rule(read_pattern(text), number))


@element("IPClassifier", ports="1/-", processing="h/h")
def _ip_classifier(arguments: Arguments) -> None:
    def read(number: int, text: str) -> Rule:
        return Rule(_expression(_unquote(text), arguments), number)

    _check_outputs(arguments)
    _compile(arguments, read)


@element("IPFilter", ports="1/-", processing="h/h", runs_as="IPClassifier")
def _ip_filter(arguments: Arguments) -> None:
    def read(_: int, text: str) -> Rule:
        text = _unquote(text)
        action = re.split(r"[\s(!]", text, maxsplit=1)[0]
        output = _output(action, len(arguments.node.outputs))
        expression = text.removeprefix(action).rjust(len(text))  # so that its offsets stay true
        return Rule(_expression(expression, arguments), output)

    _compile(arguments, read)


def _expression(text: str, arguments: Arguments) -> Condition:
    from unibpf.net.rules.expressions import read_expression  # rules from the cache need no lark

    return read_expression(text, arguments.addresses)


def _unquote(text: str) -> str:
    if text.isascii() and not re.search(r"[\"'\\]", text):
        return text.strip()
    try:
        return values.string(text).decode(errors="replace").strip()
    except ValueError as wanted:
        raise Mistake(f"a rule must be {wanted}") from None


def _output(action: str, outputs: int) -> int | None:
    try:
        output = _ACTIONS[action] if action in _ACTIONS else values.number()(action)
    except ValueError:
        problem = f"a rule starts with allow, deny, drop or an output, not {action[:80] or 'empty'}"
        raise Mistake(problem + nearest(action, _ACTIONS)) from None
    if output is not None and output >= outputs:
        raise Mistake(f"output {output} is not connected")
    return output


def _check_outputs(arguments: Arguments) -> None:
    node = arguments.node
    if len(node.arguments) != len(node.outputs):
        counts = f"{len(node.arguments)} patterns and {len(node.outputs)} outputs"
        raise arguments.error(f"{node.kind} needs an output for each pattern, but has {counts}")


def _compile(arguments: Arguments, read: Callable[[int, str], Rule]) -> None:
    kind, given = arguments.node.kind, arguments.rest()
    if len(given) > MAX_RULES or sum(len(each.text) for each in given) > MAX_LENGTH:
        raise arguments.error(f"{kind} takes at most {MAX_RULES} rules, of {MAX_LENGTH >> 20} MiB")
    texts, outputs = [each.text for each in given], len(arguments.node.outputs)
    arguments.node.program = remembered(
        lambda: _program(kind, given, read),
        kind,
        texts,
        outputs,
        arguments.addresses.names,
    )


def _program(kind: str, given: Sequence[Argument], read: Callable[[int, str], Rule]) -> Program:
    from unibpf.net.rules.chain import chain
    from unibpf.net.rules.index import index

    rules, tests = [], 0
    for number, argument in enumerate(given):
        try:
            if len(argument.text) > MAX_RULE_LENGTH:
                raise Mistake(f"this rule is longer than the limit of {MAX_RULE_LENGTH} characters")
            rules.append(read(number, argument.text))
            tests += sum(1 for _ in tests_in(rules[-1].condition))
            if tests > MAX_TESTS:
                raise Mistake(f"with this rule, there are more than the limit of {MAX_TESTS} tests")
        except Mistake as mistake:
            raise _place(argument, mistake.offset).error(f"{kind}: {mistake}") from None
    return chain(rules) if tests <= LONGEST_CHAIN else index(rules)


def _place(argument: Argument, offset: int) -> Place:
    """That of the whole argument, if a comment or a $name has moved its text."""
    text, place = argument
    unmoved = place.source.startswith(text[:offset], place.offset)
    return place._replace(offset=place.offset + offset * unmoved)
