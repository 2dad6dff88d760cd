"""Views of a program on its way: denied or verified, signed, loaded and run."""

from __future__ import annotations

from typing import NamedTuple

from unibpf.errors import Denied, Error
from unibpf.guests.extension import Extension, Result
from unibpf.notebook import cells, displayed, maps
from unibpf.notebook.excerpt import excerpt
from unibpf.notebook.markup import (
    BLUE,
    GREEN,
    RED,
    Html,
    badge,
    beside,
    block,
    counted,
    folded,
    join,
    marked,
    mono,
    note,
    table,
    tag,
    title,
)
from unibpf.toolchain import listing
from unibpf.toolchain.bundle import Bundle
from unibpf.toolchain.keys import fingerprint
from unibpf.toolchain.verifier import Verdict
from unibpf.tracing.report import duration

_ROW, _MOST_BYTES = 16, 256


@displayed
class Loaded(NamedTuple):
    """What `%%bpf` says of its extension. The code is in the cell above it."""

    extension: Extension

    def __repr__(self) -> str:
        return repr(self.extension)


def message(heading: str, problem: Error) -> Html:
    first, *rest = cells.named(str(problem)).split("\n")
    return join(title(badge(heading, RED), first), block(rest) if rest else "")


def error(shown: Error) -> Html:
    return message(type(shown).__name__, shown)


def denial(shown: Denied) -> Html:
    lines = [marked(text, RED) if is_it else text for text, is_it in excerpt(shown)]
    return join(
        title(badge("Denied", RED), shown.reason),
        note(cells.named(f"{shown.file}:{shown.line}")) if shown.file else "",
        block(lines) if lines else "",
        note(f"Instruction {shown.instruction}: ", mono(shown.disassembly))
        if shown.disassembly
        else "",
    )


def verdict(shown: Verdict) -> Html:
    if shown.denial:
        return denial(shown.denial)
    cost = f"{duration(shown.seconds * 1e9)} and {shown.memory / 2**20:.1f} MiB"
    size = counted(shown.instructions, "instruction")
    return title(shown.program, badge("safe", GREEN), f"{size}, verified in {cost}")


def _trust(shown: Bundle) -> Html:
    claims = shown.claims
    lacks = {"unverified": not claims.verified, "no box": claims.without_box}
    lacks["no budget"] = claims.without_budget
    warning = ", ".join(words for words, applies in lacks.items() if applies)
    return badge(warning, RED) if warning else badge("verified", GREEN)


def _listing(heading: str, text: str) -> Html:
    lines = [marked(line, BLUE) if line.startswith(";") else line for line in text.split("\n")]
    return join(note(heading), block(lines))


def bundle(shown: Bundle) -> Html:
    claims = {name.replace("_", " "): value for name, value in vars(shown.claims).items()}
    facts = {
        "source": cells.named(shown.file),
        "signed by": fingerprint(shown.key),
        "machine code": ", ".join(shown.architectures),
        "helpers": ", ".join(shown.helpers.values()),
        "maps": ", ".join(each.name for each in shown.maps),
    }
    rows = [(k, "yes" if v is True else v) for k, v in (facts | claims).items() if v]
    return join(
        title(shown.name, badge(shown.type), _trust(shown), counted(len(bytes(shown)), "byte")),
        table(["bundle", ""], rows, tuple),
        folded("Code", _listing("BPF", listing.bpf(shown))),
    )


def summary(shown: Extension) -> Html:
    status, attached = shown.status, shown.attached
    labels = badge(shown.type), badge(shown.engine), _trust(shown.bundle)
    counts = {"run": status.runs, "fault": status.faults, "skipped call": status.skipped}
    counts["dropped event"] = status.dropped
    words = [f"extension {shown.id}", *(counted(n, noun) for noun, n in counts.items() if n)]
    return join(
        title(shown.name, *labels, ", ".join(words)),
        note("Attached to ", mono(", ".join(attached))) if attached else "",
        note(badge("last fault", RED), " ", status.last_fault) if status.last_fault else "",
    )


def loaded(shown: Loaded) -> Html:
    return summary(shown.extension)


def extension(shown: Extension, *, unfolded: bool = True) -> Html:
    code = [_listing("BPF", shown.bpf_listing())]
    if shown.engine != "interp":
        code.append(_listing("Machine code, as it lies in the guest", shown.machine_listing()))
    return join(
        summary(shown),
        maps.overview(shown.maps) if shown.maps else "",
        maps.variables(shown.globals) if shown.globals else "",
        folded("Code", beside(*code), is_open=unfolded),
    )


def result(shown: Result) -> Html:
    rows = []
    for at in range(0, min(len(shown.data), _MOST_BYTES), _ROW):
        row = shown.data[at : at + _ROW]
        text = "".join(chr(byte) if 32 <= byte < 127 else "." for byte in row)
        rows.append(f"{at:04x}  {row.hex(' '):{3 * _ROW}} {text}")
    data = f"{counted(len(shown.data), 'byte')} of data"
    value = join("Returned ", tag("b", str(shown.value)), f" ({shown.value:#x})")
    return join(
        tag("div", value, f" in {duration(shown.ns)}"),
        folded(data, block([*rows, "…"] if len(shown.data) > _MOST_BYTES else rows))
        if rows
        else "",
    )
