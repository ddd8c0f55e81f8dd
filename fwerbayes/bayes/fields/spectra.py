"""The spectra of the noise and of a Matern field, fitted by Whittle's likelihood."""

import itertools
from dataclasses import dataclass, replace

import numpy as np

from fwerbayes.bayes.fields.graph import Graph, angles, band_angles, bands, series

# The field's precision is (1 + range ** 2 x Laplacian / (2 x order)) ** order. In a volume, an
# order is a Matern smoothness of order - 1.5; the last is close to a Gaussian correlation.
ORDERS = (2, 4, 32)
RANGES = (0, *2 ** np.arange(-1, 4.5, 0.5))
# The third number is 1 where the field has passed through the same smoothing as the noise.
_SHAPES = np.array(list(itertools.product(ORDERS, RANGES, (0, 1))))
# Random maps that count the eigenvalues in each band (Hutchinson's estimator).
_PROBES = 32
# An empty band must still have a logarithm.
_FLOOR = 1e-6


def matern(eigenvalue: np.ndarray, noise: np.ndarray, shapes: np.ndarray) -> np.ndarray:
    """A row for each shape."""
    order, reach, smoothed = shapes.T[:, :, None]
    return (1 + reach**2 * eigenvalue / (2 * order)) ** -order * noise**smoothed


@dataclass(frozen=True)
class Spectra:
    """`modes` counts the eigenvalues in each band, and `noise` is their variance under the null."""

    graph: Graph
    modes: np.ndarray
    centres: np.ndarray
    noise: np.ndarray

    @classmethod
    def of(cls, graph: Graph, samples: np.ndarray, n_bands: int) -> "Spectra":
        """The columns of `samples` are maps whose squares add up to those of one map of noise."""
        signs = np.random.default_rng(0).integers(2, size=(graph.size, _PROBES), dtype=np.int8)
        probes = graph.device.put(2 * signs.astype(np.float32) - 1)
        white = graph.moments(probes, 2 * n_bands).mean(axis=0)
        modes = np.maximum(bands(white), _FLOOR)
        energy = bands(graph.moments(graph.device.put(samples), 2 * n_bands).sum(axis=0))
        noise = np.maximum(energy / modes, _FLOOR * energy.sum() / graph.size)
        return cls(graph, modes, band_angles(white), noise)

    def noise_at(self, angle: np.ndarray) -> np.ndarray:
        """A smooth curve through the bands."""
        even = np.interp(angles(self.noise.size), np.sort(self.centres), np.log(self.noise))
        return np.exp(np.polynomial.chebyshev.chebval(np.cos(angle), series(even)))

    def average(self, values: np.ndarray) -> np.ndarray:
        """The mean over all eigenvalues of a function that is given at the `centres`."""
        return values @ self.modes / self.modes.sum()

    def energy(self, maps: np.ndarray) -> np.ndarray:
        """(columns of `maps` x bands)."""
        return np.maximum(bands(self.graph.moments(maps, 2 * self.modes.size)), 0)

    def with_nugget(self, values: np.ndarray) -> "Spectra":
        """The noise, plus the white noise that the rougher half of a map's spectrum shows."""
        (energy,) = self.energy(values[:, None].astype(np.float32))
        rough = np.cumsum(self.modes) > self.modes.sum() / 2
        excess = (energy - self.modes * self.noise)[rough].sum() / self.modes[rough].sum()
        return replace(self, noise=self.noise + max(excess, 0))

    def fit(self, maps: np.ndarray, least_range: float = 0) -> "Fields":
        """The most likely field behind each column of `maps`, which is on the graph's device."""
        energy, shapes = self.energy(maps), _SHAPES[_SHAPES[:, 1] >= least_range]
        forms = matern(self.graph.eigenvalue(self.centres), self.noise, shapes)
        unit = self.average(self.noise) / self.average(forms)
        ceiling = np.log1p(energy.sum(axis=1) / (self.modes @ self.noise)) + 2
        low, high = np.full((len(energy), len(forms), 1), np.log(_FLOOR)), ceiling[:, None, None]
        for _ in range(3):
            step = (high - low) / 15
            tried = low + step * np.arange(16)
            total = (np.exp(tried) * unit[:, None])[..., None] * forms[:, None] + self.noise
            loss = (self.modes * np.log(total) + energy[:, None, None] / total).sum(axis=3)
            best = np.take_along_axis(tried, loss.argmin(axis=2)[..., None], axis=2)
            low, high = best - step, best + step
        shape = loss.min(axis=2).argmin(axis=1)
        heights = np.exp(best[np.arange(len(energy)), shape, 0]) * unit[shape]
        return Fields(self, heights, shapes[shape])


@dataclass(frozen=True)
class Fields:
    """Fitted priors. Each function of an angle gives a row for each of them."""

    spectra: Spectra
    heights: np.ndarray
    shapes: np.ndarray

    def prior(self, angle: np.ndarray) -> np.ndarray:
        eigenvalue, noise = self.spectra.graph.eigenvalue(angle), self.spectra.noise_at(angle)
        return self.heights[:, None] * matern(eigenvalue, noise, self.shapes)

    def gain(self, angle: np.ndarray) -> np.ndarray:
        """What turns the estimates into the posterior mean."""
        prior = self.prior(angle)
        return prior / (prior + self.spectra.noise_at(angle))

    def uncertainty(self, angle: np.ndarray) -> np.ndarray:
        """The posterior covariance."""
        return self.gain(angle) * self.spectra.noise_at(angle)
