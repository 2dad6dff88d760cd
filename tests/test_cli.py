import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import unibpf
from tests.support import HASH, HELLO, WORDS, cli, compile_object

UNSAFE = "programs/security/out_of_bounds.c"


@pytest.mark.parametrize("where", [[], ["--local"], ["--local", "--engine", "interp"]])
def test_run(where):
    done = cli("run", HASH, "--data", "Hello", *where)
    assert done.stdout.startswith(f"BPF program returned: {HELLO}. Took: ")
    assert (done.returncode, done.stderr) == (0, "")


def test_run_as_json():
    report = json.loads(cli("run", WORDS, "--hex", "0x61:62", "--set", "total=7", "--json").stdout)
    assert (report["status"], report["value"], report["data"]) == ("ok", 1, "6162")
    assert [event["text"] for event in report["events"]] == ["a new word, after 7 in all"]


def test_a_fault_exits_with_1():
    done = cli("run", "programs/security/null_pointer.c", "--no-verify", "--allow-unverified")
    assert done.returncode == 1
    assert done.stderr.startswith("fault: null_pointer was stopped: it tried to read offset 0x0")


def test_verify():
    assert cli("verify", HASH).stdout.startswith("hash is safe (")
    done = cli("verify", UNSAFE, "--log")
    assert done.returncode == 1
    assert f"{UNSAFE}:9: return *(__u64 *)(ctx->data + 30000);" in done.stderr
    assert "packet_size" in done.stdout
    report = json.loads(cli("verify", UNSAFE, "--json").stdout)
    assert (report["status"], report["file"], report["line"]) == ("denied", UNSAFE, 9)
    assert report["seconds"] > 0 < report["memory"]


def test_keygen_spec_sign_and_run(tmp_path):
    key, spec, bundle = tmp_path / "key", tmp_path / "spec", tmp_path / "hash.bundle"
    locked = {"env": os.environ | {"UNIBPF_PASSPHRASE": "secret"}}
    assert cli("keygen", key, "--passphrase", **locked).returncode == 0
    spec.write_text(cli("spec").stdout)
    sign = ["sign", HASH, "-o", bundle, "--key", key, "--spec", spec, "--expires", "1h"]
    assert "passphrase is needed" in cli(*sign).stderr
    assert "hash, verified, signed with key" in cli(*sign, **locked).stdout
    assert "does not trust" in cli("run", bundle).stderr
    assert str(HELLO) in cli("run", bundle, "--trust", f"{key}.pub", "--data", "Hello").stdout


@pytest.mark.parametrize(
    ("words", "ready"),
    [(["boot"], "is up"), (["net", "run", "programs/net/chain/firewall.click"], "is running")],
)
def test_a_command_can_be_stopped_as_soon_as_it_says_so(words, ready):
    code = f"""if True:
        import builtins, sys
        from signal import SIGTERM, raise_signal
        from unibpf.cli import main

        builtins.print = lambda text, **_: {ready!r} in text and raise_signal(SIGTERM)
        sys.exit(main())"""
    assert subprocess.run([sys.executable, "-c", code, *words], timeout=120).returncode == 0


def test_doctor():
    assert cli("doctor").returncode == 0
    done = cli("doctor", env=os.environ | {"PATH": ""})
    assert done.returncode == 2
    assert "apt install clang-19" in done.stdout
    assert "apt install qemu-system-" in done.stdout


def test_heavy_libraries_load_only_when_used():
    code = "import sys, unibpf; unibpf.verify(sys.argv[1]); print('llvmlite' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code, HASH], text=True) == "False\n"


@pytest.fixture(scope="module")
def bad_files(tmp_path_factory):
    folder, root = tmp_path_factory.mktemp("bad"), Path(__file__).parent.parent
    obj = compile_object(root / HASH, folder / "good.o", "-g").read_bytes()
    bundle = bytes(unibpf.sign(root / HASH))
    contents = {
        "empty.c": b"",
        "broken.c": b"int f( {",
        "bare.c": b"int f(void) { return 0; }",
        "cut.o": obj[: len(obj) // 2],
        "host.o": Path("/bin/true").read_bytes(),
        "notes.txt": b"hello",
        "cut.bundle": bundle[:-10],
        "changed.bundle": bundle[:200] + b"x" + bundle[201:],
        "future.bundle": bundle[:8] + b"\x09" + bundle[9:],
    }
    for name, data in contents.items():
        (folder / name).write_bytes(data)
    return folder


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run absent.c", "cannot read absent.c: No such file"),
        ("run .", "Is a directory"),
        ("run empty.c", "empty.c is empty"),
        ("run broken.c", "broken.c does not compile:\nbroken.c:1:8: error"),
        ("run bare.c", "has no program: mark a function"),
        ("run cut.o", "cut.o is cut off or damaged"),
        ("run host.o", "host.o is for x64"),
        ("run notes.txt", "is not C (.c), assembly (.s), a BPF object or a bundle"),
        ("run good.o other", "has no program other; it has: hash"),
        ("run cut.bundle", "the bundle is cut off"),
        ("run changed.bundle", "changed after signing"),
        ("run future.bundle", "format version 9"),
        ("run good.o --hex 123", "not hex"),
        ("run good.o -u absent", "cannot connect to absent"),
        ("run good.o -u notes.txt", "not a socket"),
        ("run good.o --local --memory 64", "--memory applies to a new VM"),
        ("run good.o --key notes.txt", "not a private key"),
        ("verify good.o --spec notes.txt", "notes.txt is not a spec"),
        ("verify good.o --time-limit 0", "must be positive"),
        ("sign good.o -o notes.txt", "is not a bundle, so it is not overwritten"),
        ("sign good.o -o absent/b", "cannot write absent/b"),
        ("sign good.o -o b --expires soon", "soon is not a time"),
        ("keygen notes.txt", "never overwritten"),
    ],
)
def test_bad_input(bad_files, words, cause):
    done = cli(*words.split(), cwd=bad_files)
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr.startswith("error: ")
    assert cause in done.stderr


def test_sign_takes_architectures_and_an_isolation(tmp_path):
    words = ["--arch", "arm64", "--arch", "x86_64", "--isolation", "hardware"]
    assert cli("sign", HASH, *words, "-o", tmp_path / "b").returncode == 0
    bundle = unibpf.Bundle.load(tmp_path / "b")
    assert (bundle.architectures, bundle.claims.hardware_isolation) == (["aarch64", "x86_64"], True)
