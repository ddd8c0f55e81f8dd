"""Statistics of a map, whose maxima over shuffles give family-wise p-values."""

from fwerbayes.permutation.statistics.cluster import Clusters
from fwerbayes.permutation.statistics.protocol import MapStatistic
from fwerbayes.permutation.statistics.tfce import Tfce
from fwerbayes.permutation.statistics.voxel import Voxel

__all__ = ["Clusters", "MapStatistic", "Tfce", "Voxel"]
