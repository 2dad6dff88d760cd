"""The element Control, in a VM. A relay carries its UDP between loopback and a cable."""

import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from scapy.layers.inet import IP, UDP
from scapy.layers.l2 import Ether

import unibpf
from tests import support
from tests.net.test_live_change import NET, numbered, numbers
from unibpf.toolchain.keys import signing_key

pytestmark = pytest.mark.security

PIPELINE = f"""
    FromDevice(0) -> BPFFilter(ID 1, FILE {NET}, FUNCTION obey) -> ToDevice(0);
    FromDevice(1) -> CheckIPHeader(14) -> control :: Control(UNAUTHENTICATED $PLAIN);"""
HEADERS = Ether(src="02:00:00:00:00:01", dst="02:00:00:00:00:02") / IP(
    src="10.0.0.1", dst="10.0.0.2"
)
REQUEST, REPLY = struct.Struct("<8s16sQQ32s"), struct.Struct("<8s16sQQ")
DONE, FAILED, TICKET = range(3)
PATIENCE = 60


class Site:
    """A guest whose program marks packets with 0. The shared bundles 1 and 2 mark with those."""

    def __init__(self, held, share, plain=False):
        self.share = share
        self.data, self.control = held(unibpf.HostCable()), held(unibpf.HostCable())
        share.mkdir()
        for mark in (1, 2):
            self.put(str(mark), marking(mark))
        pipeline = unibpf.Configuration(PIPELINE, {"PLAIN": plain})
        links = [self.data, self.control]
        self.guest = held(support.boot(pipeline=pipeline, devices=links, share=share))

    def put(self, name, data):
        (self.share / name).write_bytes(bytes(data))

    def mark(self):
        self.data.send(numbered(1))
        return self.data.receive(1, PATIENCE)[0][2]

    def drops(self):
        return self.guest.pipeline["control"].counters.drops

    def tell(self, message):
        self.control.send([HEADERS / UDP(sport=9, dport=4444) / message])

    def exchange(self, message):
        self.tell(message)
        (frame,) = self.control.receive(1, PATIENCE)
        reply = Ether(frame)
        assert (reply.dst, reply[IP].dst, reply[UDP].dport) == (HEADERS.src, "10.0.0.1", 9)
        return frame[42:]

    def ask(self, message):
        reply = self.exchange(message)
        return REPLY.unpack_from(reply)[2], reply[REPLY.size :].decode()

    def signed(self, path, key=None):
        key = key or signing_key(None)
        ticket = REPLY.unpack(self.exchange(REQUEST.pack(b"UniBPFc1", b"", 1, 0, key.public)))[1]
        request = REQUEST.pack(b"UniBPFc1", ticket, 1, 1, key.public) + path
        return request + key.sign(request)

    @contextmanager
    def relay(self, exchange=None):
        """Gives a port of loopback. `exchange` gives the reply to a message, or None.

        A slow guest is sent copies of a message. They are all through when the block has ended.
        """

        def serve():
            while (got := door.recvfrom(2048))[0]:
                if reply := (exchange or self.exchange)(got[0]):
                    door.sendto(reply, got[1])

        with socket.socket(type=socket.SOCK_DGRAM) as door, ThreadPoolExecutor() as pool:
            door.bind(("127.0.0.1", 0))
            server = pool.submit(serve)
            try:
                yield door.getsockname()[1]
            finally:
                door.sendto(b"", door.getsockname())
                server.result()

    def reconfigure(self, path, element=1, exchange=None, timeout=PATIENCE, **options):
        with self.relay(exchange) as port:
            unibpf.reconfigure("127.0.0.1", element, path, port=port, timeout=timeout, **options)


def marking(mark, **options):
    return unibpf.sign(NET, "obey", settings={"mark": mark}, **options)


def plain_message(bundle):
    names = (struct.pack("<Q", len(name)) + name for name in (b"program.o", bundle))
    return b"control" + struct.pack("<Q", 1) + b"".join(names)


@pytest.fixture
def site(held, tmp_path):
    return Site(held, tmp_path / "share")


@pytest.fixture
def stranger():
    return unibpf.Key()


