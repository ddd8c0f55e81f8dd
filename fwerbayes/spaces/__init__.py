"""Geometry: where the elements of images, tables and graphs are, and which of them touch."""

from importlib import import_module
from typing import Any

from fwerbayes.spaces.base import Space
from fwerbayes.spaces.cifti import Cifti, Parcels
from fwerbayes.spaces.columns import Columns
from fwerbayes.spaces.connectomes import Connectome, ParcelConnectome
from fwerbayes.spaces.graphs import Cells, Graph, Samples
from fwerbayes.spaces.meshes import Mesh
from fwerbayes.spaces.surface import Surface
from fwerbayes.spaces.surface_formats import Gifti, Hemispheres, NiftiOverlay, Overlay
from fwerbayes.spaces.volume import Volume

SPACES: dict[str, type[Space]] = {
    space.kind: space
    for space in (
        *(Volume, Columns, Gifti, Overlay, NiftiOverlay, Hemispheres, Cifti, Parcels),
        *(Graph, Samples, Connectome, ParcelConnectome),
    )
}

__all__ = [
    "SPACES",
    "Cells",
    "Columns",
    "Connectome",
    "Graph",
    "Mesh",
    "ParcelConnectome",
    "Samples",
    "Space",
    "Surface",
    "Volume",
]


def __getattr__(name: str) -> Any:
    """The public name `spaces.read_mesh`. Like every reader it lives in `io`, a layer above."""
    if name != "read_mesh":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("fwerbayes.io").read_mesh
