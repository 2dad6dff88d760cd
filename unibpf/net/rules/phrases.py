"""Gives one test of an expression, such as `src tcp port & 0xff00 > 1023`, its meaning."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from lark import Token

from unibpf.keywords import nearest
from unibpf.net import values
from unibpf.net.rules import names
from unibpf.net.rules.conditions import (
    LONGEST_PACKET,
    AllOf,
    AnyOf,
    Condition,
    Field,
    Mistake,
    equal,
    negation,
    within,
)

_ALL = 0xFFFFFFFF
_LAST_POSITION = LONGEST_PACKET - 64  # leaves room for the IP header and the field
_NUMBER = re.compile(r"0[xb]\w+|\d+", re.I)
_BYTES = re.compile(r"\[(\w+)(?:([:,])(\w+))?\]")
_FIRST_FRAGMENT = equal(Field(6, 2, 0x1FFF), 0)
_FLAGS = {
    "frag": equal(Field(6, 2, 0x3FFF), 0, outside=True),
    "unfrag": equal(Field(6, 2, 0x3FFF), 0),
    "ect": equal(names.FIELDS["ect"], 0, outside=True),
    "ce": equal(names.FIELDS["ect"], 3),
}
_PORTS = {"src": Field(0, 2, 0xFFFF, transport=True), "dst": Field(2, 2, 0xFFFF, transport=True)}
_ADDRESSES = {"src": 12, "dst": 16}
_WORDS = (*names.QUALIFIERS, *names.PORTS, *names.TCP_FLAGS, *names.ICMP_TYPES)
_WORDS += ("ip", "and", "or", "not", "mask", "true", "false")


class Phrase(NamedTuple):
    qualifiers: Sequence[Token] | None
    place: Token | None
    mask: Token | None
    relation: Token | None = None
    value: Token | None = None
    netmask: Token | None = None


@dataclass
class _Topic:
    """What a test is about."""

    subject: str | None = None
    field: Field | None = None
    protocol: int | None = None
    ends: str | None = None
    """src, dst, and, or."""


class PhraseReader:
    """For the tests of one rule, in their order."""

    def __init__(self, addresses: values.Addresses) -> None:
        self._addresses = addresses
        self._previous = _Topic()

    def read(self, phrase: Phrase) -> Condition:
        words = [*(phrase.qualifiers or ()), *filter(None, phrase[1:])]
        try:
            topic = _qualified(phrase)
            if not topic.subject:
                _infer(topic, phrase, self._previous if phrase.qualifiers is None else _Topic())
            condition = self._condition(topic, phrase)
        except ValueError as problem:
            raise Mistake(str(problem), words[0].start_pos if words else 0) from None
        self._previous = topic
        return negation(condition) if sum(w.type == "NOT" for w in words) % 2 else condition

    def _condition(self, topic: _Topic, phrase: Phrase) -> Condition:
        subject = topic.subject or ""
        if phrase.netmask and subject != "net":
            raise ValueError("mask follows the address of a net")
        if subject == "proto":
            return _protocol_test(topic, phrase)
        if owners := names.OWNERS.get(subject):
            topic.protocol = topic.protocol or owners[0]
            if topic.protocol not in owners:
                raise ValueError(f"{_protocol_name(topic.protocol)} has no {subject}")

        field = topic.field = topic.field or names.FIELDS.get(subject)
        guards = [_is_protocol(topic.protocol)]
        if subject == "port" or (field and field.transport):
            guards.append(_FIRST_FRAGMENT)

        if subject in _FLAGS and not (phrase.mask or phrase.value):
            test = _FLAGS[subject]
        elif subject in ("host", "net"):
            test = self._address_test(topic, phrase)
        elif subject == "port":
            tests = {end: _compare(port, subject, phrase) for end, port in _PORTS.items()}
            test = _at_ends(topic, tests, _relation(phrase))
        elif not field:
            raise ValueError(f"{subject} takes no value; put `and` before the next test")
        elif subject == "opt":
            if phrase.mask or _relation(phrase) != "==":
                raise ValueError("opt takes no mask or comparison; use not")
            flags = _number(phrase.value, subject, field.mask)
            test = equal(field._replace(mask=flags), flags)
        else:
            test = _compare(field, subject, phrase)
        return AllOf((*guards, test))

    def _address_test(self, topic: _Topic, phrase: Phrase) -> Condition:
        word, relation = phrase.value, _relation(phrase)
        if not word:
            raise ValueError(f"{topic.subject} needs an address")
        if relation not in ("==", "!="):
            raise ValueError(f"addresses are compared with == or !=, not {relation}")
        if not phrase.netmask and topic.subject == "host" and self._is_network(word):
            if "host" in (phrase.qualifiers or ()):
                raise Mistake(f"{word[:80]} is a network, not a host", word.start_pos)
            topic.subject = "net"
        if topic.subject == "host" or phrase.netmask:
            address, mask = self._ip(word), self._ip(phrase.netmask) if phrase.netmask else _ALL
        else:
            address, mask = self._network(word)
        if given := phrase.mask:
            mask = _number(given, "a mask", _ALL) if _NUMBER.fullmatch(given) else self._ip(given)
        tests = {
            end: equal(Field(offset, 4, mask), address, outside=relation == "!=")
            for end, offset in _ADDRESSES.items()
        }
        return _at_ends(topic, tests, relation)

    def _is_network(self, word: Token) -> bool:
        """A name is, unless it also has an address in that network, as 10.0.0.1/8 gives it."""
        if "/" in word or not word.strip("0123456789."):
            return "/" in word
        network = address = None
        with suppress(ValueError):
            network = self._addresses.interface(word).network
            address = self._addresses.ip(word)
        return bool(network and network.prefixlen < 32 and address in (None, network[0].packed))

    def _ip(self, word: Token) -> int:
        try:
            return int.from_bytes(self._addresses.ip(word))
        except ValueError as wanted:
            raise _unknown(word, wanted) from None

    def _network(self, word: Token) -> tuple[int, int]:
        """A mask with dots may have any bits set."""
        address, _, mask = word.partition("/")
        dotted = "." in mask
        try:
            network = self._addresses.interface(f"{address}/32" if dotted else word)
        except ValueError as wanted:
            raise _unknown(word, wanted) from None
        return int(network), self._ip(word.update(value=mask)) if dotted else int(network.netmask)


def _unknown(word: Token, wanted: ValueError) -> Mistake:
    what, semicolon, hint = str(wanted).partition(";")
    if word in _WORDS:
        return Mistake(f"{word} cannot stand here", word.start_pos)
    hint = semicolon + hint or ("" if word[0].isdigit() else nearest(word, _WORDS))
    return Mistake(f"{word[:80]} is not {what} or a word of the language{hint}", word.start_pos)


@lru_cache(maxsize=1024)
def _said_by(qualifiers: tuple[Token, ...]) -> _Topic:
    topic, seen = _Topic(), dict[str, Token]()
    for word in qualifiers:
        if word == "ether":
            raise Mistake(
                "ether is not supported, since these rules see a packet from its IP header on; "
                "match Ethernet addresses with a Classifier",
                word.start_pos,
            )
        if word.type == "NOT":
            continue
        if word in names.SUBJECTS:
            role, topic.subject = "subject", str(word)
        elif word in names.PROTOCOLS:
            role, topic.protocol = "protocol", names.PROTOCOLS[word]
        elif word.type == "BOTH_ENDS":
            role, topic.ends = "ends", "and" if re.search("and|&&", word) else "or"
        else:
            role, topic.ends = "ends", "src" if word == "src" else "dst"
        if seen.setdefault(role, word) != word:
            raise Mistake(f"one test cannot have both {seen[role]} and {word}", word.start_pos)
    return topic


def _qualified(phrase: Phrase) -> _Topic:
    topic = _Topic(**vars(_said_by(tuple(phrase.qualifiers or ()))))
    if phrase.place:
        if topic.subject:
            raise ValueError(f"{topic.subject} takes no [POS:LEN]")
        topic.subject = "[POS:LEN]"
        topic.field = _bytes_at(phrase.place)._replace(transport=topic.protocol is not None)
    return topic


def _bytes_at(place: Token) -> Field:
    found, number = _BYTES.fullmatch("".join(place.split())), values.number(_LAST_POSITION)
    try:
        offset, second = (number(found[1]), number(found[3] or "1")) if found else (0, 0)
    except ValueError as wanted:
        raise Mistake(f"each part of {place[:80]} must be {wanted}", place.start_pos) from None
    size = second - offset + 1 if found and found[2] == "," else second
    if not 1 <= size <= 4:
        problem = f"{place[:80]} must be [POS] or [POS:LEN], with a LEN from 1 to 4"
        raise Mistake(problem, place.start_pos)
    return Field(offset, size, 256**size - 1)


def _infer(topic: _Topic, phrase: Phrase, previous: _Topic) -> None:
    """A test that does not name its subject takes it from its value, or from the test before."""
    word = phrase.value
    if not word:
        if topic.protocol is None:
            raise ValueError("this test says nothing to look for")
        topic.subject = "proto"
    elif _NUMBER.fullmatch(word):
        if previous.subject in (None, "host", "net", "opt", "frag", "unfrag", "ce"):
            raise Mistake(f"say what {word[:80]} is, as in port {word[:80]}", word.start_pos)
        topic.subject, topic.field = previous.subject, previous.field
        if topic.field and topic.field.transport:
            topic.protocol = previous.protocol
    elif meanings := [subject for subject, known in names.VALUES.items() if word in known]:
        fitting = [each for each in meanings if topic.protocol in names.OWNERS.get(each, ())]
        fitting = fitting or [each for each in meanings if each == previous.subject] or meanings
        if len(fitting) > 1:
            raise Mistake(f"say port {word} or icmp type {word}", word.start_pos)
        topic.subject = fitting[0]
    else:
        topic.subject = "net" if phrase.netmask else "host"

    if topic.subject in ("host", "net", "port", "opt"):
        topic.ends = topic.ends or previous.ends
    if topic.subject == "port":
        topic.protocol = topic.protocol or previous.protocol


def _protocol_name(number: int) -> str:
    known = (name for name, each in names.PROTOCOLS.items() if each == number)
    return next(known, f"protocol {number}")


def _is_protocol(number: int | None) -> Condition:
    if number == names.TCP_OR_UDP:
        return AnyOf((_is_protocol(names.TCP), _is_protocol(names.UDP)))
    return number is None or number == names.ANY_TRANSPORT or equal(names.FIELDS["proto"], number)


def _protocol_test(topic: _Topic, phrase: Phrase) -> Condition:
    field, named = names.FIELDS["proto"], topic.protocol
    if phrase.mask or _relation(phrase) != "==":
        if named is not None:
            raise ValueError("a protocol is compared as in ip proto != tcp")
        return _compare(field, "proto", phrase)
    if phrase.value or named is None:
        topic.protocol = names.PROTOCOLS.get(phrase.value or "") or _number(
            phrase.value, "proto", field.mask
        )
    if topic.protocol == names.ANY_TRANSPORT:
        raise ValueError("transp needs a field, as in transp[0:2]")
    if named not in (None, topic.protocol):
        raise ValueError("this test names two protocols")
    return _is_protocol(topic.protocol)


def _relation(phrase: Phrase) -> str:
    if phrase.mask and not phrase.value:
        return "!="  # to 0
    return "==" if phrase.relation in (None, "=") else str(phrase.relation)


def _number(word: Token | None, subject: str, highest: int) -> int:
    if not word:
        raise ValueError(f"{subject} needs a value")
    known = names.VALUES.get(subject, {})
    try:
        return values.number(highest)(str(known.get(word, word)))
    except ValueError as wanted:
        problem = f"{subject} takes {wanted}{' or a name' * bool(known)}, not {word[:80]}"
        raise Mistake(problem + nearest(word, known.keys() - {word}), word.start_pos) from None


def _compare(field: Field, subject: str, phrase: Phrase) -> Condition:
    unit, relation = field.mask & -field.mask, _relation(phrase)
    highest = field.mask // unit
    if phrase.mask:
        field = field._replace(mask=_number(phrase.mask, "this mask", highest) * unit)
        if not field.mask:
            raise Mistake("a mask of 0 leaves nothing to compare", phrase.mask.start_pos)
        if not phrase.value:
            return equal(field, 0, outside=True)
    if relation in ("==", "!="):
        return equal(field, _number(phrase.value, subject, highest) * unit, relation == "!=")
    value = _number(phrase.value, subject, _ALL) * unit
    least = value if relation in (">=", "<") else value + unit
    return within(field, least, field.mask, outside=relation in ("<", "<="))


def _at_ends(topic: _Topic, tests: dict[str, Condition], relation: str) -> Condition:
    """In Click, != < and <= deny their opposite at both ends together, which swaps and with or."""
    topic.ends = topic.ends or "or"
    if topic.ends in tests:
        return tests[topic.ends]
    either = (topic.ends == "or") != (relation in ("!=", "<", "<="))
    return (AnyOf if either else AllOf)(tuple(tests.values()))