def test_reconfigure_replaces_the_program_and_keeps_its_state(site):
    (site.share / "deep").mkdir()
    site.put("deep/é 3", marking(3))
    for path, mark in [("1", 1), ("/shared/2", 2), ("deep/é 3", 3)]:
        site.reconfigure(path)
        assert site.mark() == mark
    assert site.guest.pipeline[1].globals["seen"] == 3
    assert site.guest.pipeline["control"].counters.own == {"replaced": 3}


def test_a_large_bundle(site, write):
    source = f'#include "{Path.cwd()}/{NET}"\nchar ballast[300000] = {{[299999] = 7}};\n'
    source += 'SEC("bpffilter") int heavy(void *ctx) { return ((volatile char *)ballast)[299999]; }'
    site.put("large", unibpf.sign(write(source, ".c"), "heavy"))
    assert (site.share / "large").stat().st_size > 300_000
    site.reconfigure("large")
    assert site.guest.pipeline[1].run(bytes(60)).value == 7


def test_packets_flow_meanwhile(site):
    sender = threading.Thread(target=site.data.send, args=[numbered(50_000)])
    sender.start()
    for n in range(10):
        assert site.ask(site.signed(b"%d" % (1 + n % 2))) == (DONE, "")
    sender.join()
    assert numbers(site.data.receive(50_000)) == list(range(50_000))


def test_the_command(site):
    def reconfigure(path):
        with site.relay() as port:
            words = f"127.0.0.1:{port}", 1, path, "--timeout", f"{PATIENCE}s"
            return support.cli("net", "reconfigure", *words)

    done = reconfigure("2")
    assert (done.returncode, done.stdout, site.mark()) == (0, "Element 1 now runs 2.\n", 2)
    done = reconfigure("missing")
    assert (done.returncode, "no such file" in done.stderr, site.mark()) == (2, True, 2)


def test_a_replay_changes_nothing(site):
    first = site.signed(b"1")
    assert site.ask(first) == site.ask(first) == (DONE, "")  # the reply is only repeated
    site.guest.pipeline[1].replace(marking(7))
    assert (site.ask(first), site.mark()) == ((DONE, ""), 7)
    assert site.ask(site.signed(b"2")) == (DONE, "")
    assert (site.ask(first), site.mark()) == ((TICKET, ""), 2)
    assert site.drops() == {"the ticket has been used": 1}


def test_a_message_for_another_guest_changes_nothing(site, held, tmp_path):
    other = Site(held, tmp_path / "other")
    assert (other.ask(site.signed(b"1")), other.mark()) == ((TICKET, ""), 0)


def test_an_untrusted_sender_changes_nothing(site, stranger):
    with pytest.raises(unibpf.Error, match="does not trust this key"):
        site.reconfigure("1", key=stranger)
    assert site.mark() == 0


def test_a_tampered_message_changes_nothing(site):
    message = site.signed(b"1")
    for at in range(8, len(message)):
        changed = message[:at] + bytes([message[at] ^ 3]) + message[at + 1 :]
        assert site.ask(changed)[0] != DONE
    assert site.mark() == 0
    assert (site.ask(message), site.mark()) == ((DONE, ""), 1)
    assert site.ask(message.replace(b"1" + message[-64:], b"2" + message[-64:]))[0] != DONE
    assert site.mark() == 1


@pytest.mark.parametrize("plain", [False, True])
def test_malformed_messages_are_counted(held, tmp_path, plain):
    site = Site(held, tmp_path / "share", plain)
    signed, thesis = site.signed(b"1"), plain_message(b"1")
    messages = [signed[:size] for size in range(len(signed)) if size != REQUEST.size]
    messages += [thesis[:size] for size in range(len(thesis))]
    messages += [signed + bytes(1300), thesis[:15] + b"\xff" * 40]
    for message in messages:
        site.tell(message)
    site.control.send([HEADERS / UDP(len=size) / signed for size in (0, 7, 999)] + [HEADERS])
    support.eventually(lambda: site.drops() == {"malformed": len(messages) + 4})
    assert (site.control.receive(), site.mark()) == ([], 0)


