"""Maximum-likelihood weights of a mixture whose components are fixed."""

import numpy as np

# The barrier falls up to fivefold in a step, so these take it below rounding.
_STEPS = 28


def mixture_weights(likelihoods: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Maximise sum(counts * log(likelihoods @ weights)) over weights that add up to 1.

    `likelihoods` is (problems, bins, components) and `counts` is (problems, bins). The problem is
    convex. This primal-dual interior-point method takes a fixed number of steps, so one problem's
    answer does not depend on which others are solved with it.
    """
    shares = (counts / counts.sum(axis=1, keepdims=True))[:, :, None]
    n_problems, _, n_components = likelihoods.shape
    weights = np.full((n_problems, n_components, 1), 1 / n_components)
    slack, diagonal = np.ones_like(weights), np.arange(n_components)
    transposed = np.ascontiguousarray(likelihoods.transpose(0, 2, 1))
    for _ in range(_STEPS):
        fitted = likelihoods @ weights
        # Adding sum(weights) to the loss makes them add up to 1 at its minimum.
        gradient = 1 - transposed @ (shares / fitted)
        hessian = (transposed * (shares / fitted**2).transpose(0, 2, 1)) @ likelihoods
        hessian[:, diagonal, diagonal] += (slack / weights)[:, :, 0]
        barrier = np.maximum(0.2 * (weights * slack).mean(axis=1, keepdims=True), 1e-14)
        step = np.linalg.solve(hessian, barrier / weights - gradient)
        slack_step = (barrier - slack * step) / weights - slack
        weights = weights + step * _length(weights, step, 0.9)
        slack = slack + slack_step * _length(slack, slack_step, 0.99)
    return (weights / weights.sum(axis=1, keepdims=True))[:, :, 0]


def _length(values: np.ndarray, step: np.ndarray, reach: float) -> np.ndarray:
    """The longest step, up to a whole one, that takes no value past `reach` of its way to 0."""
    return reach / np.maximum((-step / values).max(axis=1, keepdims=True), reach)
