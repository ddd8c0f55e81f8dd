"""Empirical-Bayes posteriors, the posterior of the largest effect, and their calibration."""

from fwerbayes.bayes.analysis import PRIORS, posterior

__all__ = ["PRIORS", "posterior"]