def test_a_file_that_will_not_do_changes_nothing(site, stranger, write):
    good = bytes(marking(1))
    outside = site.share.parent / "outside"
    outside.write_bytes(good)
    (site.share / "link").symlink_to(outside)
    (site.share / "up").symlink_to("..")
    (site.share / "folder").mkdir()
    wider = f'#define seen seen_before\n#include "{Path.cwd()}/{NET}"\n#undef seen\n__u32 seen;'
    wider += '\nSEC("bpffilter") int other(void *ctx) { return ++seen; }'
    files = {
        "empty": (b"", "not a bundle"),
        "object": (support.compile_object(NET, site.share / "o").read_bytes(), "not a bundle"),
        "unsigned": (good[:-64] + bytes(64), "signature"),
        "tampered": (good[:200] + bytes([good[200] ^ 1]) + good[201:], "signature"),
        "short": (good[:-1], "bundle"),
        "long": (good + b"\0", "bundle"),
        "untrusted": (marking(1, key=stranger), "trust"),
        "unverified": (marking(1, verify=False), "verif"),
        "type": (unibpf.sign(NET, "obey_xdp"), "type xdp"),
        "layout": (unibpf.sign(write(wider, ".c"), "other"), "seen"),
    }
    refusals = dict.fromkeys(["missing", "link", "up/outside", "folder", "1/x"], "no such file")
    refusals |= dict.fromkeys(["../outside", "folder/../../outside", str(outside)], "leaves")
    refusals |= {"/shared/../outside": "leaves", "1\0x": "zero byte"}
    for name, (data, reason) in files.items():
        site.put(name, data)
        refusals[name] = reason
    for count, (path, reason) in enumerate(refusals.items(), 1):
        status, text = site.ask(site.signed(path.encode()))
        assert (path, status, site.mark()) == (path, FAILED, 0)
        assert reason in text, path
        assert site.guest.pipeline[1].globals["seen"] == count
    with pytest.raises(unibpf.Error, match="kept its program: no BPF element has the ID 9"):
        site.reconfigure("1", element=9)


def test_a_migration_is_left_alone(site):
    def migrate(old, new):
        assert site.ask(site.signed(b"1")) == (FAILED, "a migration is under way")

    site.guest.pipeline[1].replace(marking(7), migrate=migrate)
    assert site.mark() == 7


def test_the_plain_message_is_dropped_by_default(site):
    site.tell(plain_message(b"1"))
    support.eventually(lambda: site.drops() == {"unauthenticated": 1})
    assert site.mark() == 0


def test_the_plain_message_loads_only_signed_bundles(held, tmp_path, stranger):
    site = Site(held, tmp_path / "share", plain=True)
    site.put("untrusted", marking(2, key=stranger))
    assert (site.ask(plain_message(b"1")), site.mark()) == ((DONE, ""), 1)
    assert (site.ask(plain_message(b"untrusted"))[0], site.mark()) == (FAILED, 1)


def test_a_lost_reply_is_asked_for_again(site):
    replies = []

    def lossy(message):
        replies.append(site.exchange(message))
        return replies[-1] if len(replies) % 2 == 0 else None

    site.reconfigure("1", exchange=lossy)
    assert site.guest.pipeline["control"].counters.own == {"replaced": 1}


@pytest.mark.parametrize("ours_is_done", [False, True])
def test_another_operator_comes_between(site, monkeypatch, ours_is_done):
    others = [b"2"]

    def busy(message):
        if len(message) == REQUEST.size or not others:
            return site.exchange(message)
        if ours_is_done:
            site.exchange(message)
        site.exchange(site.signed(others.pop()))
        return None if ours_is_done else site.exchange(message)

    if ours_is_done:
        with pytest.raises(unibpf.Error, match="is not known"):
            site.reconfigure("1", exchange=busy)
    else:
        monkeypatch.setattr("unibpf.net.control._RESEND_SECONDS", PATIENCE)
        site.reconfigure("1", exchange=busy)
    assert site.mark() == (2 if ours_is_done else 1)


def test_silence(site):
    with pytest.raises(unibpf.Error, match=r"no answer.*nothing has changed"):
        site.reconfigure("1", exchange=lambda message: None, timeout=0.05)
