"""The shared folder."""

import shutil

import pytest

import unibpf
from tests.support import HASH, HELLO, boot, cli


@pytest.fixture
def folder(tmp_path):
    shared = tmp_path / "a folder, odd: é"
    (shared / "inner").mkdir(parents=True)
    shutil.copy(HASH, shared / "inner")
    shutil.copy(HASH, tmp_path / "secret.c")
    (shared / "way out").symlink_to(tmp_path)
    return shared


def test_it_is_off_unless_asked_for(guest):
    for line in ("ls", "mount-info"):
        with pytest.raises(unibpf.Error, match="without a shared folder"):
            guest.command(line)


def test_the_vm_lists_it(folder):
    many = {f"{n:0200}" for n in range(200)}
    for name in many:
        (folder / "inner" / name).touch()
    with boot(share=folder) as guest:
        assert guest.share.on_host == folder
        assert guest.share.list() == ["inner", "way out"]
        assert set(guest.share.list("inner")) == {"hash.c", *many}
        for path in ("absent", "inner/hash.c", "..", "inner/../..", "way%20out"):
            with pytest.raises(unibpf.Error, match=r"no such folder|leaves /shared"):
                guest.command(f"ls {path}")


def test_the_vm_translates_paths_and_keeps_them_inside(folder):
    with boot(share=folder) as guest:
        share = guest.share
        for path in ("inner/hash.c", "./inner/../inner/hash.c", f"{share.in_guest}/inner/hash.c"):
            assert share.translate(path) == folder / "inner/hash.c"
        for path in ("../secret.c", "way out/secret.c", f"{share.in_guest}/../secret.c"):
            with pytest.raises(unibpf.Error, match="outside the shared folder"):
                share.translate(path)


def test_in_the_vm_a_changed_file_does_not_change_what_runs(folder):
    with boot(share=folder) as guest:
        extension = guest.load(guest.share.translate("inner/hash.c"))
        shutil.copy("programs/security/out_of_bounds.c", folder / "inner/hash.c")
        assert extension.run(b"Hello").value == HELLO
        with pytest.raises(unibpf.Denied):
            guest.load(guest.share.translate("inner/hash.c"))


def test_the_shell_names_files_as_the_guest_does(folder):
    lines = "mount-info\nls inner\nbpf_exec inner/hash.c hash Hello\nbpf_exec ../secret.c hash"
    done = cli("shell", "--share", folder, stdin=lines)
    mount, name, result = done.stdout.splitlines()
    assert mount.startswith(f"mount-info={folder}:/")
    assert (name, str(HELLO) in result) == ("hash.c", True)
    assert "../secret.c lies outside the shared folder" in done.stderr
