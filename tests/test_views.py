"""What a notebook shows of each object."""

import base64
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import unibpf
from tests.support import HASH, WORDS, fetch, sections_of, signed
from unibpf.notebook import Rows

EVIL = "<script>$x$</script><img/src=x/onerror=y>&lt;"
TAGS = {"div", "span", "b", "pre", "details", "summary"}
TAGS |= {"table", "thead", "tbody", "tr", "th", "td"}


class Page(HTMLParser):
    """Reads a view as a browser would, and fails at any markup that a view does not use."""

    def __init__(self, shown):
        super().__init__()
        self.source = shown._repr_html_()
        self.words, self.rows, self.marked = [], [], []
        self.images, self.bars, self.open = [], [], []
        self.feed(self.source)
        assert not self.open
        assert self.source.startswith('<div class="tex2jax_ignore mathjax_ignore">')
        assert self.source.replace("\n", "").isprintable()
        self.text = " ".join(" ".join(self.words).split())

    def handle_starttag(self, tag, attrs):
        given = dict(attrs)
        if tag == "img":
            drawing = given["src"].removeprefix("data:image/svg+xml;base64,")
            self.images.append(ElementTree.fromstring(base64.b64decode(drawing, validate=True)))
            return
        assert tag in TAGS
        assert given.keys() <= {"style", "class", "open"}
        # Text has the theme's own colour.
        assert not re.search(r"(^|;)color", given.get("style", ""))
        self.bars += map(int, re.findall(r"^width:(\d+)px", given.get("style", "")))
        self.open.append(tag)
        if tag == "tr":
            self.rows.append([])

    def handle_endtag(self, tag):
        assert self.open.pop() == tag

    def handle_data(self, data):
        self.words.append(data)
        if "tr" in self.open:
            self.rows[-1].append(data)
        if self.open[-2:] == ["pre", "b"]:
            self.marked.append(data)


def denial_of(guest, path):
    with pytest.raises(unibpf.Denied) as caught:
        guest.load(path)
    return caught.value


