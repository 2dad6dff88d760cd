import contextlib
import socket
import threading

import pytest

import unibpf
from tests.support import WORDS, cli
from unibpf import Error, _native
from unibpf.guests.settings import Settings

pytestmark = pytest.mark.security

ESCAPE = "\x1b]0;title\x07\x1b[2J"
SHOUTS = r'MAIN { bpf_printk("%s", "\x1b[2J\a\r\x9b"); return 0; }'


def reply(body, status=b"ok"):
    return b"%s %d\n%s" % (status, len(body), body)


@pytest.fixture
def liar(tmp_path):
    """A real runtime behind a socket, and a table of the lies it tells in place of replies."""
    runtime, lies = _native.Runtime(Settings().command_line()), {}

    def serve():
        with listener.accept()[0] as client, client.makefile("rb") as lines:
            for line in lines:
                number, _, name = line.rstrip(b";\n").split()[:3]
                lie = lies.get(name.decode())
                with contextlib.suppress(OSError):
                    client.sendall(runtime.exchange(line) if lie is None else number + b" " + lie)

    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(tmp_path / "liar"))
        listener.listen()
        thread = threading.Thread(target=serve)
        thread.start()
        with unibpf.connect(tmp_path / "liar") as guest:
            yield guest, lies
        thread.join()


def test_a_programs_text_stays_text(vm, c):
    vm.load(c(SHOUTS)).run()
    (event,) = vm.events()
    assert event.data == b"\x1b[2J\a\r\x9b"
    assert event.text == r"\x1b[2J\x07\r\x9b"
    assert repr(event).isprintable()
    assert r"printk: \x1b[2J" in cli("run", c(SHOUTS)).stdout


def test_a_source_line_stays_text(c):
    with pytest.raises(unibpf.Denied) as caught:
        unibpf.verify(c(f"MAIN {{ return ctx->data[9]; /* {ESCAPE} */ }}"))
    assert r"\x1b[2J" in str(caught.value)
    assert "\x1b" not in str(caught.value)


def test_a_guests_text_stays_text(liar):
    guest, lies = liar
    lies["help"] = reply(ESCAPE.encode())
    lies["ext-list"] = reply(b"1 jit xdp " + ESCAPE.encode())
    lies["clock"] = reply(ESCAPE.encode(), b"error")
    with pytest.raises(Error) as caught:
        guest.command("clock")
    for text in (guest.command("help"), repr(guest.extensions), str(caught.value)):
        assert "title" in text
        assert text.isprintable()


@pytest.mark.parametrize(
    ("command", "lie"),
    [
        ("ext-run", b"ok 999999999\n"),
        ("ext-run", b"x" * 100),
        ("ext-run", reply(b"1 0 1 ")),
        ("ext-run", reply(b"9" * 5000 + b" 1 1 ")),
        ("ext-run", reply(b"1 1 1 xyz")),
        ("map-dump", reply(b" 0\n")),
        ("map-dump", reply(b"00" * 24 * 2000 + b" 0\n")),
        ("map-dump", reply(b"00 end\n")),
        ("map-lookup", reply(b"00\n")),
        ("data-read", reply(b"00")),
        ("events", reply(b"odd 1 -1 00\nend 0\n")),
        ("ext-list", reply(b"one\n")),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_malformed_or_endless_reply_is_an_error(liar, command, lie):
    guest, lies = liar
    ext = guest.load(WORDS)
    lies[command] = lie
    actions = {
        "ext-run": ext.run,
        "map-dump": ext.maps["counts"].dump,
        "map-lookup": lambda: ext.maps["counts"]["a"],
        "data-read": lambda: ext.globals["total"],
        "events": guest.events,
        "ext-list": lambda: guest.extensions,
    }
    with pytest.raises(Error, match="malformed"):
        actions[command]()


def test_a_wait_times_out(liar):
    guest, lies = liar
    lies["help"] = lies["again"] = b"ok 100\nand then nothing"
    guest.timeout = 0.1
    with pytest.raises(Error, match=r"has not answered for 0\.2 s"):
        guest.command("help")


def test_events_that_never_end_come_in_bounded_lots(liar):
    guest, lies = liar
    lies["events"] = reply(b"printk 1  41\nmore 0\n")
    assert len(guest.events()) == 1024
