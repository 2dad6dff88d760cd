"""Real devices of a VM, on cables."""

import os
import signal
import time
from pathlib import Path

import pytest

import unibpf
from tests import support
from tests.net.test_live_change import FILTER, NET, numbered, numbers
from tests.support import eventually
from unibpf import Cable, Configuration, Device, HostCable

ECHO = Configuration("from :: FromDevice -> to :: ToDevice")
THROUGH = Configuration("from :: FromDevice(0) -> to :: ToDevice(1)")
MAC = "02:00:00:00:00:07"


@pytest.fixture
def cable(held):
    return held(HostCable())


def test_every_size_of_frame_comes_back(cable, held):
    held(support.boot(pipeline=ECHO, devices=[cable]))
    frames = [bytes([size % 251]) * size for size in range(14, 1515)]
    cable.send(frames)
    assert cable.receive(len(frames)) == frames


def test_a_flood_through_two_vms_loses_nothing(held):
    first, between, last = held(HostCable()), held(Cable()), held(HostCable())
    held(support.boot(pipeline=THROUGH, devices=[first, between]))
    held(support.boot(pipeline=THROUGH, devices=[between, last]))
    first.send(numbered(100_000))
    assert numbers(last.receive(100_000)) == list(range(100_000))
    assert last.receive() == []


def test_a_flood_there_and_back_loses_nothing(cable, held):
    both_ways = Configuration("FromDevice(0) -> ToDevice(1); FromDevice(1) -> ToDevice(0)")
    between = held(Cable())
    held(support.boot(pipeline=both_ways, devices=[cable, between]))
    held(support.boot(pipeline=ECHO, devices=[between]))
    cable.send(numbered(50_000))
    assert numbers(cable.receive(50_000)) == list(range(50_000))


def test_replaces_under_traffic_lose_nothing(cable, held):
    guest = held(support.boot(pipeline=Configuration(FILTER), devices=[cable]))
    bundles = [unibpf.sign(NET, "obey", settings={"mark": n}) for n in range(2)]
    frames = numbered(40_000)
    for n in range(20):
        cable.send(frames[n * 2000 : (n + 1) * 2000])
        guest.pipeline[1].replace(bundles[n % 2])
    assert numbers(cable.receive(len(frames))) == list(range(len(frames)))


def test_each_frame_wakes_a_sleeping_guest(cable, held):
    held(support.boot(pipeline=ECHO, devices=[cable]))
    for n, frame in enumerate(numbered(600)):
        time.sleep(n % 7 / 10_000)
        cable.send([frame])
        assert cable.receive(1) == [frame]


def test_an_idle_guest_sleeps(cable, held):
    guest = held(support.boot(pipeline=ECHO, devices=[cable]))
    cable.send(numbered(1000))
    cable.receive(1000)
    eventually(lambda: all(time.sleep(0.002) or is_asleep(guest.pid) for _ in range(10)))


def is_asleep(pid):
    try:
        stats = [(each / "stat").read_text() for each in Path(f"/proc/{pid}/task").iterdir()]
    except OSError:  # one of its threads has just ended
        return False
    return all(each.rpartition(") ")[2][0] == "S" for each in stats)


def test_jumbo_frames_and_runts_are_dropped_and_counted(cable, held):
    guest = held(support.boot(pipeline=ECHO, devices=[cable]))
    good = numbered(100)
    for frame in good:
        cable.send([bytes(1601), bytes(9000), frame, bytes(65535), bytes(13)])
    assert cable.receive(len(good)) == good
    expected = {"too long": 300, "too short": 100}
    eventually(lambda: guest.pipeline["from"].counters.drops == expected)
    cable.send([b"\1" * 1600])
    assert cable.receive(1) == [b"\1" * 1600]


def test_a_device_that_has_stopped_does_not_stop_the_others(cable, held):
    text = "FromDevice(0) -> t :: Tee; t[0] -> ToDevice(0); t[1] -> stuck :: ToDevice(1)"
    guest = held(support.boot(pipeline=Configuration(text), devices=[cable, held(Cable())]))
    cable.send(numbered(5000))
    assert numbers(cable.receive(5000)) == list(range(5000))
    assert guest.pipeline["stuck"].counters.drops["the device is full"] > 3000


