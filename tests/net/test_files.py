"""`unibpf net` on capture files."""

import json
import struct
import subprocess

import pytest
from scapy.utils import RawPcapReader

from tests.support import cli

PACKETS = [bytes([n % 251]) * (60 + n % 1400) for n in range(5000)]
COPY = "FromDump($IN, STOP true) -> c :: Counter -> ToDump($OUT)"


def pcap(packets, order="<", nano=False, cut=0):
    head = struct.pack(f"{order}IHHiIII", 0xA1B23C4D if nano else 0xA1B2C3D4, 2, 4, 0, 0, 65535, 1)
    return head + b"".join(
        struct.pack(f"{order}4I", 100 + n, 7000 if nano else 7, len(p), len(p) + cut) + p
        for n, p in enumerate(packets)
    )


def pcapng(packets):
    def block(kind, body):
        body += bytes(-len(body) % 4)
        return struct.pack("<II", kind, len(body) + 12) + body + struct.pack("<I", len(body) + 12)

    def packet(n, data):
        time = divmod((100 + n) * 10**6 + 7, 2**32)
        return block(6, struct.pack("<5I", 0, *time, len(data), len(data)) + data)

    head = block(0x0A0D0D0A, struct.pack("<IHHq", 0x1A2B3C4D, 1, 0, -1))
    head += block(1, struct.pack("<HHI", 1, 0, 0))
    return head + b"".join(packet(*each) for each in enumerate(packets))


