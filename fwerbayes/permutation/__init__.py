"""Permutation inference for voxels, clusters and TFCE."""

from fwerbayes.permutation.inference import permute
from fwerbayes.permutation.maps import Maps
from fwerbayes.permutation.modalities import combine, permute_jointly
from fwerbayes.permutation.statistics import Clusters, MapStatistic, Tfce, Voxel

__all__ = [
    "Clusters",
    "MapStatistic",
    "Maps",
    "Tfce",
    "Voxel",
    "combine",
    "permute",
    "permute_jointly",
]
