"""A Matern field seen through noise that has its own spatial correlation.

Both covariances are functions of the Laplacian of the mask or mesh, so the posterior mean is a
filter. Where the noise is stronger or weaker than on average, the filter stays the same, and the
uncertainty is that of the noise which it really lets through.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from fwerbayes.bayes.fields.graph import Graph, angles, series, truncated
from fwerbayes.bayes.fields.noise import N_BANDS, graph_of, noise_maps
from fwerbayes.bayes.fields.spectra import Fields, Spectra
from fwerbayes.bayes.marginals import Marginals
from fwerbayes.bayes.protocol import (
    Evidence,
    JointQuery,
    JointSummary,
    NullNoise,
    Posterior,
    Refit,
    Refitter,
    ShuffledEstimates,
)
from fwerbayes.resampling import (
    Arrays,
    Block,
    Draws,
    Job,
    RunOptions,
    Streams,
    oriented,
    run,
    stream,
)

# The shuffles need only rank the evidence, so a coarser spectrum and filter serve them.
_SHUFFLED_BANDS, _SHUFFLED_TERMS = 16, 24
# Maps that are filtered at once: enough to fill the vector registers.
_WIDTH = 32
# In units of diffusion time; its standard deviation is 10 steps.
_WIDEST_SMOOTHING = 50.0


def local_noise(field: Fields, variances: np.ndarray) -> np.ndarray:
    """The variances, averaged as widely as the filter averages, as a share of their mean."""
    spectra, graph = field.spectra, field.spectra.graph
    gain, eigenvalues = field.gain(spectra.centres)[0], graph.eigenvalue(spectra.centres)
    own_share = spectra.average(gain) ** 2 / spectra.average(gain**2)

    def excess(time: float) -> float:
        return float(spectra.average(np.exp(-time * eigenvalues)) - min(own_share, 1 - 1e-9))

    time = _WIDEST_SMOOTHING
    if excess(time) < 0:
        time = brentq(excess, 0, time)
    smoothed = graph.diffused(variances, time)
    return np.maximum(smoothed / variances.mean(), 1e-4)


def _spread(field: Fields, noise: np.ndarray) -> np.ndarray:
    """The factor on the posterior's standard deviation, which is 1 where `noise` is 1."""
    spectra = field.spectra
    gain, error = field.gain(spectra.centres)[0], field.uncertainty(spectra.centres)[0]
    return np.sqrt(1 + (noise - 1) * spectra.average(gain * error) / spectra.average(error))


def _misfit(field: Fields, values: np.ndarray) -> float:
    """The variance that the filter takes from the effects, beyond what the prior expects.

    One Matern field cannot be both broad and sharp, and its posterior is blind to the part that it
    leaves out. A fit with a nugget has both.
    """
    spectra, centres = field.spectra, field.spectra.centres
    rough = spectra.with_nugget(values)
    both = (
        rough.fit(values[:, None].astype(np.float32)).prior(centres) + rough.noise - spectra.noise
    )
    lost = (1 - field.gain(centres)) ** 2 * (both - field.prior(centres))
    return max(float(spectra.average(lost[0])), 0)


@dataclass(frozen=True)
class _Errors:
    """Joint draws of the effects minus their posterior mean."""

    graph: Graph
    root: np.ndarray
    scale: np.ndarray

    def _of_block(self, summary: Callable[[np.ndarray], Arrays], block: Block) -> Arrays:
        shape = self.graph.size, block.stop - block.start
        white = stream(block.seed, block.start).standard_normal(shape, np.float32)
        return summary(self.graph.apply(self.root, white))

    def gather(
        self, summary: Callable[[np.ndarray], Arrays], count: int, seed: int, options: RunOptions
    ) -> Arrays:
        """Summarise blocks of draws, as columns that have yet to be multiplied by `scale`."""
        task, draws = partial(self._of_block, summary), Draws(Streams(), count, seed)
        job = Job("Posterior draws", task, draws, _WIDTH, summed=("squares",))
        return run(job, replace(options, device="cpu", executor=None, checkpoint=None, shard=None))

    def sd(self, count: int, options: RunOptions) -> np.ndarray:
        """Exact where that is no more work than `count` draws."""
        if self.graph.size <= 2 * count:
            root = self.graph.apply(self.root, np.eye(self.graph.size, dtype=np.float32))
            return self.scale * np.linalg.norm(root, axis=1)

        def squares(errors: np.ndarray) -> Arrays:
            return {"squares": np.einsum("ij,ij->i", errors, errors)}

        total = self.gather(squares, count, options.seed + 1, options)["squares"]
        return self.scale * np.sqrt(total / count)