def test_eight_devices_beside_a_share_and_a_forwarded_port(held, tmp_path):
    cables = [held(HostCable()) for _ in range(8)]
    text = "".join(f"FromDevice({n}) -> ToDevice({(n + 1) % 8});" for n in range(8))
    options = {"forward": [80]} if support.MACHINE.get("image") else {"app": "httpd"}
    guest = held(
        support.boot(pipeline=Configuration(text), devices=cables, share=tmp_path, **options)
    )
    for n, frame in enumerate(numbered(8)):
        cables[n].send([frame])
        assert cables[(n + 1) % 8].receive(1) == [frame]
    assert guest.share.list() == []
    assert "app" not in options or support.fetch(guest) == 200


def test_a_device_that_is_not_connected_stays_with_the_host(cable, held):
    text = "FromDevice(inside) -> ToDevice(outside); FromDevice(outside) -> ToDevice(inside)"
    guest = held(support.boot(pipeline=Configuration(text), devices={"outside": cable}))
    (frame,) = numbered(1)
    guest.pipeline.feed([frame], 0)
    assert cable.receive(1) == [frame]
    cable.send([frame])
    eventually(lambda: [packet.data for packet in guest.pipeline.collect(0)] == [frame])


@pytest.mark.parametrize("later", [False, True])
@pytest.mark.parametrize("mac", [None, MAC])
def test_the_configuration_knows_each_mac(cable, held, mac, later):
    source = Configuration('InfiniteSource("fourteen bytes $MAC0", 1) -> ToDevice')
    guest = held(support.boot(pipeline=None if later else source, devices=[Device(cable, mac)]))
    if later:
        guest.load_pipeline(source)
    expected = mac or "52:54:00:55:42:00"
    assert cable.receive(1) == [f"fourteen bytes {expected}".encode()]
    assert f"mac={expected}" in Path(f"/proc/{guest.pid}/cmdline").read_text()


def test_a_cable_notices_that_its_vm_has_stopped(cable):
    support.boot(devices=[cable]).close()
    assert cable.receive(1, timeout=600) == []
    with pytest.raises(unibpf.Error, match="its VM has stopped"):
        cable.send(numbered(1))


def test_a_send_that_times_out_garbles_nothing(cable, held):
    guest = held(support.boot(pipeline=ECHO, devices=[cable]))
    frames = [frame + bytes(1400) for frame in numbered(5000)]
    os.kill(guest.pid, signal.SIGSTOP)
    with pytest.raises(unibpf.Error, match="has taken no frame"):
        cable.send(frames, timeout=0.01)
    os.kill(guest.pid, signal.SIGCONT)
    cable.send(frames[-1:])
    came = []
    eventually(lambda: came.extend(cable.receive()) or came[-1:] == frames[-1:])
    assert came[:-1] == frames[: len(came) - 1]


@pytest.mark.parametrize(
    ("devices", "message"),
    [
        (lambda cable: cable, "a list or a mapping"),
        (lambda cable: [3], "a cable, a tap or a tap's name"),
        (lambda cable: [cable, cable], "no free end"),
        (lambda cable: {8: cable}, "has 8 devices"),
        (lambda cable: {"eht0": cable}, "did you mean eth0"),
        (lambda cable: {"eth0": cable, 0: cable}, "given twice"),
        (lambda cable: [Device(cable, "01:00:00:00:00:01")], "unicast"),
        (lambda cable: [Device(cable, "02:00:00:00:00:01")], "but its device has the MAC"),
        (lambda cable: ["unibpf-missing"], "there is no tap unibpf-missing"),
    ],
)
def test_bad_devices(cable, devices, message):
    pipeline = Configuration("FromDevice(eth0) -> Discard", {"MAC0": MAC})
    with pytest.raises(unibpf.Error, match=message):
        support.boot(pipeline=pipeline, devices=devices(cable))


@pytest.mark.parametrize("frames", [b"frame", [b""], [bytes(65536)], [7], ["text"]], ids=range(5))
def test_bad_frames(cable, frames):
    with pytest.raises(unibpf.Error, match="frame"):
        cable.send(frames)


def test_net_run_says_what_is_not_connected(write):
    path = write("FromDevice(unibpf_missing) -> ToDevice(1)", ".click")
    done = support.cli("net", "run", path, "--duration", "10ms")
    assert done.returncode == 0
    assert "unibpf_missing is not connected to anything, since no tap has that name" in done.stderr
    assert "Give --device 1=TAP" in done.stderr


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("0", "DEVICE=TAP"),
        ("3=a", "no device 3"),
        ("0=a,mac=b", "unicast"),
        ("0=no-such", "no tap"),
    ],
)
def test_bad_device_options(write, word, message):
    done = support.cli("net", "run", write("FromDevice -> Discard", ".click"), "--device", word)
    assert done.returncode == 2
    assert message in done.stderr
