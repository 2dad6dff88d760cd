"""From a folder of results to figures, tables and one page that holds them all."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from html import escape
from math import isfinite
from pathlib import Path

from unibpf import files
from unibpf.errors import Error
from unibpf.plain import plain
from unibpf.runner import catalogue, formats, machine
from unibpf.runner.catalogue import Experiment
from unibpf.runner.exhibits import Bars, Claim, Exhibit, Lines, Table
from unibpf.runner.results import Results, is_foreign, make_folder
from unibpf.runner.summaries import METHOD

_VERDICTS = {True: "agrees", False: "disagrees", None: "undecided"}
_LISTING = "unibpf plot 2"
_PAGE = Path(__file__).with_name("report.html")


@dataclass(frozen=True)
class Section:
    """One experiment's part of a report."""

    name: str
    results: Results
    exhibits: list[Exhibit]

    @property
    def claims(self) -> list[Claim]:
        return [each for each in self.exhibits if isinstance(each, Claim)]

    @property
    def warnings(self) -> list[str]:
        results = self.results
        notes = [f"Skipped {what}: {why}" for what, why in results.skipped.items()]
        if not results.complete:
            notes.append(f"Failed: {results.failure}" if results.failure else "Unfinished.")
        if results.settings.get("quick"):
            notes.append("This was a quick run, with too few samples to publish.")
        return notes

    def __str__(self) -> str:
        parts = [f"## {self.name}: {self.results.summary}".rstrip(": ")]
        for each in self.exhibits:
            if isinstance(each, Table):
                parts.append(f"{each.title}\n\n{formats.markdown(each, str)}".rstrip())
            elif isinstance(each, str):
                parts.append(each)
        parts += [
            f"{each.source}: {each.says}\n  Here ({_VERDICTS[each.holds]}): {each.measured}"
            for each in self.claims
        ]
        return plain("\n\n".join(parts + self.warnings), lines=True)


@dataclass(frozen=True, repr=False)
class Report:
    path: Path
    sections: Mapping[str, Section]

    def __str__(self) -> str:
        return "\n\n".join(map(str, self.sections.values()))

    def __repr__(self) -> str:
        return f"<Report at {self.path}: {', '.join(self.sections)}>"


def plot(folder: files.PathLike, *own: files.PathLike) -> Report:
    """Writes `figures`, `tables` and `report.html` into a folder of results, and measures nothing.

    `own` are the files of your own experiments: a result never decides which code runs. Without
    its file, such an experiment keeps the files that its `report` has made of these very results.
    If there are none, it gets a figure and a table for each metric.
    """
    paths = sorted(path for path in Path(folder).glob("*.json") if not is_foreign(path))
    if not paths:
        raise Error(f"there are no results in {folder}")
    loaded = {path.stem: Results.load(path) for path in paths}
    built_in = {each.experiment for each in loaded.values()} & set(catalogue.names())
    known = {each.name: each for each in catalogue.select([*built_in, *own])}
    sections = {
        name: Section(name, results, _exhibits(results, known.get(results.experiment)))
        for name, results in loaded.items()
    }
    body = [*_overview(sections.values())]
    earlier, listed, made = _listing(Path(folder)), dict[str, str](), dict[str, bytes]()
    for section in sections.values():
        fresh: dict[str, bytes] = {}
        body += _publish(section, fresh)
        origin = hashlib.sha256(repr((section.name, asdict(section.results))).encode()).hexdigest()
        given = section.results.experiment in known
        kept = [n for n in earlier if earlier[n] == origin and Path(folder, n).exists()]
        if kept and not given:
            listed |= dict.fromkeys(kept, origin)
            body.append(_tag("p", f"Its file was not given. See also: {', '.join(kept)}"))
        else:
            listed |= dict.fromkeys(fresh, origin if given else "")
            made |= fresh
    _replace(Path(folder), earlier.keys() - listed.keys(), made, listed)
    page = Path(folder, "report.html")
    files.write(page, _PAGE.read_text().replace("<!-- body -->", "\n".join(body)).encode())
    return Report(page, sections)


def _listing(folder: Path) -> dict[str, str]:
    """The last plot's files, each with the digest of its results if their experiment was given."""
    listing = folder / ".plotted"
    lines = listing.read_text(errors="replace").splitlines() if listing.is_file() else []
    found = (re.fullmatch(r"(\w*) ((?:figures|tables)/[^/\0]+\.\w+)", line) for line in lines)
    return {each[2]: each[1] for each in found if each} if lines[:1] == [_LISTING] else {}


def _replace(
    folder: Path, stale: Iterable[str], made: Mapping[str, bytes], listed: Mapping[str, str]
) -> None:
    """What the last plot made must not outlive its results. Other files are the user's."""
    for name in stale:
        (folder / name).unlink(missing_ok=True)
    for name, data in made.items():
        make_folder((folder / name).parent)
        files.write(folder / name, data)
    lines = [_LISTING, *(f"{origin} {name}" for name, origin in listed.items())]
    files.write(folder / ".plotted", "\n".join(lines).encode())


