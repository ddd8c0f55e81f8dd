"""The only place that opens a user's file."""

from fwerbayes.io.data import read_observations
from fwerbayes.io.meshes import read_mesh
from fwerbayes.io.observations import Observations
from fwerbayes.io.regions import read_region, read_values

__all__ = [
    "Observations",
    "read_mesh",
    "read_observations",
    "read_region",
    "read_values",
]
