"""A smooth field whose height varies over the image.

Each element takes the filter of a stationary field whose height, relative to the noise, is that
of its own surroundings. This is exact where height and noise change slowly.
"""

from dataclasses import dataclass

import numpy as np

from fwerbayes.bayes.fields.graph import Graph, truncated
from fwerbayes.bayes.fields.spectra import Fields, Spectra

# Heights and sparsity are averaged by diffusion for this long, which spreads a point by 5 steps.
WINDOW = 12.0
# In steps. What is sharper is left to the sharp part of the prior.
_LEAST_RANGE = 4
# The heights that have a filter of their own, relative to that of the whole image.
_LOG_HEIGHTS = np.log(4.0) * np.arange(-3, 3)
# Steps of expectation-maximisation. Stopping early keeps the heights near the image's own.
_HEIGHT_STEPS = 6


@dataclass(frozen=True)
class BroadField:
    """The posterior `mean` and `variance`."""

    mean: np.ndarray
    variance: np.ndarray | float = 0.0
    prior_variance: float = 0.0


def _noise_passed(graph: Graph, field: Fields, noise_maps: np.ndarray) -> np.ndarray:
    """The noise that the field's filter lets through at each element, relative to the average."""
    passed = graph.apply(truncated(field.gain, 1e-3, 64), noise_maps)
    variances = graph.diffused(np.einsum("ij,ij->i", passed, passed), 0.5)
    spectra = field.spectra
    return np.maximum(
        variances / spectra.average(field.gain(spectra.centres)[0] ** 2 * spectra.noise), 1e-4
    )


def fit_broad_field(spectra: Spectra, values: np.ndarray, noise_maps: np.ndarray) -> BroadField:
    """`spectra` are those of the `noise_maps`."""
    # Sharp effects that were too small to be found would otherwise make the field rough.
    spectra, graph = spectra.with_nugget(values), spectra.graph
    field = spectra.fit(values[:, None].astype(np.float32), _LEAST_RANGE)
    noise = _noise_passed(graph, field, noise_maps)
    rows = np.arange(_LOG_HEIGHTS.size)
    fields = Fields(spectra, field.heights * np.exp(_LOG_HEIGHTS), field.shapes[0 * rows])
    copies = np.repeat(values[:, None].astype(np.float32), rows.size, axis=1)
    means = graph.apply(truncated(fields.gain, 1e-4, 256), copies).T
    log_variances = np.log(spectra.average(fields.uncertainty(spectra.centres)))
    prior_variance = float(spectra.average(field.prior(spectra.centres)[0]))

    def given(heights: np.ndarray) -> BroadField:
        place = np.interp(np.log(heights / noise), _LOG_HEIGHTS, rows)
        mean = (np.maximum(1 - np.abs(place - rows[:, None]), 0) * means).sum(axis=0)
        variance = noise * np.exp(np.interp(place, rows, log_variances))
        return BroadField(mean, variance, prior_variance)

    found = given(np.ones(values.size))
    for _ in range(_HEIGHT_STEPS):
        squares = graph.diffused(found.mean**2 + found.variance, WINDOW)
        found = given(np.maximum(squares / prior_variance, 1e-6))
    return found
