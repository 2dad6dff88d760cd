"""Images that hold only what their programs need, and what orchestrators need to run them."""

from unibpf.images.building import analyze, build
from unibpf.images.exporting import export
from unibpf.images.needs import Needs

__all__ = ["Needs", "analyze", "build", "export"]
