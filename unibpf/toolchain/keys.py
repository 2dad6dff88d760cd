"""Ed25519 keys. A private key is a PKCS #8 PEM file, and its public key lies beside it."""

from __future__ import annotations

import contextlib
import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from unibpf import files
from unibpf.errors import Error

_LIMIT = 1 << 16


class NeedsPassphrase(Error):
    pass


class Key:
    """A key that signs bundles."""

    def __init__(self, private: Ed25519PrivateKey | None = None) -> None:
        """With no argument, a new key that exists only in memory."""
        self._private = private or Ed25519PrivateKey.generate()
        self.public = self._private.public_key().public_bytes_raw()

    @classmethod
    def load(cls, path: files.PathLike, passphrase: str | None = None) -> Key:
        data = files.read(path, _LIMIT)
        locked = b"ENCRYPTED" in data
        if locked and not passphrase:
            raise NeedsPassphrase(f"{path} needs a passphrase")
        try:
            private = pem.load_pem_private_key(
                data, passphrase.encode() if locked and passphrase else None
            )
        except (ValueError, UnsupportedAlgorithm):
            cause = "has another passphrase, or is damaged" if locked else "is not a private key"
            raise Error(f"{path} {cause}") from None
        if not isinstance(private, Ed25519PrivateKey):
            raise Error(f"{path} is not an Ed25519 key")
        return cls(private)

    @classmethod
    def create(cls, path: files.PathLike, passphrase: str | None = None) -> Key:
        """Makes a new key at `path`, and its public key at `path`.pub. Never overwrites either."""
        try:
            return cls._create(Path(path), passphrase)
        except FileExistsError as error:
            raise Error(f"{error.filename2} exists, and a key is never overwritten") from None

    @classmethod
    def _create(cls, path: Path, passphrase: str | None) -> Key:
        key, public_path = cls(), Path(f"{path}.pub")
        if os.path.lexists(public_path) and not os.path.lexists(path):
            raise Error(f"{public_path} exists, and a key is never overwritten")
        cipher = (
            pem.BestAvailableEncryption(passphrase.encode()) if passphrase else pem.NoEncryption()
        )
        private = key._private.private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, cipher)
        public = key._private.public_key().public_bytes(
            pem.Encoding.PEM, pem.PublicFormat.SubjectPublicKeyInfo
        )
        files.write(path, private, mode=0o600, replace=False)
        files.write(public_path, public, replace=False)
        return key

    def sign(self, message: bytes) -> bytes:
        return self._private.sign(message)

    def __repr__(self) -> str:
        return f"<Key {fingerprint(self.public)}>"


KeyLike = Key | files.PathLike


def fingerprint(public: bytes) -> str:
    return public[:8].hex()


def default_path() -> Path:
    """The user's own key, which is made on first use."""
    if chosen := os.environ.get("UNIBPF_KEY"):
        return Path(chosen)
    path = files.user_folder("XDG_CONFIG_HOME", ".config") / "key.pem"
    if not path.exists():
        files.make_private_folder(path.parent)
        with contextlib.suppress(FileExistsError):  # another process was faster
            Key._create(path, None)
    return path


def signing_key(key: KeyLike | None) -> Key:
    if isinstance(key, Key):
        return key
    return Key.load(key or default_path(), os.environ.get("UNIBPF_PASSPHRASE"))


def public_key(key: KeyLike | bytes | None) -> bytes:
    """Of a key, of a public key's file, or of a private key's file."""
    if isinstance(key, Key):
        return key.public
    if isinstance(key, bytes):
        if len(key) != 32:
            raise Error(f"a public key has 32 bytes, not {len(key)}")
        return key
    path = key or default_path()
    data = files.read(path, _LIMIT)
    if b"ENCRYPTED" in data and Path(f"{path}.pub").exists():
        return public_key(f"{path}.pub")
    if b"PRIVATE KEY" in data:
        return signing_key(path).public
    with contextlib.suppress(ValueError, UnsupportedAlgorithm):
        if isinstance(public := pem.load_pem_public_key(data), Ed25519PublicKey):
            return public.public_bytes_raw()
    raise Error(f"{path} is not an Ed25519 key")
