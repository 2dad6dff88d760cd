"""Programs that skip the verifier: honest ones work, and hostile ones harm only themselves."""

import hashlib
import random
import zlib

import pytest
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms

import unibpf
from tests.security.hostile import words

BUDGET = 1_000_000
pytestmark = [pytest.mark.security, pytest.mark.unibpf(allow_unverified=True, budget=BUDGET)]

SIZES = [1, 55, 56, 63, 64, 65, 3000]  # around the ends of a block


@pytest.fixture
def load(guest, engine):
    return lambda path: guest.load(path, engine=engine, verify=False)


def samples():
    return [random.Random(size).randbytes(size) for size in SIZES]


def test_sha256(load):
    ext = load("programs/unverified/sha256.c")

    def digest(data):
        ext.run(data)
        return bytes(ext.globals["digest"]).hex()

    # The examples of FIPS 180-2.
    assert digest(b"abc") == "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    assert digest(b"abcdbcdecdefdefgefghfghighijhijkijkljklmklmnlmnomnopnopq") == (
        "248d6a61d20638b8e5c026930c3e6039a33ce45964ff2167f6ecedd419db06c1"
    )
    for data in (b"", *samples()):
        assert digest(data) == hashlib.sha256(data).hexdigest()


def test_chacha20(load):
    ext, key = load("programs/unverified/chacha20.c"), bytes(range(32))

    def encrypt(nonce, data):
        ext.globals["key"], ext.globals["nonce"], ext.globals["counter"] = key, nonce, 1
        return ext.run(data).data

    # The block of RFC 8439, section 2.3.2.
    nonce = bytes.fromhex("000000090000004a00000000")
    assert encrypt(nonce, bytes(64)).hex() == (
        "10f1e7e4d13b5915500fdd1fa32071c4c7d1f4c733c068030422aa9ac3d46c4e"
        "d2826446079faa0914c2d705d98b02a2b5129cd1de164eb9cbd083e8a2503c4e"
    )
    for data in samples():
        reference = Cipher(algorithms.ChaCha20(key, b"\1\0\0\0" + nonce), None).encryptor()
        assert encrypt(nonce, data) == reference.update(data)


def test_crc32(load):
    ext = load("programs/unverified/crc32.c")
    assert ext.run(b"123456789").value == 0xCBF43926  # its catalogued check value
    for data in (b"", *samples()):
        assert ext.run(data).value == zlib.crc32(data)


# Every word of the map's memory gets one value. The map's own offset makes each chain a circle.
CORRUPTS = """
    struct { __uint(type, BPF_MAP_TYPE_%s); __uint(max_entries, 8); __uint(key_size, %d);
             __uint(value_size, 8); } map SEC(".maps");
    MAIN {
        __u32 word = *(__u32 *)ctx->data;
        for (volatile __u32 *at = (void *)0x100000; at < (__u32 *)0x100000 + %d; at++)
            *at = word;
        for (__u64 round = 0;; round++) {
            __u64 key = round << 32 | 32;
            bpf_map_update_elem(&map, &key, &round, 0);
            bpf_map_lookup_elem(&map, &key);
            bpf_map_push_elem(&map, &round, BPF_EXIST);
            if (round %% 4 == 3)
                bpf_map_delete_elem(&map, &key), bpf_map_pop_elem(&map, &key);
        }
    }"""
SHAPES = [("HASH", 8, 1024), ("LRU_HASH", 8, 1024), ("LPM_TRIE", 8, 3072), ("STACK", 0, 1024)]


@pytest.mark.unibpf(budget=30_000)
def test_corrupt_bookkeeping_ends_in_a_fault(load, c, bystander):
    for shape in SHAPES:
        ext, reasons = load(c(CORRUPTS % shape)), []
        for word in (0, 0x100000, 0x100FF8, 0x7FFFFFFF, 0xFFFFFFFF):
            with pytest.raises(unibpf.Fault, match=r"budget|of its box") as caught:
                ext.run(words(word))
            reasons.append(str(caught.value))
        assert "budget of 30000" in reasons[0]


def test_recursion_through_c_ends(load, c, bystander):
    text = """
        static __attribute__((noinline)) __u64 fibonacci(__u64 n)
        { return n < 2 ? n : fibonacci(n - 1) ^ fibonacci(n - 2) * 3; }
        MAIN { return fibonacci(*(__u64 *)ctx->data); }"""
    ext = load(c(text))
    assert ext.run(words(4)).value == 1 ^ 3 ^ 3
    with pytest.raises(unibpf.Fault, match="frames deep"):
        ext.run(words(40))
    assert ext.run(words(2)).value == 1