def _by_metric(results: Results) -> Iterator[Exhibit]:
    for number, (metric, grid) in enumerate(results.samples.items(), 1):
        yield Bars(str(number), results.summary or results.experiment, metric, grid)
        yield Table.of(str(number), metric, "Case", grid)


def _exhibits(results: Results, experiment: Experiment | None) -> list[Exhibit]:
    if not (results.samples or results.facts):
        return []
    if not (experiment and hasattr(experiment.module, "report")):
        return list(filter(None, map(_measured, _by_metric(results))))
    try:
        return list(filter(None, map(_measured, experiment.module.report(results))))
    except Exception as error:
        if not results.complete:  # its report may count on what is still missing
            return _exhibits(results, None)
        reason = experiment.explain(error)
        raise Error(f"cannot report on {results.experiment}: {reason}") from error


def _measured(exhibit: Exhibit) -> Exhibit | None:
    """Leaves out what has no samples, so that nothing skipped is drawn as a zero."""
    if not isinstance(exhibit, Exhibit):
        raise Error(f"report yields a Table, Bars, Lines, a Claim or text, not {exhibit!r:.60}")
    if isinstance(exhibit, str | Claim):
        return exhibit
    if not re.fullmatch(r"\w[\w.-]*", exhibit.name):
        raise Error(f"{exhibit.name!r} cannot be part of a file's name")
    if isinstance(exhibit, Table):
        if any(len(row) != len(exhibit.heading) for row in exhibit.rows):
            raise Error(f"a row of the table {exhibit.name} does not fit its heading")
        return exhibit if exhibit.rows else None
    grid = {case: {k: v for k, v in each.items() if v} for case, each in exhibit.grid.items()}
    grid = {case: each for case, each in grid.items() if each}
    for case in grid if isinstance(exhibit, Lines) else ():
        if not _is_number(case):
            raise Error(f"the Lines {exhibit.name} need numbers as cases, not {case!r}; use Bars")
    return replace(exhibit, grid=grid) if grid else None


def _is_number(text: str) -> bool:
    try:
        return isfinite(float(text))
    except (TypeError, ValueError):
        return False


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(plain(text))}</{name}>"


def _claims(title: str, claims: list[Claim]) -> tuple[Table, list[str]]:
    verdicts = [_VERDICTS[each.holds] for each in claims]
    rows = [[c.source, c.says, c.measured, v] for c, v in zip(claims, verdicts, strict=True)]
    return Table("claims", title, ["Source", "The paper", "Here", "Verdict"], rows), verdicts


def _overview(sections: Iterable[Section]) -> Iterator[str]:
    yield _tag("p", METHOD)
    yield "<ul>"
    against = []
    for each in sections:
        verdicts = [_VERDICTS[claim.holds] for claim in each.claims]
        counts = [
            f"{word}: {verdicts.count(word)}" for word in _VERDICTS.values() if word in verdicts
        ]
        counts += [f"skipped: {len(each.results.skipped)}"] * bool(each.results.skipped)
        counts += ["unfinished"] * (not each.results.complete)
        link = _tag("a", each.name, f' href="#{escape(each.name)}"')
        yield f"<li>{link} {_tag('small', ', '.join(counts))}</li>"
        against += [claim for claim in each.claims if claim.holds is False]
    yield "</ul>"
    if against:
        yield formats.html(*_claims("Where these results and the papers disagree", against))


def _publish(section: Section, made: dict[str, bytes]) -> Iterator[str]:
    """Adds its files to `made`, and gives its part of the page."""
    # Only now, since matplotlib would add to the memory and the start-up of what is measured.
    from unibpf.runner import figures

    def write(kind: str, name: str, contents: Mapping[str, bytes]) -> None:
        for suffix, data in contents.items():
            made[f"{kind}/{section.name}-{name}.{suffix}"] = data

    def table(table: Table, classes: Iterable[str] = ()) -> str:
        write(
            "tables", table.name, {k: make(table).encode() for k, make in formats.BY_SUFFIX.items()}
        )
        return formats.html(table, list(classes))

    results = section.results
    caption, others = f"{machine.caption(results.machine)}.", list[str]()
    caption += " A quick run." * bool(results.settings.get("quick"))
    yield _tag("h2", section.name, f' id="{escape(section.name)}"')
    yield _tag("p", results.summary)
    yield from (_tag("p", each, ' class="warning"') for each in section.warnings)
    if section.claims:
        yield table(*_claims("Beside the papers", section.claims))
    for each in section.exhibits:
        if isinstance(each, Bars | Lines):
            drawn = figures.draw(each, caption, others)
            write("figures", each.name, drawn)
            source = f"data:image/png;base64,{b64encode(drawn['png']).decode()}"
            yield f'<img alt="{escape(plain(each.title))}" src="{source}">'
        elif not isinstance(each, Claim):
            yield table(each) if isinstance(each, Table) else _tag("p", each)
    conditions = {"started": results.started, "seconds": results.seconds, **results.conditions()}
    rows = [[name, str(value)] for name, value in conditions.items()]
    yield f"<details>{_tag('summary', f'Measured on {machine.caption(results.machine)}')}"
    yield f"{formats.html(Table('', '', ['Condition', 'Value'], rows))}</details>"
