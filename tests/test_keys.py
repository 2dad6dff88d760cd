import stat
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest

import unibpf
from tests.support import HASH
from unibpf import Error, Key
from unibpf.toolchain import keys


def test_one_private_key_is_made_on_first_use(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    together = Barrier(8)

    def first_use(_):
        together.wait()
        return keys.signing_key(None).public

    with ThreadPoolExecutor(8) as pool:
        (public,) = set(pool.map(first_use, range(8)))
    folder = tmp_path / "unibpf"
    assert sorted(path.name for path in folder.iterdir()) == ["key.pem", "key.pem.pub"]
    assert [stat.S_IMODE(p.stat().st_mode) for p in (folder, folder / "key.pem")] == [0o700, 0o600]
    assert keys.public_key(folder / "key.pem.pub") == unibpf.sign(HASH).key == public


def test_a_key_is_never_overwritten(tmp_path, monkeypatch):
    key = Key.create(tmp_path / "key")
    with pytest.raises(Error, match="never overwritten"):
        Key.create(tmp_path / "key")
    assert Key.load(tmp_path / "key").public == key.public

    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    keys.default_path().write_text("damaged")
    with pytest.raises(Error, match="is not a private key"):
        unibpf.sign(HASH)
    assert keys.default_path().read_text() == "damaged"


def test_a_passphrase(tmp_path, monkeypatch):
    path = tmp_path / "key"
    public = Key.create(path, "sésame").public
    assert keys.public_key(path) == public
    with pytest.raises(Error, match="needs a passphrase"):
        unibpf.sign(HASH, key=path)
    with pytest.raises(Error, match="another passphrase"):
        Key.load(path, "other")
    monkeypatch.setenv("UNIBPF_PASSPHRASE", "sésame")
    assert unibpf.sign(HASH, key=path).key == public


def test_a_key_saved_on_windows(tmp_path):
    public = Key.create(tmp_path / "key").public
    for path in tmp_path.iterdir():
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n"))
        assert keys.public_key(path) == public


def test_a_bundle_is_never_saved_over_a_key(tmp_path):
    key = unibpf.Key.create(tmp_path / "key.pem")
    with pytest.raises(unibpf.Error, match="is not a bundle, so it is not overwritten"):
        unibpf.sign("programs/hash.c", key=key).save(tmp_path / "key.pem")
    with unibpf.local(key=tmp_path / "key.pem", keys=[key.public]) as guest:
        assert guest.load("programs/hash.c").name == "hash"