@dataclass(frozen=True)
class _Correlated:
    mean: np.ndarray
    errors: _Errors
    count: int

    def _summary(self, query: JointQuery, errors: np.ndarray) -> Arrays:
        # In units of h, which float32 can hold whatever the units of the data.
        errors *= (self.errors.scale / query.h).astype(np.float32)[:, None]
        errors += (self.mean / query.h).astype(np.float32)[:, None]
        heights = oriented(errors, query.alternative)
        passing = np.logical_and.accumulate(heights[query.candidates] > 1, axis=0)
        inside = heights[query.region]
        ratios = [(query.h / unit)[query.region, None] for unit in query.units]
        maxima = [(inside * ratio).max(axis=0) for ratio in ratios]
        return {
            "any": (inside > 1).any(axis=0),
            "passing": passing.sum(axis=0),
            "maxima": np.reshape(maxima, (len(maxima), errors.shape[1])).T,
        }

    def summarise(self, query: JointQuery, run: RunOptions) -> JointSummary:
        found = self.errors.gather(partial(self._summary, query), self.count, run.seed + 2, run)
        n_credible = np.sort(found["passing"])[int(query.alpha * self.count)]
        return JointSummary(float(found["any"].mean()), found["maxima"].T, int(n_credible))


@dataclass(frozen=True)
class _Refitter:
    spectra: Spectra

    def __call__(self, batch: ShuffledEstimates) -> Refit:
        spectra, graph, xp = self.spectra, self.spectra.graph, self.spectra.graph.device.xp
        maps = graph.device.empty(batch.signal.shape[::-1], xp.float32)
        maps[...] = batch.signal.T
        fields = spectra.fit(maps)
        filters = series(fields.gain(angles(4 * _SHUFFLED_TERMS)))[:, :_SHUFFLED_TERMS]
        sd = np.sqrt(spectra.average(fields.uncertainty(spectra.centres)))
        # The probability is that of the sign: smooth effects well below h can be certain.
        return graph.apply(filters / sd[:, None], maps).T, lambda z: -log_ndtr(-z)


@dataclass(frozen=True)
class Spatial:
    references = ()
    description = (
        "a spatial prior, with the noise's spatial covariance estimated from the residuals"
    )
    n_draws: int = 1000

    def field(self, evidence: Evidence, centre: float, unit: float) -> Fields:
        """The fitted prior, for data in multiples of `unit`."""
        spectra = Spectra.of(graph_of(evidence.space), noise_maps(evidence, unit), N_BANDS)
        return spectra.fit(((evidence.effect[:, None] - centre) / unit).astype(np.float32))

    def posterior(self, evidence: Evidence, mean: float | None, run: RunOptions) -> Posterior:
        error, df = evidence.moderated
        centre = float(evidence.effect.mean()) if mean is None else mean
        unit = float(np.median(error))
        field = self.field(evidence, centre, unit)
        spectra, graph = field.spectra, field.spectra.graph
        spread = _spread(field, local_noise(field, (error / unit) ** 2))
        values = (evidence.effect - centre) / unit
        location = centre + unit * graph.filtered(field.gain, values)
        variance = spectra.average(field.uncertainty(spectra.centres)[0])
        spread = np.sqrt(spread**2 + _misfit(field, values) / variance)
        root = truncated(lambda a: np.sqrt(field.uncertainty(a)[0]), 5e-3, 64)
        errors = _Errors(graph, root, unit * spread)
        return Posterior(
            Marginals.normal(location, errors.sd(self.n_draws // 2, run)),
            _Correlated(location, errors, self.n_draws),
            error,
            df,
            centre,
            unit * float(np.sqrt(spectra.average(field.prior(spectra.centres)[0]))),
        )

    def refitter(self, null: NullNoise) -> Refitter:
        """Other shuffles give the noise's spectrum, which so favours no draw over another."""
        graph = graph_of(null.space, null.device)
        samples = null.reference(_WIDTH)
        noise = samples.T / np.float32(np.sqrt(len(samples)))
        return _Refitter(Spectra.of(graph, noise, _SHUFFLED_BANDS))


PRIOR = Spatial()
