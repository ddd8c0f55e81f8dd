"""Clusters and TFCE on a neighbour structure. Arrays only."""

from fwerbayes.topology.neighbours import Neighbours
from fwerbayes.topology.sweeps import Excursions, Sweeper, Tfce, label_clusters

__all__ = ["Excursions", "Neighbours", "Sweeper", "Tfce", "label_clusters"]
