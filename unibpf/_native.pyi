from collections.abc import Iterable
from os import PathLike
from typing import Any

ABI: int
MAX_INSTRUCTIONS: int
MAX_PROGRAMS: int
MAX_HELPERS: int
MAX_MAPS: int
MAX_PROBES: int
MAX_EXTENSIONS: int
MAX_BUNDLE: int
MAX_DATA: int
MAX_LINE: int
PIECE: int
FRAME_SIZE: int
MAX_FRAMES: int
STACK_TOP: int
TABLE_ENTRY_SIZE: int
GATE_SIZE: int
GATE_OUT_OF_BUDGET: int
GATE_TOO_DEEP: int
GATE_FIRST_HELPER: int
MAGIC: bytes
SECTION_TYPE: int
SECTION_HELPER: int
SECTION_PARTS: int
SECTION_ELEMENT: int
SECTION_NOTES: int
MAX_ELEMENTS: int
MAX_HELD: int
MAX_FRAME: int
MAX_BACKLOG: int
MAX_DEVICES: int
VERIFIED: int
STRICT_DIVISION: int
TERMINATION: int
HARDWARE_ISOLATION: int
WITHOUT_BOX: int
BOX_SPAN: int
BOX_MARGIN: int
NATIVE_STACK: int
MAX_INLINED: int
CURRENT: int
SLOT_VALUE: int
SLOT_SIZE: int
LIGHT_RUN: int
SCOUT: int
MAX_TAIL_CALLS: int
TABLE_OFFSET: int
TABLE_SEED: int
WITHOUT_BUDGET: int
MAP_READ_ONLY: int
MAP_DATA: int

class Runtime:
    def __init__(self, settings: str, /) -> None: ...
    def admit(self, bundle: bytes, engine: str | None, /) -> None: ...
    def exchange(self, typed: bytes, /) -> bytes: ...
    def exchange_records(self, text: bytes, records: bytes) -> tuple[bytes, bytes]: ...

def verify(request: str, code: bytes, /) -> str: ...
def check_code(code: bytes, /) -> tuple[str | None, int, list[int]]: ...
def stamp(paths: Iterable[str | PathLike[str]], /) -> list[tuple[str, int, int, int]]: ...
def bundle_header(key: bytes, sections_size: int, /) -> bytes: ...
def plain_section(type: int, body: str | bytes, /) -> bytes: ...
def claims_section(
    abi: int, checks: int, not_before: int, not_after: int, verifier: str, /
) -> bytes: ...
def map_section(
    name: str,
    type: int,
    key_size: int,
    value_size: int,
    max_entries: int,
    flags: int,
    inner: int | None,
    entries: bytes,
    /,
) -> bytes: ...
def program_section(name: str, code: bytes, /) -> bytes: ...
def native_section(architecture: str, entry: int, code: bytes, /) -> bytes: ...
def part(
    id: int, layout: int, map: int, is_global: bool, offset: int, size: int, name: str, /
) -> bytes: ...
def open_bundle(bundle: bytes, /) -> tuple[bytes, bytes]: ...
def split_sections(sections: bytes, /) -> list[tuple[int, bytes]]: ...
def pipeline_notes(bundle: bytes, /) -> bytes: ...
def pipeline_not_after(bundle: bytes, /) -> int: ...
def parse_bundle(bundle: bytes, /) -> dict[str, Any]: ...

class Merger:
    early: int | None
    failed: int | None
    def __init__(self, next_ex: int, files: list[tuple[int, int, bool]], longest: int) -> None: ...
    def read(self, size: int, now: int | None) -> bytes: ...

def dump_records(dump: int, dumper: int, records: bytes, snaplen: int, nano: bool) -> None: ...
def sort_records(records: bytes) -> dict[tuple[int, int], bytes]: ...
def whole_records(records: bytes, start: int, most: int) -> int: ...
