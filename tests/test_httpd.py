"""The built-in web server, traced under real requests."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import pytest

import unibpf
from tests.exercise import PROBES
from tests.support import eventually, fetch


@contextmanager
def under_load(guest):
    """Gives the list of statuses, which is complete after the block."""
    statuses, done = [], threading.Event()

    def ask():
        while not done.is_set() and len(statuses) < 100_000:
            statuses.append(fetch(guest))

    with ThreadPoolExecutor() as pool:
        clients = [pool.submit(ask) for _ in range(2)]
        try:
            yield statuses
        finally:
            done.set()
        for client in clients:
            client.result()


def test_it_serves_on_loopback_alone(httpd):
    assert [fetch(httpd, path) for path in ("/", "/about.html", "/absent")] == [200, 200, 404]
    rows = [row.split() for row in Path("/proc/net/tcp").read_text().splitlines()]
    listening = [
        row[1] for row in rows if row[1].endswith(f":{httpd.ports[80]:04X}") and row[3] == "0A"
    ]
    assert listening == [f"0100007F:{httpd.ports[80]:04X}"]


@pytest.mark.parametrize("headers", [{}, {"Connection": "keep-alive"}])
def test_a_client_can_ask_twice(httpd, headers):
    with closing(HTTPConnection("127.0.0.1", httpd.ports[80], timeout=20)) as connection:
        for _ in range(2):
            connection.request("GET", "/", headers=headers)
            assert b"unikernel" in connection.getresponse().read()


def test_a_probe_sees_every_request(httpd, engine):
    probe = httpd.load("programs/probes/count.c", engine=engine).attach("fs_open")
    with under_load(httpd) as statuses:
        ext = httpd.load("programs/hash.c")
        eventually(lambda: ext.run(b"a long command", repeat=3_000_000) and len(statuses) > 2)
    assert probe.maps["calls"].dump() == {httpd.image.symbols["fs_open"]: len(statuses)}


def test_a_return_probe_reads_an_argument(httpd):
    httpd.load("programs/probes/missing_pages.c").attach("fs_open")
    assert (fetch(httpd), fetch(httpd, "/nowhere")) == (200, 404)
    assert [event.text for event in httpd.events()] == ["/nowhere is missing"]


def test_a_thousand_cycles_lose_no_request_and_no_memory():
    """The guest is too small for even one page to leak in each."""
    with unibpf.boot(app="httpd", memory=8) as guest:
        with guest.load(PROBES, "anywhere") as first:
            bundle = first.bundle
            first.attach("fs_open")

        def room():
            loaded = []
            with pytest.raises(unibpf.Error, match="out of memory"):
                loaded.extend(guest.load(bundle) for _ in range(512))
            for extension in loaded:
                extension.unload()
            return len(loaded)

        before, calls = room(), 0
        with under_load(guest) as statuses:
            for _ in range(1000):
                with guest.load(bundle) as probe:
                    calls += probe.attach("fs_*", "tcp_input", "http_recv").status.runs
        assert set(statuses) == {200}
        assert calls > 0
        assert room() == before


def test_a_fault_and_a_dropped_client_leave_it_serving(httpd):
    probe = httpd.load(PROBES, "runaway").attach("fs_open")
    with socket.create_connection(("127.0.0.1", httpd.ports[80])) as client:
        client.sendall(b"GET /ind")
    assert [fetch(httpd) for _ in range(5)] == [200] * 5
    assert (probe.status.faults, probe.attached) == (1, [])


def test_a_guest_without_a_server_has_no_url(vm):
    with pytest.raises(unibpf.Error, match="serves no HTTP"):
        vm.url  # noqa: B018
    with pytest.raises(unibpf.Error, match="has no app nginx; it has: httpd"):
        unibpf.boot(app="nginx")
