"""Keeps one compile command for each file, so that clang-tidy does not read it for every port."""

import json
import sys
from pathlib import Path

source, target = map(Path, sys.argv[1:])
commands = json.loads(source.read_text())
# A file that is named for an architecture is empty on any other.
commands.sort(key=lambda each: ("aarch64" in each["file"]) == ("=aarch64" in each["command"]))
target.parent.mkdir(exist_ok=True)
target.write_text(json.dumps(list({each["file"]: each for each in commands}.values())))
