"""Clusters and TFCE on a neighbour structure. Arrays only."""

from fwerbayes.topology.neighbours import Neighbours
from fwerbayes.topology.sweeps import Excursions, Sweeper, label_clusters
from fwerbayes.topology.tfce import TfceIntegral

__all__ = ["Excursions", "Neighbours", "Sweeper", "TfceIntegral", "label_clusters"]
