"""Parses IPFilter's expressions, and joins their tests."""

from __future__ import annotations

import itertools
import re
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

import lark

from unibpf.net.rules import names
from unibpf.net.rules.conditions import AnyOf, Choice, Condition, Mistake, all_of, negation
from unibpf.net.rules.phrases import Phrase, PhraseReader
from unibpf.net.values import Addresses

MAX_DEPTH = 100
_LETTER = r"[\w.\/@:-]"
_NUMERAL = re.compile(rf"(?<!{_LETTER})[0-9]{_LETTER}*")


@cache
def _parser() -> lark.Lark:
    def word(*choices: str) -> str:
        return f"(?:{'|'.join(choices)})(?!{_LETTER})"

    both, either = rf"&&|{word('and')}", rf"\|\||{word('or')}"
    terminals = {
        "BOTH_ENDS.3": rf"{word('src')}\s*(?:{both}|{either})\s*{word('dst', 'dest')}",
        "QUALIFIER.2": word(*names.QUALIFIERS),
        "TRUTH.2": word("true", "false"),
        "NOT.2": f"!(?!=)|{word('not')}",
        "_AND.2": both,
        "_OR.2": either,
        "_IP.2": word("ip"),
        "_MASK.2": word("mask"),
        "_COLON.2": word(":"),
        "WORD": f"(?!{word('and', 'or', ':')}){_LETTER}+",
    }
    grammar = Path(__file__).with_name("expressions.lark").read_text()
    grammar += "".join(f"{name}: /{pattern}/\n" for name, pattern in terminals.items())
    return lark.Lark(grammar, parser="lalr")


@lru_cache(maxsize=4096)
def _shaped(shape: str) -> lark.Tree[lark.Token]:
    """Long lists have few shapes of rule, once each number or address is replaced by its count."""
    return _parser().parse(shape)


class _Filler(PhraseReader):
    """Puts those numbers and addresses back."""

    def __init__(self, addresses: Addresses, numerals: list[str]) -> None:
        super().__init__(addresses)
        self._numerals = numerals

    def read(self, phrase: Phrase) -> Condition:
        return super().read(Phrase(phrase.qualifiers, *map(self._filled, phrase[1:])))

    def _filled(self, word: lark.Token | None) -> lark.Token | None:
        if word and _NUMERAL.match(word):
            return lark.Token(word.type, self._numerals[int(word) - 1])
        return word


def read_expression(text: str, addresses: Addresses) -> Condition:
    if text.strip() in ("", "-", "any", "all"):
        return True
    if "[" not in text:
        numerals, counts = _NUMERAL.findall(text), itertools.count(1)
        shape = _NUMERAL.sub(lambda _: str(next(counts)), text)
        with suppress(lark.UnexpectedInput, Mistake):  # the text itself gives a mistake its place
            return _condition(_shaped(shape), _Filler(addresses, numerals), MAX_DEPTH)
    try:
        tree = _parser().parse(text)
    except lark.UnexpectedInput as problem:
        if isinstance(problem, lark.UnexpectedToken) and problem.token.type == "$END":
            raise Mistake("this rule ends too early", len(text)) from None
        offset = problem.pos_in_stream or 0
        raise Mistake(f"{text[offset:].split()[0][:80]} cannot stand here", offset) from None
    return _condition(tree, PhraseReader(addresses), MAX_DEPTH)


def _condition(tree: Any, reader: PhraseReader, room: int) -> Condition:
    """Goes from left to right, since a test may borrow from the one before it."""
    if not room:
        raise Mistake(f"this rule is nested past the limit of {MAX_DEPTH} levels")
    match tree.data:
        case "truth":
            return bool(tree.children[0] == "true")
        case "test":
            qualifiers, place, mask, comparison = tree.children
            rest = comparison.children if comparison else ()
            return reader.read(Phrase(qualifiers.children, place, mask, *rest))
        case "bare_test":
            mask, comparison = tree.children
            return reader.read(Phrase(None, None, mask, *comparison.children))
        case "negation":
            return negation(_condition(tree.children[1], reader, room - 1))
        case "choice":
            room -= min(len(tree.children) // 2, room) - 1

    parts = [_condition(child, reader, room - 1) for child in tree.children]
    if tree.data != "choice":
        return all_of(parts) if tree.data == "all_of" else AnyOf(tuple(parts))
    while len(parts) > 1:
        parts[-3:] = [Choice(*parts[-3:])]
    return parts[0]
