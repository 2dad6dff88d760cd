"""Makes text from a program, a guest or a file safe to show."""


def plain(text: str, *, lines: bool = False) -> str:
    """Spells out every character that a terminal would act on. `lines` keeps line ends."""
    if text.isprintable():
        return text
    kept = "\n" if lines else ""
    return "".join(
        c if c.isprintable() or c == kept else c.encode("unicode_escape").decode()
        for c in text.replace("\t", " ")
    )


def decode(data: bytes) -> str:
    return data.decode(errors="backslashreplace")


def string_at(table: bytes, offset: int) -> str:
    """Up to the next zero byte. Raises ValueError if there is none."""
    return decode(table[offset : table.index(0, offset)])
