"""What becomes of unsafe programs, with and without each defence (first thesis, section 6.2)."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import unibpf
from unibpf.experiments import (
    PROGRAMS,
    Claim,
    Exhibit,
    Results,
    Run,
    Table,
)
from unibpf.guests.connection import ENGINES
from unibpf.toolchain import build, elf, source
from unibpf.toolchain.functions import functions

SECONDS = 25, 35
DATA = bytes(range(1, 65))
DENIED, STOPPED, RUNS, CRASHES, FREEZES = (
    "denied",
    "stopped",
    "runs",
    "crashes the VM",
    "freezes the VM",
)


class Setting(NamedTuple):
    engine: str = "native"
    omit: tuple[str, ...] = ()
    verify: bool = False


# The thesis's interpreter checks each access, and has no budget.
THESIS = {
    "Interpreter": Setting("interp", ("budget",)),
    "jit, unprotected": Setting("jit", ("box", "budget")),
    "UniBPF": Setting(verify=True),
}
BOXED = {f"{engine}, box but no verifier": Setting(engine) for engine in ENGINES}
BARE = {f"{engine}, unprotected": Setting(engine, ("box", "budget")) for engine in ENGINES}
SETTINGS = THESIS | BOXED | BARE

# The thesis's table, by our program for each row. What is measured does not depend on it.
_MEANING = {
    "terminated": STOPPED,
    "exploited": RUNS,
    "error ignored": RUNS,
    "system crashed": CRASHES,
    "system freezes": FREEZES,
    "denied": DENIED,
    "accepted": RUNS,
}
PAPER = {
    "out_of_bounds": ("terminated", "exploited", "denied"),
    "null_pointer": ("terminated", "system crashed", "denied"),
    "endless_loop": ("system freezes", "system freezes", "denied"),
    "division_by_zero, by_constant": ("error ignored", "error ignored", "accepted"),
    "division_by_zero, by_register": ("error ignored", "error ignored", "denied"),
    "instruction_type": ("error ignored", "error ignored", "denied"),
    "program_type": ("error ignored", "error ignored", "denied"),
    "helper_type": ("error ignored", "error ignored", "denied"),
}


def _programs(folder: Path) -> dict[str, tuple[Path, str]]:
    found: dict[str, tuple[Path, str]] = {}
    for path in sorted(each for each in folder.glob("*") if each.suffix in source.SUFFIXES):
        obj = elf.read(build.Input.read(path).compile(build.Options()), str(path))
        names = [each.name for each in functions(obj).values() if each.is_program]
        found |= {path.stem + f", {name}" * (len(names) > 1): (path, name) for name in names}
    if not found:
        raise unibpf.Error(f"there are no programs in {folder}")
    return found


def observe(path: Path, name: str, setting: Setting, patience: float) -> tuple[str, str]:
    """What happens, and the details. Each try has a new VM, with the policy that it needs."""
    with unibpf.boot(lab=bool(setting.omit), allow_unverified=not setting.verify) as guest:
        try:
            extension = guest.load(
                path, name, engine=setting.engine, verify=setting.verify, omit=setting.omit
            )
        except unibpf.Denied as denied:
            return DENIED, denied.reason
        if "budget" in setting.omit:  # an emulated interpreter takes seconds to use up a budget
            guest.timeout = patience
        try:
            return RUNS, f"it returns {extension.run(DATA).value:#x}"
        except unibpf.Fault as fault:
            guest.command("ext-list")  # which shows that the guest goes on
            return STOPPED, str(fault)
        except unibpf.Error as error:
            for sign, outcome in (("has stopped", CRASHES), ("has not answered", FREEZES)):
                if sign in str(error):
                    return outcome, " ".join(str(error).split())[-160:]
            raise


def measure(run: Run, programs: str | None = None, patience: float = 1.0) -> None:
    """`programs` is a folder. With no budget, twice `patience` seconds of silence is a freeze."""
    run.need_qemu()
    found = _programs(Path(programs) if programs else PROGRAMS / "security")
    for case in run.cases(found):
        for label, setting in SETTINGS.items():
            run.note(label, observe(*found[case], setting, patience))


def report(results: Results) -> Iterator[Exhibit]:
    facts = results.facts

    def outcomes(name: str, title: str, labels: list[str]) -> Table:
        rows = [[case, *(seen[label][0] for label in labels)] for case, seen in facts.items()]
        return Table(name, title, ["Program", *labels], rows)

    yield outcomes("outcomes", "Each program in a VM", [*THESIS, next(iter(BOXED))])
    yield outcomes("engines", "With no verifier, on each engine", [*BOXED, *BARE])
    yield (
        "Denied: it is not loaded. Stopped: its run is abandoned, and the VM goes on. Runs: it "
        "ends and nothing objects; in the box, it has reached only its own memory. The interpreter "
        "has the box but no verifier and no budget, like the thesis's. Unprotected engines have "
        "none of the three."
    )
    labels = "UniBPF", next(iter(BOXED)), "jit, unprotected"
    rows = [[case, label, *seen[label]] for case, seen in facts.items() for label in labels]
    yield Table("details", "What each said", ["Program", "Setting", "Outcome", "Details"], rows)

    for case, cells in PAPER.items():
        if case in facts:
            seen = [facts[case][label][0] for label in THESIS]
            says, measured = (
                "interpreter: {}; JIT: {}; UniBPF: {}.".format(*each) for each in (cells, seen)
            )
            agrees = seen == [_MEANING[cell] for cell in cells]
            yield Claim("First thesis, section 6.2", f"{case}, {says}", measured, agrees)
