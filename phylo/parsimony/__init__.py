"""Parsimony: Fitch's algorithm on bit planes, and searches from quick to exact."""

from phylo.parsimony.criterion import Parsimony

__all__ = ["Parsimony"]