def read(path):
    with RawPcapReader(str(path)) as reader:
        return [(data, facts.sec, facts.usec // 1000, facts.wirelen) for data, facts in reader]


@pytest.fixture
def net(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def net(text, *words, command="run", **files):
        (tmp_path / "a.click").write_text(text)
        for name, data in files.items():
            (tmp_path / name).write_bytes(data)
        return cli("net", command, "a.click", *words)

    return net


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("form", ["micro", "nano", "ng"])
def test_each_form_of_file_gives_the_same(net, order, form):
    given = pcapng(PACKETS) if form == "ng" else pcap(PACKETS, order, form == "nano")
    done = net(COPY, "IN=a", "OUT=b", "--json", a=given)
    assert (done.returncode, done.stderr) == (0, "")
    assert json.loads(done.stdout)["elements"]["c"]["packets"] == 5000
    assert read("b") == [(data, 100 + n, 7, len(data)) for n, data in enumerate(PACKETS)]


def test_the_length_on_the_wire_is_kept(net):
    net("FromDump(a) -> Strip(10) -> ToDump(b, SNAPLEN 20)", a=pcap(PACKETS[:1], cut=40))
    assert read("b") == [(bytes(20), 100, 7, 90)]


def test_files_are_merged_by_time_and_also_run_in_a_vm(net):
    text = "out :: ToDump(c); FromDump(a, STOP true) -> out; FromDump(b) -> out"
    assert net(text, "--memory", 64, a=pcap(PACKETS[:2]), b=pcap(PACKETS[5:8])).returncode == 0
    assert [data[0] for data, *_ in read("c")] == [0, 5, 1, 6, 7]


@pytest.mark.parametrize(
    ("given", "cause", "kept"),
    [
        (pcap(PACKETS[:9])[:-1], "cannot read a: truncated dump file", 8),
        (b"not a capture file at all", "cannot read a: unknown file format", None),
        (b"", "cannot read a: truncated", None),
    ],
    ids=["cut off", "foreign", "empty"],
)
def test_a_bad_file_is_named(net, tmp_path, given, cause, kept):
    done = net(COPY, "IN=a", "OUT=b", a=given, b=b"earlier")
    assert (done.returncode, cause in done.stderr) == (2, True)
    assert len(read("b")) == kept if kept else (tmp_path / "b").read_bytes() == b"earlier"


def test_it_never_overwrites_its_input(net):
    done = net(COPY, "IN=a", "OUT=./a", a=pcap(PACKETS))
    assert (done.returncode, len(read("a"))) == (2, 5000)
    assert "would overwrite a" in done.stderr


def test_a_drop_that_no_rule_asked_for_is_reported(net):
    done = net("FromDump(a) -> Print(p, 1) -> u :: Unstrip(999) -> Discard", a=pcap(PACKETS[:1]))
    assert done.stderr == "p:   60 | 00\nu dropped 1: no room in front\n"


def test_a_signed_pipeline(net):
    assert (
        net(COPY, "IN=a", "OUT=b", "-o", "a.bundle", command="sign", a=pcap(PACKETS)).returncode
        == 0
    )
    assert cli("net", "run", "a.bundle").returncode == 0
    assert len(read("b")) == 5000
    assert "already signed" in cli("net", "run", "a.bundle", "IN=c").stderr
    assert "bundle of a pipeline" in cli("run", "a.bundle", "--local").stderr


def test_the_drawing(net, tmp_path):
    text = "FromDevice -> t :: Tee => Discard, q :: Queue; q -> ToDevice"
    source = net(text, command="graph").stdout
    plain = subprocess.run(["dot", "-Tplain"], input=source, capture_output=True, text=True).stdout
    assert (plain.count("\nnode "), plain.count("\nedge ")) == (5, 4)
    assert net(text, "-o", "a.svg", command="graph").returncode == 0
    assert ">Queue<" in (tmp_path / "a.svg").read_text()


def test_the_shell_shows_counters(tmp_path):
    (path := tmp_path / "a.click").write_text("InfiniteSource(x, $N) -> Print -> d :: Discard")
    lines = f"net load {path} N=2\nnet print\nnet list\nnet show d"
    shown = cli("shell", "--local", stdin=lines).stdout.splitlines()
    assert shown[:3] == ["Started 3 elements.", *["   1 | 78"] * 2]
    assert shown[-4].split() == ["d", "Discard", "2", "2", "2", "discarded"]
    assert shown[-3:] == ["d :: Discard", "  packets: 2", "  dropped, discarded: 2"]


def test_a_capture_that_is_not_ethernet_is_pointed_out(net):
    cooked = pcap(PACKETS[:1])
    done = net(COPY, "IN=a", "OUT=b", a=cooked[:20] + bytes([113]) + cooked[21:])
    assert done.stderr == "a holds packets of the type LINUX_SLL, not Ethernet\n"


@pytest.mark.parametrize("where", [(), ("--memory", 64)], ids=["local", "vm"])
def test_many_chunks_to_several_files(net, where):
    text = "FromDump(a) -> t :: Tee; t[0] -> ToDump(b, 0); t[1] -> Strip(1) -> ToDump(c, 0)"
    packets = [*PACKETS[:1500], bytes(65534), *PACKETS[1500:2000]]
    done = net(
        text, *where, a=pcap([bytes(65535), *packets]).replace(b"\xff\xff\0\0", b"\0\0\4\0", 1)
    )
    assert "dropped 1: too long" in done.stderr
    assert [data for data, *_ in read("b")] == packets
    assert [data for data, *_ in read("c")] == [each[1:] for each in packets]


def test_a_paced_file_gives_only_what_is_due(click, tmp_path, monkeypatch):
    def ctrl_c(line):
        raise KeyboardInterrupt

    monkeypatch.chdir(tmp_path)
    (tmp_path / "a").write_bytes(pcap(PACKETS[:1]) + struct.pack("<4I", 5000, 0, 1, 1) + b"x")
    with pytest.raises(KeyboardInterrupt):
        click("FromDump(a, TIMING true) -> Print -> ToDump(b)").run(say=ctrl_c)
    assert len(read("b")) == 1


def test_a_full_disk_is_reported(net):
    done = net(COPY, "IN=a", "OUT=/dev/full", a=pcap(PACKETS))
    assert (done.returncode, "cannot write /dev/full" in done.stderr) == (2, True)
