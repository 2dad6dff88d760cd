"""The application of tests/guest, which checks its own results all the time."""

from contextlib import contextmanager
from functools import cache

import unibpf
from tests.support import eventually
from unibpf.experiments import native
from unibpf.guests.machine import default_architecture
from unibpf.guests.settings import Settings

PROBES = "tests/programs/probes.c"
_REPORT = "tests/programs/report.c"
_built = cache(native.build)


def image():
    return _built(f"exercise_in_vm_{default_architecture()}")


class Exercise:
    def __init__(self, guest):
        self.guest = guest
        self._report = guest.load(_REPORT)

    def _ask(self, which):
        return self._report.run(bytes([which])).value

    @property
    def failures(self):
        return self._ask(1)

    @property
    def answer(self):
        """What its hook last returned."""
        return self._ask(2)

    def go_on(self, rounds=20):
        goal = self._ask(0) + rounds
        eventually(lambda: self._ask(0) > goal)

    def watch(self, program, *functions, rounds=20, **options):
        """Attaches one of PROBES for some rounds, and returns it."""
        extension = self.guest.load(PROBES, program, **options).attach(*functions)
        self.go_on(rounds)
        extension.detach()
        return extension


@contextmanager
def running(place):
    """In the built-in guest, or on Linux, where it has vector registers and interrupts."""
    if place == "vm":
        started = unibpf.boot(image(), app="exercise")
    else:
        started = native.serving(_built("exercise_on_linux"), Settings())
    with started as guest:
        exercise = Exercise(guest)
        yield exercise
        exercise.go_on()
        assert exercise.failures == 0
