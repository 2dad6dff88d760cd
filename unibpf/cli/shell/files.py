"""The shell's commands for files."""

from pathlib import Path

from unibpf.cli.shell.core import Shell, command, exactly, say
from unibpf.plain import plain


@command("cwd", "", "show the shell's own folder")
def _cwd(shell: Shell, words: list[str]) -> None:
    exactly(words, 0)
    say(Path.cwd())


@command("ls", "[DIR]", "list the shared folder, as the guest sees it")
def _ls(shell: Shell, words: list[str]) -> None:
    (folder,) = exactly(words, 0, 1)
    for name in shell.guest.share.list(folder or ""):
        say(plain(name))


@command("mount-info", "", "show the shared folder's path on the host and in the guest")
def _mount_info(shell: Shell, words: list[str]) -> None:
    exactly(words, 0)
    say(plain(f"mount-info={shell.guest.share.on_host}:{shell.guest.share.in_guest}"))
