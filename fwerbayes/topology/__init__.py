"""Clusters and TFCE on a neighbour structure. Arrays only."""

from fwerbayes.topology.neighbours import Neighbours
from fwerbayes.topology.networks import SharedNodes
from fwerbayes.topology.search import LUMP_TOLERANCE
from fwerbayes.topology.sweeps import Excursions, Sweeper, label_clusters, sweeper_of
from fwerbayes.topology.tfce import TfceIntegral

__all__ = [
    "LUMP_TOLERANCE",
    "Excursions",
    "Neighbours",
    "SharedNodes",
    "Sweeper",
    "TfceIntegral",
    "label_clusters",
    "sweeper_of",
]
