"""What a guest offers, as it reports it in reply to `bpf-helper-info`."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

from unibpf import files
from unibpf.errors import Error
from unibpf.notebook import displayed


class Argument(IntEnum):
    IGNORED = 0
    ANYTHING = 1
    SIZE = 2
    SIZE_OR_ZERO = 3
    CONTEXT = 4
    MAP = 5
    PROGRAM_MAP = 6
    KEY = 7
    VALUE = 8
    READABLE = 9
    READABLE_OR_NULL = 10
    WRITABLE = 11
    UNSUPPORTED = 12
    # The grammar has no number for these. A trait puts one in the place of UNSUPPORTED.
    RECORD_SIZE = -1
    RECORD = -2
    VALUE_TO_FILL = -3


class Return(IntEnum):
    INTEGER = 0
    VALUE_OR_NULL = 1
    INTEGER_OR_NO_RETURN = 2
    UNSUPPORTED = 3
    RECORD_OR_NULL = -1


_ARGUMENT_OF_TRAIT = {
    "reserves-record": Argument.RECORD_SIZE,
    "takes-record": Argument.RECORD,
    "fills-value": Argument.VALUE_TO_FILL,
}
_KNOWN_TRAITS = {*_ARGUMENT_OF_TRAIT, "moves-packet", "formats", "reads-string", "maps"}

_HEX = "[0-9a-f]{1,8}"
_NAME = "[0-9a-zA-Z_-]{1,256}"
_ABSENT = 0xFFFFFFFF


@dataclass(frozen=True)
class ProgramType:
    id: int
    name: str
    privileged: bool
    context_size: int
    data: int | None
    data_end: int | None
    data_meta: int | None
    wording: str  # exactly as the guest put it; a bundle repeats it


@dataclass(frozen=True)
class Helper:
    id: int
    program_type: int  # 0 for any
    name: str
    arguments: tuple[Argument, ...]
    returns: Return
    traits: frozenset[str]
    map_types: int  # bit N admits map type N; 0 admits all
    wording: str

    @property
    def usable(self) -> bool:
        """Whether this host understands all that the guest says of the helper."""
        checked = [argument for argument in self.arguments if argument != Argument.IGNORED]
        return (
            self.traits <= _KNOWN_TRAITS
            and Argument.UNSUPPORTED not in self.arguments
            and self.returns != Return.UNSUPPORTED
            # PREVAIL checks nothing after an ignored argument.
            and list(self.arguments[: len(checked)]) == checked
        )


@displayed
class Spec:
    """The helpers, program types and map types of a guest. `str(spec)` is the guest's own text."""

    def __init__(self, text: str) -> None:
        lines = (line.strip().partition("=") for line in text.splitlines())
        self._lines = {name: value for name, _, value in lines if name.startswith("bpf-")}
        self._text = "".join(f"{name}={value}\n" for name, value in self._lines.items())

        traits = {i[0]: i[1] for i in self._items("bpf-helper-traits", f"({_HEX})( [ -~]+)")}
        pattern = f"(({_HEX}),({_HEX}):({_NAME})\\(((?:[0-9a-c](?:,[0-9a-c]){{0,4}})?)\\)->([0-3]))"
        self.helpers = tuple(
            _helper(*fields, traits.get(fields[1], ""))
            for fields in self._items("bpf-helper-info", pattern)
        )
        pattern = f"(({_HEX}),({_NAME}):([01]),({_HEX}),({_HEX}),({_HEX}),({_HEX}))"
        types = (_program_type(*fields) for fields in self._items("bpf-prog-type-info", pattern))
        self.program_types = {kind.name: kind for kind in types}
        map_types = self._items("bpf-map-type-info", f"({_HEX}),({_NAME})")
        self.map_types = {int(number, 16): name for number, name in map_types}
        abi = list(self._items("bpf-abi-info", f"({_HEX}),({_NAME})"))
        if len(abi) != 1:
            raise Error("the spec must name exactly one ABI")
        self.abi, self.architecture = int(abi[0][0], 16), abi[0][1]

    def _items(self, line: str, pattern: str) -> Iterator[tuple[str, ...]]:
        if line not in self._lines:
            raise Error(f"the spec has no line {line}")
        for item in filter(None, self._lines[line].split(";")):
            match = re.fullmatch(pattern, item)
            if not match:
                raise Error(f"the spec's line {line} has a malformed entry: {item[:80]}")
            yield match.groups()

    @classmethod
    def load(cls, path: files.PathLike) -> Spec:
        text = files.read(path, 1 << 20).decode("utf-8-sig", errors="replace")
        try:
            return cls(text)
        except Error as error:
            raise Error(f"{path} is not a spec: {error}") from None

    def save(self, path: files.PathLike) -> None:
        files.write(Path(path), str(self).encode())

    def helpers_for(self, program_type: ProgramType) -> dict[int, Helper]:
        return {h.id: h for h in self.helpers if h.program_type in (0, program_type.id)}

    def __str__(self) -> str:
        return self._text

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Spec) and self._lines == other._lines

    def __hash__(self) -> int:
        return hash(frozenset(self._lines.items()))

    def __repr__(self) -> str:
        helpers = len({helper.id for helper in self.helpers})
        return (
            f"<Spec {self.architecture}: program types {', '.join(self.program_types)}; "
            f"{helpers} helpers; {len(self.map_types)} map types>"
        )


def _program_type(wording: str, *fields: str) -> ProgramType:
    number, name, privileged, *layout = fields
    size, *offsets = (int(field, 16) for field in layout)
    data, end, meta = (None if offset == _ABSENT else offset for offset in offsets)
    if size > 1 << 16 or any(size <= offset != _ABSENT for offset in offsets):
        raise Error(f"the spec gives program type {name} an impossible context")
    return ProgramType(int(number, 16), name, privileged == "1", size, data, end, meta, wording)


def _helper(wording: str, *fields: str) -> Helper:
    number, program_type, name, numbers, returned, trait_text = fields
    traits = {name: value for name, _, value in (t.partition("=") for t in trait_text.split())}
    if not re.fullmatch(_HEX, traits.get("maps", "0")):
        raise Error(f"the spec gives helper {name} a malformed list of map types")
    special = next((kind for t, kind in _ARGUMENT_OF_TRAIT.items() if t in traits), None)
    arguments = [Argument(int(digit, 16)) for digit in numbers.split(",") if digit]
    return Helper(
        id=int(number, 16),
        program_type=int(program_type, 16),
        name=name,
        arguments=tuple(special or a if a == Argument.UNSUPPORTED else a for a in arguments),
        returns=Return.RECORD_OR_NULL if "reserves-record" in traits else Return(int(returned)),
        traits=frozenset(traits),
        map_types=int(traits.get("maps", "0"), 16),
        wording=wording + trait_text,
    )
