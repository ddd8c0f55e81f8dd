"""Designs, contrasts, the fit and its shuffled statistics."""

from fwerbayes.glm.fitting import fit
from fwerbayes.glm.model import Estimate, Model, Shuffling, Study, check_model
from fwerbayes.glm.shuffled import ShuffledFit

__all__ = ["Estimate", "Model", "ShuffledFit", "Shuffling", "Study", "check_model", "fit"]
