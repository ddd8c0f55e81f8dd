"""Substitution models: likelihoods, searches, simulation and the choice of a model."""

from phylo.likelihood.criterion import Likelihood

__all__ = ["Likelihood"]
