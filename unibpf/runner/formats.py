"""A table as Markdown, CSV, LaTeX and HTML. Its text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from html import escape

from unibpf.plain import plain
from unibpf.runner.exhibits import Table
from unibpf.runner.summaries import Estimate

_LATEX = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # which would be arguments of the line's end before them
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "µ": r"\textmu{}"}
    | {
        '"': r"\texttt{\char34}",
        "`": r"\textasciigrave{}",
        "\N{GREEK SMALL LETTER MU}": r"\textmu{}",
    }
)
# pdflatex stops at a character that its default fonts lack.
_NOT_IN_LATEX = re.compile(
    r"[^ -~¡-ž\u2010-\u2016\u2018\u2019“”†‡•…‰€™←-↓\u03bc]|[«»ÐÞðþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]"
)
_LONGEST_UNWRAPPED = 40


def _lines(table: Table, quote: Callable[[str], str]) -> list[list[str]]:
    return [[quote(plain(str(cell))) for cell in row] for row in (table.heading, *table.rows)]


def _numeric(table: Table) -> list[bool]:
    columns = range(len(table.heading))
    return [any(isinstance(row[n], Estimate) for row in table.rows) for n in columns]


def _for_markdown(text: str) -> str:
    return re.sub(r"[\\`*<\[|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", text)


def markdown(table: Table, quote: Callable[[str], str] = _for_markdown) -> str:
    """The columns line up, so it also serves a terminal."""
    heading, *rows = _lines(table, quote)
    widths = [min(max(3, *map(len, column)), 48) for column in zip(heading, *rows, strict=True)]
    lines = heading, ["-" * width for width in widths], *rows
    return "".join(f"| {' | '.join(map(str.ljust, cells, widths))} |\n" for cells in lines)


def _inert(text: str) -> str:
    """A spreadsheet would take it for a formula."""
    return f"'{text}" if re.match(r"\s*([=+@]|-(?![\d.,]*$))", text) else text


def comma_separated(table: Table) -> str:
    """A measured column becomes three, of unrounded numbers."""
    numeric, (heading, *texts) = _numeric(table), _lines(table, _inert)

    def cells(row: Sequence[str], text: Sequence[str]) -> Iterator[object]:
        for cell, shown, wide in zip(row, text, numeric, strict=True):
            yield from (
                cell.numbers if isinstance(cell, Estimate) else [shown, "", ""][: 1 + 2 * wide]
            )

    ends = [("", ", low", ", high")[: 1 + 2 * wide] for wide in numeric]
    out = io.StringIO()
    writer = csv.writer(out)
    writer.writerow(name + end for name, own in zip(heading, ends, strict=True) for end in own)
    writer.writerows(map(cells, table.rows, texts))
    return out.getvalue()


def _for_latex(text: str) -> str:
    spelled = _NOT_IN_LATEX.sub(lambda found: found[0].encode("unicode_escape").decode(), text)
    return re.sub(r"([-',])(?=\1)", r"\1\\kern0pt", spelled.translate(_LATEX))  # no ligature


def _latex_columns(table: Table) -> Iterator[str]:
    for numeric, cells in zip(_numeric(table), zip(*_lines(table, str), strict=True), strict=True):
        wraps = max(map(len, cells)) > _LONGEST_UNWRAPPED
        yield "r" if numeric else r">{\raggedright\arraybackslash}p{16em}" if wraps else "l"


def latex(table: Table) -> str:
    """Long text wraps, and a table that is still wider than the line shrinks to fit it."""
    heading, *rows = (" & ".join(row) + r" \\" for row in _lines(table, _for_latex))
    start = [
        f"% {plain(table.title)}",
        r"% It needs \usepackage{array,booktabs,graphicx}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{''.join(_latex_columns(table))}}}",
    ]
    body = r"\toprule", heading, r"\midrule", *rows, r"\bottomrule"
    return "\n".join([*start, *body, r"\end{tabular}}", ""])


def html(table: Table, classes: Sequence[str] = ()) -> str:
    """`classes` has one for each row."""
    heading, *rows = _lines(table, escape)
    body = "".join(
        f'<tr class="{kind}"><td>{"</td><td>".join(row)}</td></tr>\n'
        for row, kind in zip(rows, classes or [""] * len(rows), strict=True)
    )
    return (
        f"<div><table><caption>{escape(plain(table.title))}</caption>\n"
        f"<tr><th>{'</th><th>'.join(heading)}</th></tr>\n{body}</table></div>"
    )


BY_SUFFIX = {"md": markdown, "csv": comma_separated, "tex": latex}
