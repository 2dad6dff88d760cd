"""Turns conditions into steps: tests that each say where to go next. No test is ever copied."""

from __future__ import annotations

from typing import NamedTuple

from unibpf.net.rules.conditions import AllOf, AnyOf, Choice, Condition, Rule, Test

# A target is the number of a step, or RESULT plus an output.
RESULT = 1 << 30
DROP = RESULT + (1 << 29)
NO_MATCH = DROP + 1


class Step(NamedTuple):
    test: Test
    yes: int
    no: int


class Steps(list[Step]):
    """They are added last to first, so each leads only to lower numbers."""

    def add_rule(self, rule: Rule, otherwise: int) -> int:
        """Returns where it starts."""
        result = DROP if rule.output is None else RESULT + rule.output
        return self._add(rule.condition, result, otherwise)

    def _add(self, condition: Condition, yes: int, no: int) -> int:
        match condition:
            case Test() if yes != no:
                self.append(Step(condition, yes, no))
                return len(self) - 1
            case AllOf(parts):
                for part in reversed(parts):
                    yes = self._add(part, yes, no)
                return yes
            case AnyOf(parts):
                for part in reversed(parts):
                    no = self._add(part, yes, no)
                return no
            case Choice(question, then, otherwise):
                no_branch = self._add(otherwise, yes, no)
                return self._add(question, self._add(then, yes, no), no_branch)
        return yes if condition else no


def count_tests(condition: Condition) -> int:
    match condition:
        case AllOf(parts) | AnyOf(parts):
            return sum(map(count_tests, parts))
        case Choice(question, then, otherwise):
            return sum(map(count_tests, (question, then, otherwise)))
    return isinstance(condition, Test)


def low_and_span(test: Test, shift: int = 0) -> tuple[int, int]:
    """It holds if (field << shift) - low <= span, in 32 unsigned bits."""
    low, high = test.low << shift, test.high << shift
    if test.outside:
        low, high = high + 1, low - 1
    return low % 2**32, (high - low) % 2**32
