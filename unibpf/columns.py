"""A table as text."""

from collections.abc import Container, Iterable, Sequence

from unibpf.plain import plain


def columns(rows: Iterable[Sequence[str]], right: Container[int] = ()) -> str:
    """Each cell is made safe to print. `right` are the numbers of the columns of figures."""
    cells = [list(map(plain, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    form = "  ".join(f"{{:{'>' if n in right else '<'}{w}}}" for n, w in enumerate(widths))
    return "\n".join(form.format(*row).rstrip() for row in cells)
