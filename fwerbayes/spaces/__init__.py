"""Volumes, surfaces and tables as (observations x elements) arrays with neighbours."""

from fwerbayes.spaces.base import Observations, Space
from fwerbayes.spaces.columns import Columns, read_array
from fwerbayes.spaces.reading import read_observations
from fwerbayes.spaces.volume import Volume

SPACES: dict[str, type[Space]] = {space.kind: space for space in (Volume, Columns)}

__all__ = [
    "SPACES",
    "Columns",
    "Observations",
    "Space",
    "Volume",
    "read_array",
    "read_observations",
]
