"""Resampling tests for phylogenies, on the engine of fwerbayes."""

from importlib import import_module
from typing import Any

from fwerbayes import __version__ as __version__

# Each module is loaded when one of its names is first used.
_MODULES = {
    "InputError": "fwerbayes.errors",
    "Alignment": "phylo.alignment",
    "Tree": "phylo.tree",
    "SearchResult": "phylo.criterion",
    "TreeBuilder": "phylo.inference",
    "score": "phylo.inference",
    "search": "phylo.inference",
    "TestResult": "phylo.significance.result",
    "read_alignment": "phylo.formats",
    "read_tree": "phylo.formats",
    "read_trees": "phylo.formats",
    "write_alignment": "phylo.formats",
    "write_trees": "phylo.formats",
    "Parsimony": "phylo.parsimony",
    "Distance": "phylo.distance",
    "Support": "phylo.support.splits",
    "consensus": "phylo.support.splits",
    "bootstrap": "phylo.support.resampled",
    "jackknife": "phylo.support.resampled",
    "corrected_support": "phylo.support.correction",
    "ptp_test": "phylo.significance.ptp",
    "ild_test": "phylo.significance.ild",
    "partition_conflicts": "phylo.significance.conflicts",
    "Likelihood": "phylo.likelihood",
    "select_model": "phylo.likelihood.selection",
    "simulate": "phylo.likelihood.simulation",
    "site_log_likelihoods": "phylo.likelihood.site_scores",
    "parametric_bootstrap": "phylo.support.parametric",
    "sowh_test": "phylo.significance.sowh",
    "topology_test": "phylo.significance.topologies",
    "sample_posterior": "phylo.bayesian.sampling",
    "Posterior": "phylo.bayesian.sample",
    "Priors": "phylo.bayesian.priors",
    "read_posterior": "phylo.bayesian.mrbayes",
    "posterior_predictive": "phylo.bayesian.predictive",
    "map_characters": "phylo.bayesian.histories",
}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'phylo' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
