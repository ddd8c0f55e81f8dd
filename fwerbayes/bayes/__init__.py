"""Empirical-Bayes posteriors, the posterior of the largest effect, and their calibration."""

import lazy_loader

# Lazy, so that the command line can list the priors without loading any of them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
