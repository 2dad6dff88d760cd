"""The benchmark's programs are also a test: each engine must agree with the peers on them."""

from contextlib import ExitStack, suppress

import pytest

import unibpf
from unibpf.experiments import Skip, engines
from unibpf.experiments.workloads import workloads


def contenders(workload, held, names):
    made = {}
    for name in names:
        with suppress(Skip):
            made[name] = engines.CONTENDERS[name][1](workload, held)
    return made


def small(name):
    return next(each for each in workloads("tuned", shrink=16) if each.name == name)


@pytest.mark.parametrize("name", ["dispatch", "zones", "track_connections", "sample_headers"])
def test_all_contenders_agree_and_are_timed(name):
    workload = small(name)
    with ExitStack() as held:
        made = contenders(workload, held, engines.CONTENDERS)
        assert len(made) >= len(engines.CONTENDERS) - 1  # Linux needs a privilege
        engines.check(workload, made)
        assert all(len(each.time(workload.packets, 3)) == 3 for each in made.values())


def test_a_contender_with_other_state_is_caught():
    workload = small("bridge")
    with ExitStack() as held:
        made = contenders(workload, held, ["native", "ubpf"])
        made["ubpf"].run(workload.packets[:1])
        with pytest.raises(unibpf.Error, match="ubpf and native disagree"):
            engines.check(workload, made)
