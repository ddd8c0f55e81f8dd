"""Volumes, surfaces and tables as (observations x elements) arrays with neighbours."""

from fwerbayes.spaces.base import Observations, Space
from fwerbayes.spaces.cifti import Cifti, Parcels
from fwerbayes.spaces.columns import Columns, read_array
from fwerbayes.spaces.meshes import Mesh, read_mesh
from fwerbayes.spaces.reading import read_observations
from fwerbayes.spaces.surface import Surface
from fwerbayes.spaces.surface_formats import Gifti, Hemispheres, NiftiOverlay, Overlay
from fwerbayes.spaces.volume import Volume

SPACES: dict[str, type[Space]] = {
    space.kind: space
    for space in (Volume, Columns, Gifti, Overlay, NiftiOverlay, Hemispheres, Cifti, Parcels)
}

__all__ = [
    "SPACES",
    "Columns",
    "Mesh",
    "Observations",
    "Space",
    "Surface",
    "Volume",
    "read_array",
    "read_mesh",
    "read_observations",
]
