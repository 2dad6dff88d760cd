"""An OCI image layout with one layer. The same files give the same digest."""

from __future__ import annotations

import gzip
import hashlib
import io
import json
import tarfile
from collections.abc import Mapping
from typing import NamedTuple

FOLDER = "oci"
_MEDIA = "application/vnd.oci.image"


class Layout(NamedTuple):
    files: dict[str, bytes]
    digest: str


def as_json(value: object) -> bytes:
    return f"{json.dumps(value, indent=2)}\n".encode()


def _digest(data: bytes) -> str:
    return f"sha256:{hashlib.sha256(data).hexdigest()}"


def _archive(contents: Mapping[str, bytes]) -> bytes:
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as archive:
        for name, data in contents.items():
            entry = tarfile.TarInfo(name)  # which everyone can read, from 1970
            entry.size = len(data)
            archive.addfile(entry, io.BytesIO(data))
    return buffer.getvalue()


def layout(
    contents: Mapping[str, bytes], config: Mapping[str, object], annotations: Mapping[str, str]
) -> Layout:
    """For x86-64, with the tag `latest`. `contents` are the files in its root."""
    files = {f"{FOLDER}/oci-layout": as_json({"imageLayoutVersion": "1.0.0"})}

    def blob(kind: str, data: bytes) -> dict[str, object]:
        files[f"{FOLDER}/blobs/{_digest(data).replace(':', '/')}"] = data
        return {"mediaType": f"{_MEDIA}.{kind}", "digest": _digest(data), "size": len(data)}

    platform, archive = {"architecture": "amd64", "os": "linux"}, _archive(contents)
    root = {"type": "layers", "diff_ids": [_digest(archive)]}
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_MEDIA}.manifest.v1+json",
        "config": blob("config.v1+json", as_json({**platform, "config": config, "rootfs": root})),
        "layers": [blob("layer.v1.tar+gzip", gzip.compress(archive, 6, mtime=0))],
        "annotations": annotations,
    }
    entry = blob("manifest.v1+json", as_json(manifest))
    entry |= {"platform": platform, "annotations": {"org.opencontainers.image.ref.name": "latest"}}
    index = {"schemaVersion": 2, "mediaType": f"{_MEDIA}.index.v1+json", "manifests": [entry]}
    files[f"{FOLDER}/index.json"] = as_json(index)
    return Layout(files, str(entry["digest"]))