def test_views_are_imported_only_when_needed():
    code = (
        f"import sys, unibpf; guest = unibpf.local(); guest.load({HASH!r}).run(); guest.events();"
        "loaded = lambda: [m for m in sys.modules if m.startswith('unibpf.notebook.')];"
        "assert not loaded(); guest._repr_html_(); assert loaded();"
        "assert 'IPython' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_guest_and_its_spec(here):
    here.load(HASH).run(repeat=3)
    row = ["1", "hash", "executable", "native", "3", "0"]
    assert row in Page(here).rows
    assert row in Page(here.extensions).rows
    rows = Page(here.spec).rows
    assert ["bpf_map_lookup_elem", "map, key", "value_or_null", "all"] in rows
    assert {helper.name for helper in here.spec.helpers} <= {row[0] for row in rows}
    assert here.events()._repr_html_() is None


def test_what_is_closed_says_so():
    with unibpf.local() as guest:
        ext = guest.load(WORDS)
        counts = ext.maps["counts"]
    for each in (guest, ext, counts):
        assert "has been closed" in Page(each).text


def test_a_program(here, engine):
    ext = here.load(WORDS, engine=engine)
    ext.run(b"a")
    page = Page(ext)
    assert ["counts", "hash", "char[16]", "u64", "1024"] in page.rows
    assert ["total", "u64", "1"] in page.rows
    assert "; total++;" in page.marked
    assert " ".join(ext.bpf_listing().split()) in page.text
    assert ("Machine code" in page.text) == (engine != "interp")
    assert ["verified", "yes"] in Page(ext.bundle).rows


def test_missing_defences_and_faults_are_shown():
    with unibpf.local(lab=True) as guest:
        ext = guest.load("programs/security/null_pointer.c", verify=False, omit=["budget"])
        with pytest.raises(unibpf.Fault):
            ext.run()
        assert re.search("unverified, no budget .* 1 fault last fault it tried", Page(ext).text)
        assert "count_words safe" in Page(unibpf.verify(WORDS)).text


@pytest.mark.parametrize(("start", "end"), [("", "\n"), ("\ufeff", "\r\n")])
def test_a_denial_marks_its_line(here, tmp_path, start, end):
    path = tmp_path / "a.c"
    path.write_text(start + Path("programs/security/null_pointer.c").read_text(), newline=end)
    denied = denial_of(here, path)
    page = Page(denied)
    assert page.marked == ["-->  16      return *value;"]
    assert "14 __u32 key = 7;" in page.text

    path.write_text("changed since\n" * 20)
    assert Page(denied).marked == ["-->  16  return *value;"]
    assert "changed since" not in Page(denied).text


def test_a_denial_quotes_no_file_but_source(tmp_path):
    for name in ("key.pem", "key.c"):
        (tmp_path / name).write_text("BEGIN\nsecret\n")
    texts = [
        Page(unibpf.Denied("no", 0, "exit", str(tmp_path / name), 1, "BEGIN")).text
        for name in ("key.pem", "key.c", "missing.c")
    ]
    assert ["2 secret" in text for text in texts] == [False, True, False]


def test_maps(here, c):
    ext = here.load(
        c("""
        #define USE(map) asm volatile("" : : "r"(&map)) /* or it is not linked */
        struct flow { __u16 port; char name[4]; };
        struct nested { __u8 a; struct flow inner; __s16 pair[2]; };
        MAP(flows, HASH, 8, struct flow, struct nested);
        MAP(counts, HASH, 8, char[2], __u64);
        MAP(spread, ARRAY, 64, __u32, __u64);
        MAP(signs, ARRAY, 2, __u32, __s32);
        struct { __uint(type, BPF_MAP_TYPE_QUEUE); __uint(max_entries, 4); __type(value, __u32); }
            waiting SEC(".maps");
        KEYLESS(ring, RINGBUF, 4096);
        MAIN {
            USE(flows); USE(counts); USE(spread); USE(signs); USE(waiting); USE(ring);
            return 0;
        }""")
    )
    ext.maps["flows"][80, "web"] = (1, (2, "in"), (-3, 4))
    assert Page(ext.maps["flows"]).rows == [
        ["key.port", "key.name", "value.a", "value.inner", "value.pair"],
        ["80", '"web"', "1", '{port: 2, name: "in"}', "[-3, 4]"],
    ]
    ext.maps["counts"].update({"a": 1, b"\xff\0": 4, "c": 2})
    page = Page(ext.maps["counts"])
    assert page.rows[1:] == [["ff 00", "4"], ['"c"', "2"], ['"a"', "1"]]
    assert (page.bars, "3 of 8 entries" in page.text) == ([200, 100, 50], True)

    ext.maps["spread"].update({10: 5, 12: 10})
    page = Page(ext.maps["spread"])
    assert (page.rows[1:], page.bars) == ([["10", "5"], ["11", "0"], ["12", "10"]], [100, 0, 200])
    assert "61 entries that are zero" in page.text
    ext.maps["signs"].update({0: -1, 1: 1})
    assert Page(ext.maps["signs"]).bars == []

    ext.maps["waiting"].extend([7, 8])
    assert Page(ext.maps["waiting"]).rows[1:] == [["7"], ["8"]]
    assert len(ext.maps["waiting"]) == 2
    assert "guest.events()" in Page(ext.maps["ring"]).text
    assert len(Page(ext.maps).rows) == 7


def test_what_is_huge_is_neither_read_nor_shown_whole(here, c, monkeypatch):
    ext = here.load(
        c("""
        #define USE(map) asm volatile("" : : "r"(&map)) /* or it is not linked */
        MAP(huge, ARRAY, 4000000, __u32, __u64);
        MAP(wide, ARRAY, 1000, __u32, __u16[10000]);
        char blob[8 << 20];
        MAIN { USE(huge); USE(wide); return blob[1]; }""")
    )
    ext.maps["huge"].update({n: n + 1 for n in range(20_000)})
    ext.maps["wide"][0] = [1] * 10000
    read, request = [], here._console.request
    monkeypatch.setattr(here._console, "request", lambda *a: read.append(request(*a)) or read[-1])
    page = Page(ext.maps["huge"])
    assert "room for 4,000,000 entries; only the first 10,000 were read" in page.text
    assert "9,960 more rows not shown" in page.text
    assert Page(ext.maps["wide"]).rows[1][1].endswith("…")
    assert "too large to show" in Page(ext.globals).text
    assert sum(map(len, read)) < 4 << 20

    events = Rows([unibpf.Event("printk", 1, None, b"x" * 10_000)] * 10_000)
    for each in (ext.maps["huge"], ext.maps["wide"], ext.run(bytes(60_000)), events):
        assert len(Page(each).source) < 30_000


def test_a_programs_text_stays_text(here, tmp_path):
    path = tmp_path / "<b onclick=x>.c"
    text = f"""#include <unibpf/bpf.h>
        struct {{ __uint(type, BPF_MAP_TYPE_HASH); __uint(max_entries, 1);
            __type(key, char[64]); __type(value, char[64]); }} words SEC(".maps");
        char word[64] = "{EVIL}";
        SEC("executable") int entry(struct executable_md *ctx) {{
            bpf_puts("{EVIL}\\x1b[2J"); bpf_map_update_elem(&words, word, word, 0);
            return RESULT; /* {EVIL} \x1b[2J */
        }}"""
    path.write_text(text.replace("RESULT", "0"))
    ext = here.load(path)
    assert "<script>$x$</scr" in Page(ext.run(EVIL)).text
    for each in (ext, ext.bundle, ext.maps["words"], ext.globals, here.events()):
        assert EVIL in Page(each).text
    assert path.name in Page(ext.bundle).text

    for result in ("*ctx->data", "undeclared"):
        path.write_text(text.replace("RESULT", result))
        with pytest.raises(unibpf.Error) as caught:
            here.load(path)
        assert EVIL in Page(caught.value).text
        assert path.name in Page(caught.value).text


def test_a_bundles_names_stay_text(c):
    """A guest can hand back any bundle, with notes that no compiler would write."""
    source = c("""
        struct named { __u32 field; };
        MAP(table, HASH, 1, __u32, struct named);
        struct named variable;
        MAIN { return bpf_map_update_elem(&table, &(__u32){0}, &variable, 0); }""")
    key = unibpf.Key()
    sections = sections_of(unibpf.sign(source, key=key))
    for name in (b"named", b"field", b"table", b"entry"):
        sections = sections.replace(b'"%s"' % name, b'"<i>%s"' % name[:2])
    with unibpf.local(key=key) as guest:
        ext = guest.load(unibpf.Bundle(signed(sections, key)))
        ext.run()
        for each, names in [
            (guest, ["en"]),
            (ext, ["en", "ta", "na", "fi"]),
            (ext.bundle, ["en", "ta"]),
            (ext.maps["<i>ta"], ["ta", "fi"]),
        ]:
            assert [name for name in names if f"<i>{name}" not in Page(each).text] == []


def test_a_trace(httpd):
    with unibpf.Trace(httpd, "fs_open", by="name", latency=True, log=True) as trace:
        for path in ["/about.html"] * 3 + [f"/{EVIL}"]:
            fetch(httpd, path)
        page = Page(trace)
        assert ["fs_open", "/about.html", "3"] in [row[:3] for row in page.rows]
        histogram = page.rows[page.rows.index(["from", "to", "calls"]) + 1 :]
        assert sum(int(row[2]) for row in histogram) == 5
        (group,) = (each for each in trace.groups() if EVIL in each.key)
        for each in (trace, trace.groups(), group, trace.calls()):
            assert EVIL in Page(each).text


def test_a_pipeline(click, monkeypatch):
    text = "FromDevice(0) -> f :: BPFFilter(programs/net/port_filter.c) -> ToDevice(1)"
    pipeline = click(text)
    pipeline.feed([bytes(60)] * 2)
    assert "port_filter" in Page(pipeline["f"]).text
    assert ["f", "BPFFilter", "ToDevice@3"] in Page(unibpf.Configuration(text)).rows

    pipeline["f"].element_name = EVIL  # as a guest could report it
    page = Page(pipeline)
    assert [EVIL, "BPFFilter", "2", "2"] in [row[:4] for row in page.rows]
    assert EVIL in list(page.images[0].itertext())

    monkeypatch.setenv("PATH", "")
    page = Page(pipeline)
    assert (page.images, len(page.rows), "apt install graphviz" in page.text) == ([], 4, True)


def test_a_large_pipeline_is_not_drawn(click):
    page = Page(click("FromDevice(0) -> " + "Counter -> " * 500 + "Discard"))
    assert (page.images, "462 more rows" in page.text) == ([], True)
