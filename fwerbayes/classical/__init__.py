"""Parametric inference: adjusted p-values, random field theory and discovery bounds."""

from fwerbayes.classical.correction import correct
from fwerbayes.classical.fields import RandomField
from fwerbayes.classical.resels import estimate_fwhm, resel_counts

__all__ = ["RandomField", "correct", "estimate_fwhm", "resel_counts"]
