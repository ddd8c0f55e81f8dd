"""Arrays in; estimates and shuffled statistics out."""

from fwerbayes.design.exchangeability import Shuffling
from fwerbayes.models.base import Estimate, Model, Study, check_model
from fwerbayes.models.shuffled import ShuffledFit

__all__ = ["Estimate", "Model", "ShuffledFit", "Shuffling", "Study", "check_model"]
