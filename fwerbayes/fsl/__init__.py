"""FSL randomise's flags and files, translated to `fit` and `permute`."""

from fwerbayes.fsl.analysis import randomise

__all__ = ["randomise"]
