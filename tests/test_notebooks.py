"""Each notebook runs in an empty folder, and shows what its story says."""

import html
import re

import nbformat
import pytest
from nbformat import v4

from notebooks import refresh

# For each notebook, what the outputs of its cells must say.
STORIES = {
    "1-first-steps": {
        "spec": r"tracer \d+ \d+ yes .* bpf_map_lookup_elem map, key",
        "run": r"Returned 6 ",
        "map": r'"s" 6 "z" 2 ',
        "events": r"printk the first word with s",
        "denial": r"past the end .* Cell In\[7\], line 7 .* --> 7 return ctx->data\[0\];",
        "listing": r"BPF .* exit Machine code.* ret",
    },
    "2-tracing": {
        "visitors": r"200: 9, 404: 1",
        "count": r"fs_open 11 .* http_get_404_file 1",
        "group": r"/abuot.html 10 .* from to calls",
        "log": r'"/abuot.html"\) -6 .*/404.html"\) 0',
        "missing": r'"/abuot.html" 5 "/favicon.ico" 2 "/<script>alert\(1\)</script>" 1',
        "unload": r"200: 9, 404: 1",
    },
    "3-firewall": {
        "traffic": r"^\['203.0.113.66', '192.0.2.1'\]$",
        "pipeline": r"firewall BPFFilter 5 3",
        "mistake": r"null pointer.* --> 11 return \*count >= 3",
        "replace": r"runs with_bans.* sent ([1-9][\d,]*) packets, and \1 arrived.* order: True",
        "kept": r"through: \['192.0.2.1'\] Offenders: \{'203.0.113.66': 3\}",
    },
    "4-security": {
        "crash": r"the guest has stopped.* page fault",
        "theft": r"Stolen: \[b'swordfish'\]",
        "box": r"was stopped.* running",
        "default": r"Denied .* without allow_unverified .* without lab",
        "table": ".*".join(
            re.escape(f"`{name}` | {bare} | {boxed} | denied |")
            for name, bare, boxed in [
                ("out_of_bounds", "**password stolen**", "stopped"),
                ("null_pointer", "**guest crashed**", "stopped"),
                ("endless_loop", "**guest froze**", "stopped"),
                ("division_by_zero", "ran", "ran"),
                ("instruction_type", "ran", "ran"),
                ("program_type", "**guest crashed**", "stopped"),
                ("helper_type", "**guest crashed**", "stopped"),
            ]
        ),
    },
}


def shown(cell):
    parts = []
    for output in cell.outputs:
        data = output.get("data", {"text/plain": output.get("text")})
        markup = html.unescape(re.sub("<[^>]*>", " ", data.get("text/html", "")))
        parts.append(markup or data.get("text/markdown") or data["text/plain"])
    return " ".join(" ".join(parts).split())


@pytest.mark.parametrize("path", refresh.NOTEBOOKS, ids=lambda path: path.stem)
@pytest.mark.parametrize("copy", ["committed", "run"])
def test_it_tells_its_story(path, copy):
    notebook = refresh.run(path) if copy == "run" else nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    assert refresh.flaws(notebook) == []
    cells = {cell.id: cell for cell in notebook.cells}
    for name, pattern in STORIES[path.stem].items():
        assert re.search(pattern, shown(cells[name])), name
    for target in re.findall(r"\]\((.*?\.ipynb)\)", nbformat.writes(notebook)):
        assert path.with_name(target).exists()


def test_none_is_missing():
    assert [path.stem for path in refresh.NOTEBOOKS] == list(STORIES)


@pytest.mark.parametrize(
    ("name", "text", "count", "flaw"),
    [
        ("stdout", "saved\n/home/someone/a.c", 1, "names the path /home/someone/a.c"),
        ("stdout", f"in {refresh.__file__}", 1, "folder of this clone"),
        ("stdout", "x" * refresh.LARGEST, 1, "the limit is"),
        ("stderr", "careful", 1, "an error or a warning"),
        ("stdout", "stale", None, "has not been run"),
    ],
    ids=["path", "clone", "size", "warning", "not run"],
)
def test_what_must_not_be_published_is_noticed(name, text, count, flaw):
    outputs = [v4.new_output("stream", name=name, text=text)]
    cell = v4.new_code_cell("", execution_count=count, outputs=outputs)
    assert flaw in "; ".join(refresh.flaws(v4.new_notebook(cells=[cell])))
