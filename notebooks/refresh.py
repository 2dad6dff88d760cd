"""Runs the notebooks, or those that are named, and saves each with its new outputs."""

import re
import sys
import tempfile
from pathlib import Path

import nbformat
from nbclient import NotebookClient
from traitlets.config import Config

NOTEBOOKS = sorted(Path(__file__).parent.glob("[0-9]-*.ipynb"))
LARGEST = 50_000  # bytes
_KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
_PATH = re.compile(r"(?<![\w/+])/(?:home|root|tmp|usr|var|opt|Users)/[\w./-]*")


def run(path):
    """In an empty folder, as for someone who has only the package and this one file."""
    notebook = nbformat.read(path, as_version=4)
    with tempfile.TemporaryDirectory() as folder:
        sockets = Config({"KernelManager": {"transport": "ipc", "ip": f"{folder}/kernel"}})
        options = {"timeout": 120, "record_timing": False, "coalesce_streams": True}
        place = {"metadata": {"path": folder}}
        NotebookClient(notebook, config=sockets, resources=place, **options).execute()
    notebook.metadata = {"kernelspec": _KERNEL, "language_info": {"name": "python"}}
    return notebook


def flaws(notebook):
    """What keeps it from being published."""
    text = nbformat.writes(notebook)
    lines = text.replace("\\n", " ")
    found = [f"it names the path {path}" for path in _PATH.findall(lines)]
    if str(Path(__file__).resolve().parent.parent) + "/" in text:
        found.append("it names the folder of this clone")
    if len(text.encode()) > LARGEST:
        found.append(f"it has {len(text.encode())} bytes, and the limit is {LARGEST}")
    for cell in notebook.cells:
        if cell.cell_type == "code" and not cell.execution_count:
            found.append(f"cell {cell.id} has not been run")
        if any(o.get("name") == "stderr" or "ename" in o for o in cell.get("outputs", ())):
            found.append(f"cell {cell.id} shows an error or a warning")
    return found


if __name__ == "__main__":
    for path in sys.argv[1:] or NOTEBOOKS:
        notebook = run(path)
        if found := flaws(notebook):
            sys.exit(f"{path} is left as it was: {'; '.join(found)}")
        nbformat.write(notebook, path)
        print(f"Refreshed {path}")
