"""For `isolation`: algorithms that verifiers find hard, as in HIVE's complexity table."""

import binascii
import ctypes
import errno
import hashlib
import os
import struct
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest.mock import patch

from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20

import unibpf
from unibpf.experiments import (
    Claim,
    Exhibit,
    Results,
    Run,
    Table,
    linux,
    peers,
    spread,
    timed,
)
from unibpf.toolchain import source

FILE = Path(__file__).parent / "bpf/algorithms.c"
SIZE = 256
RUN, LOAD = "An algorithm's run, µs", "An algorithm's load, ms"
ACCEPTS = "accepts"


def _primes(below: int) -> list[int]:
    return [n for n in range(2, below) if all(n % divisor for divisor in range(2, n))]


def _arc4(data: bytes) -> int:
    box, j, stream = list(range(256)), 0, bytearray()
    for i in range(256):
        j = (j + box[i] + data[i % 16]) % 256
        box[i], box[j] = box[j], box[i]
    j = 0
    for i in (n % 256 for n in range(1, len(data) + 1)):
        j = (j + box[i]) % 256
        box[i], box[j] = box[j], box[i]
        stream.append(box[(box[i] + box[j]) % 256])
    return int.from_bytes(stream[-8:], "little")


def _chacha(data: bytes) -> int:
    encrypted = Cipher(ChaCha20(data[:32], bytes(16)), None).encryptor().update(data)
    return int(sum(word for (word,) in struct.iter_unpack("<I", encrypted)))


def _digest(name: str, data: bytes) -> int:
    return int.from_bytes(hashlib.new(name, data).digest()[:8], "little")


def _polynomial(data: bytes) -> int:
    return sum(c * pow(31, n, 1000003) for n, c in enumerate(reversed(data))) % 1000003


class Algorithm(NamedTuple):
    answer: Callable[[bytes], int]
    # The rest is HIVE's row, for its own code and input.
    instructions: int
    run_us: float
    load_ms: float
    cause: str


ALGORITHMS = {
    "polynomial": Algorithm(_polynomial, 126, 0.5, 1.0, "loop"),
    "crc_ccitt": Algorithm(lambda data: binascii.crc_hqx(data, 0), 134, 0.1, 1.1, "loop"),
    "arc4": Algorithm(_arc4, 265, 8.1, 1.7, "loop"),
    "prime_numbers": Algorithm(lambda data: len(_primes(len(data))), 378, 0.6, 2.4, "branch"),
    "sha3": Algorithm(partial(_digest, "sha3_256"), 1028, 32.9, 11.8, "loop"),
    "chacha": Algorithm(_chacha, 1421, 4.4, 2.9, "loop"),
    "sha256": Algorithm(partial(_digest, "sha256"), 1445, 16.7, 13.6, "loop"),
}
_ROOTS = {
    name: [int(prime ** (1 / degree) % 1 * 2**32) for prime in _primes(312)[:count]]
    for name, degree, count in (("square_roots", 2, 8), ("cube_roots", 3, 64))
}


def _prevail(name: str) -> str:
    try:
        unibpf.verify(FILE, name, settings=_ROOTS, time_limit=10)
    except unibpf.Denied as denied:
        return f"refuses: {denied.reason}"
    return ACCEPTS


def _linux(obj: Path, name: str) -> str:
    quiet = ctypes.CDLL("libbpf.so.1").libbpf_set_print
    quiet.restype, quiet.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
    printer = quiet(None)  # it would print the verifier's whole log
    try:
        with linux.KernelProgram(obj, name):
            return ACCEPTS
    except OSError as error:
        reasons = {errno.E2BIG: "it is too complex", errno.EACCES: "it may be unsafe"}
        return f"refuses: {reasons.get(error.errno or 0, error.strerror)}"
    finally:
        quiet(printer)


def sample(run: Run, name: str, rounds: int) -> None:
    obj, data = run.folder / "algorithms.o", Random(run.seed).randbytes(SIZE)
    obj.write_bytes(source.compile_source(FILE, ()))
    run.note("PREVAIL", _prevail(name))
    with run.optional("Linux's verifier"):
        peers.need_linux()
        run.note("Linux", _linux(obj, name))
    with unibpf.local(allow_unverified=True) as guest:
        load = partial(guest.load, obj, name, verify=False, settings=_ROOTS)

        def load_ms() -> float:
            with patch.dict(os.environ, UNIBPF_NO_CACHE="1"):
                seconds = timed(load)
            guest.extensions[-1].unload()
            return seconds * 1e3

        extension = load()
        extension.run(data)
        if extension.globals["result"] != ALGORITHMS[name].answer(data):
            raise unibpf.Error(f"{name} gives the wrong answer")
        run.note("instructions", len(extension.bundle.programs[0].code) // 8)
        run.compare(RUN, {"native": lambda: extension.run(data, repeat=200).ns / 1e3}, rounds)
        run.compare(LOAD, {"native": load_ms}, rounds)


def exhibits(results: Results) -> Iterator[Exhibit]:
    facts = {name: results.facts[name] for name in ALGORITHMS}
    rows = [
        [
            name,
            f"{each['instructions']:,}",
            *(spread(results[metric][name]["native"]) for metric in (RUN, LOAD)),
            each.get("Linux", "not measured"),
            each["PREVAIL"],
        ]
        for name, each in facts.items()
    ]
    heading = ["Algorithm", "Instructions", "Run, µs", "Load, ms", "Linux's verifier"]
    title = f"Algorithms on {SIZE} bytes, in the box and with no verifier, in this process"
    yield Table("complexity", title, [*heading, "UniBPF's verifier"], rows)
    rows = [[name, *map(str, each[1:])] for name, each in ALGORITHMS.items()]
    title = "HIVE's own figures, not measured here: for Linux's modules, on other inputs"
    yield Table("complexity-paper", title, [*heading[:4], "Why Linux refuses it"], rows)
    yield "Our load includes LLVM. HIVE also lists ghash, xxhash and des, which we lack."

    source, count = "HIVE, complexity table", len(facts)
    refused = {
        verifier: sum(each[verifier] != ACCEPTS for each in facts.values())
        for verifier in ("Linux", "PREVAIL")
        if all(verifier in each for each in facts.values())
    }
    says = "Linux's verifier refuses all these algorithms."
    if "Linux" in refused:
        measured = f"It refuses {refused['Linux']} of our {count}."
        yield Claim(source, says, measured, refused["Linux"] == count)
    else:
        yield Claim(source, says, "Not measured.", None)
    says = "With isolation in place of a verifier, such programs run."
    measured = (
        f"All {count} give the right answer in the box; PREVAIL refuses {refused['PREVAIL']}."
    )
    yield Claim(source, says, measured, True if refused["PREVAIL"] else None)
    says = "Each loads within 13.6 ms."
    slowest = max((each["native"] for each in results[LOAD].values()), key=sum)
    yield Claim.of(source, says, slowest, "ms for the slowest, with LLVM", high=13.6)
