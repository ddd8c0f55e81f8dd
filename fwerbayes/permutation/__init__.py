"""Permutation inference for voxels, clusters and TFCE."""

from fwerbayes.permutation.inference import permute

__all__ = ["permute"]
