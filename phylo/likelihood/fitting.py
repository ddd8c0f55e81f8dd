"""Branch lengths and model parameters by maximum likelihood, on a fixed topology."""

import numpy as np

from phylo.likelihood.kernels.branches import order_edges, smooth
from phylo.likelihood.kernels.scoring import differentiate, improve_models, leave_plateaus, nudge
from phylo.likelihood.workspace import Workspace

_MAX_ROUNDS = 200


def fit_lengths(space: Workspace, tolerance: float, max_rounds: int = _MAX_ROUNDS) -> float:
    """Go over the branches until a round gains less than `tolerance`. Returns the score."""
    m, score = space.memory, -np.inf
    order_edges(m, m.order[-1])
    for _ in range(max_rounds):
        before = score
        for start, stop in space.stretches():
            score = smooth(m, start, stop, tolerance / 10)
        if score - before < tolerance:
            break
    return float(score)


def informations(space: Workspace) -> np.ndarray:
    """For each part, an estimate of the Fisher information of its coordinates."""
    m, width = space.memory, space.memory.coordinates.shape[1]
    for start, stop in space.portions(width):
        nudge(m, space.fitter, start, stop)
    differentiate(m, space.fitter)
    return space.fitter.information.reshape(-1, width, width)


def fit(space: Workspace, tolerance: float) -> float:
    """Fit everything, until a round gains less than `tolerance`. Returns the score."""
    m, score = space.memory, fit_lengths(space, tolerance, 1)
    free_rates = space.parts[0].model.rate is None and not m.fixed.all()
    for number in range(_MAX_ROUNDS):
        informations(space)
        improve_models(m, space.fitter, number, free_rates, tolerance)
        before, score = score, fit_lengths(space, tolerance, 1)
        if score - before < tolerance and leave_plateaus(m, space.fitter) < tolerance / 100:
            break
    return space.score()
