"""One bar for a whole run, with the time that is left."""

import sys
from collections.abc import Mapping
from time import monotonic

from tqdm import tqdm

from unibpf.plain import plain


class Progress:
    """`expected` has each experiment's usual seconds. Without a terminal, each gets one line."""

    def __init__(self, expected: Mapping[str, float]) -> None:
        self._expected, self._start = expected, monotonic()
        self._shares = dict.fromkeys(expected, 0.0)
        self._resumed: dict[str, float] = {}
        self._bar = tqdm(
            total=1,
            bar_format="{percentage:3.0f}% |{bar:20}| {desc}",
            disable=None,
            leave=False,
            miniters=0,
        )

    def say(self, text: str) -> None:
        tqdm.write(plain(text, lines=True), file=sys.stderr)

    def begin(self, name: str, verb: str) -> None:
        self.say(f"{name}: {verb}; {self._left()}")

    def show(self, name: str, share: float, case: str) -> None:
        self._resumed.setdefault(name, share)
        self._shares[name] = share
        self._bar.set_description_str(plain(f"{self._left()}: {name} {case}"), refresh=False)
        self._bar.update(self._seconds(self._shares) / sum(self._expected.values()) - self._bar.n)

    def _seconds(self, shares: Mapping[str, float]) -> float:
        return sum(self._expected[name] * share for name, share in shares.items())

    def _left(self) -> str:
        """The usual pace counts as a tenth of a run, so that the first guesses are not wild."""
        total, done = sum(self._expected.values()), self._seconds(self._shares)
        earned = max(done - self._seconds(self._resumed), 0)
        pace = (monotonic() - self._start + total / 10) / (earned + total / 10)
        return f"about {tqdm.format_interval((total - done) * pace)} left"

    def close(self) -> None:
        self._bar.close()
