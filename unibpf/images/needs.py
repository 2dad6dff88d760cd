"""The parts of the built-in guest that something needs, and why."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime
from fnmatch import fnmatchcase

from unibpf.errors import Error
from unibpf.images import bundles, tables
from unibpf.keywords import nearest
from unibpf.net.classes import classes
from unibpf.net.drawing import quoted
from unibpf.plain import plain
from unibpf.toolchain.bundle import Bundle

KINDS = ("program types", "helpers", "map types", "engines", "elements", "drivers", "features")
# The ways to a console and to devices. An image has them all, unless it is told otherwise.
_WAYS = {"boot": ("mmio", "virtio-console"), "export": ("pci", "uart")}
_IMPLIED = {
    "pipeline": ("virtio-net",),
    "httpd": ("virtio-net", "executable"),
    "tracer": ("probes",),
    "probes": ("tracer",),
    "Control": ("virtio-9p",),
}
# The console's commands that would keep a part in the image.
_COMMANDS = {
    "probes": ("ext-probe",),
    "pipeline": ("net-load", "net-feed", "net-collect"),
    "virtio-9p": ("ls",),
}


class Needs:
    """`needs[kind][name]` lists who needs that part. `str(needs)` is the report."""

    def __init__(self, arch: str) -> None:
        self.arch = arch
        self.expires: datetime | None = None
        """When the first of the bundles that are loaded at boot does."""
        self._whole = tables.whole(arch)
        self._kinds = {name: kind for kind in KINDS for name in self._whole.names(kind)}
        self._kinds["probes"] = "features"
        self._users: dict[str, dict[str, None]] = {}  # in order, and each once
        for user, names in _WAYS.items():
            self.add(user, *names)

    def __getitem__(self, kind: str) -> dict[str, list[str]]:
        if kind not in KINDS:
            raise Error(f"there is no kind of part {kind}; there are: {', '.join(KINDS)}")
        names = (name for name in sorted(self._users) if self._kinds[name] == kind)
        return {name: list(self._users[name]) for name in names}

    def __contains__(self, name: object) -> bool:
        return name in self._users

    def left_out(self, kind: str) -> list[str]:
        return sorted(n for n, its in self._kinds.items() if its == kind and n not in self._users)

    def add(self, user: str, *names: str) -> None:
        for name in names:
            if name not in self._kinds:
                raise Error(f"{user} needs {name}, which the built-in guest does not have")
            users = self._users.setdefault(name, {})
            if user in users:
                continue
            users[user] = None
            self.add(name, *_IMPLIED.get(name, ()))
            if self._kinds[name] == "elements" and "pipeline" not in self:
                self.add(name, "pipeline")

    def add_program(self, user: str, bundle: Bundle, engine: str, types: dict[int, str]) -> None:
        """Native code inlines some helpers. The guest must have them anyway: the bundle claims
        them, and the host reaches maps through their types."""
        maps = (types.get(each.type, f"the map type {each.type}") for each in bundle.maps)
        self.add(user, bundle.type, engine, *bundle.helpers.values(), *maps)

    def add_element(self, element: bundles.Element, types: dict[int, str]) -> None:
        self.add(element.name, element.runs_as)
        if element.program:
            self.add_program(element.name, element.program, element.engine, types)

    def keep(self, patterns: Iterable[str]) -> None:
        for pattern in patterns:
            own = classes()[pattern].runs_as if pattern in classes() else None
            names = [name for name in self._kinds if fnmatchcase(name, own or pattern)]
            if not names:
                raise Error(f"the guest has no part {pattern}{nearest(pattern, self._kinds)}")
            self.add("--with", *names)

    def leave_out(self, names: Iterable[str]) -> None:
        optional = [name for names in _WAYS.values() for name in names]
        for name in names:
            if name not in optional:
                raise Error(f"only {', '.join(optional)} can be left out, not {name}")
            self._users.pop(name, None)
        if "mmio" not in self:
            self._users.pop("virtio-console", None)  # which is never on PCI
        for name in ("virtio-net", "virtio-9p"):
            if name in self and "mmio" not in self and "pci" not in self:
                raise Error(f"{name} needs mmio or pci")

    def rows(self) -> dict[str, set[str]]:
        """The names that stay in each kind of table."""
        unused = {each for part, names in _COMMANDS.items() if part not in self for each in names}
        commands = set(self._whole.names("commands")) - unused
        return {kind: set(self[kind]) for kind in KINDS} | {"commands": commands}

    def as_dict(self) -> dict[str, object]:
        kinds = {kind.replace(" ", "_"): kind for kind in KINDS}
        return {
            "architecture": self.arch,
            "needs": {key: self[kind] for key, kind in kinds.items()},
            "left_out": {key: self.left_out(kind) for key, kind in kinds.items()},
        }

    def dot(self) -> str:
        """For Graphviz: an arrow leads from each user to each part."""
        lines = ["digraph needs {", "  rankdir=LR;", '  node [shape=box, fontname="sans-serif"];']
        for kind in KINDS:
            lines += [f"  subgraph {quoted(f'cluster {kind}')} {{", f"    label={quoted(kind)};"]
            lines += [*(f"    {quoted(name)} [style=rounded];" for name in self[kind]), "  }"]
        for name, users in sorted(self._users.items()):
            for user in users:
                # A program can have the name of a part.
                node = user if name in _IMPLIED.get(user, ()) else f"{plain(user)} "
                lines.append(f"  {quoted(node)} -> {quoted(name)};")
        return "\n".join([*lines, "}"])

    def __str__(self) -> str:
        lines, width = [], max(map(len, self._users), default=0)
        for kind in KINDS:
            found = self[kind]
            lines.append(f"{kind}: {len(found)} of {len(found) + len(self.left_out(kind))}")
            lines += (f"  {name:{width}}  {plain(', '.join(who))}" for name, who in found.items())
        return "\n".join(lines)

    def __repr__(self) -> str:
        return f"<Needs {self.arch}: {len(self._users)} of {len(self._kinds)} parts>"
