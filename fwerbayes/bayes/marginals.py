"""Each element's own posterior: a mixture of t distributions that depends on its score."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import map_coordinates

from fwerbayes.bayes.student import Student

# Weights, locations and scales, which broadcast to (components x elements). Scale 0 is a point.
Components = tuple[np.ndarray, np.ndarray, np.ndarray]
Index = slice | np.ndarray
Width = np.ndarray | None

# Elements at a time: their (components x elements) arrays then stay in the cache.
_CHUNK = 8192
_SCORE_NODES, _WIDTH_NODES = 256, 12
_BISECTIONS = 32


@dataclass(frozen=True)
class Marginals:
    """The effect is `centre` + `unit` x W, and `components(score, width)` is W's distribution.

    `width` is the logarithm of the factor on the prior's variance, where that is not the same for
    all elements. Unless the components are a smooth function of it, it may be any label.
    """

    score: np.ndarray
    unit: np.ndarray
    centre: float | np.ndarray
    components: Callable[[np.ndarray, Width], Components]
    family: Student
    width: Width = None
    is_smooth: bool = True

    @classmethod
    def normal(cls, mean: np.ndarray, sd: np.ndarray) -> "Marginals":
        return cls(mean / sd, sd, 0.0, shrinking(1.0, 1.0), Student(np.inf))

    def subset(self, index: Index) -> "Marginals":
        width = None if self.width is None else self.width[index]
        centre = self.centre[index] if isinstance(self.centre, np.ndarray) else self.centre
        return replace(
            self, score=self.score[index], unit=self.unit[index], centre=centre, width=width
        )

    def _chunks(self) -> Iterator[tuple[slice, Components]]:
        for start in range(0, self.score.size, _CHUNK):
            part = slice(start, start + _CHUNK)
            chunk = self.subset(part)
            yield part, self.components(chunk.score, chunk.width)

    def moments(self) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation."""
        mean, variance = np.empty((2, self.score.size))
        for part, (weights, locations, scales) in self._chunks():
            mean[part] = (weights * locations).sum(axis=0)
            squares = (locations - mean[part]) ** 2 + self.family.variance * scales**2
            variance[part] = (weights * squares).sum(axis=0)
        return self.centre + self.unit * mean, self.unit * np.sqrt(variance)

    def _beyond(self, components: Components, limit: np.ndarray, side: int) -> np.ndarray:
        """The chance, within each component, that W lies strictly on that side of the limit."""
        _, locations, scales = components
        with np.errstate(divide="ignore", invalid="ignore"):
            distance = side * (limit - locations) / scales
        distance[np.isnan(distance)] = np.inf
        return self.family.above(distance)

    def _limit(self, level: np.ndarray | float, side: int) -> np.ndarray:
        return (side * level - self.centre) / self.unit

    def tails(self, level: np.ndarray | float, sides: tuple[int, ...]) -> np.ndarray:
        """P(side x effect > level), with a row for each side."""
        limits = [self._limit(level, side) for side in sides]
        chances = np.empty((len(sides), self.score.size))
        for part, components in self._chunks():
            for row, side in enumerate(sides):
                within = self._beyond(components, limits[row][part], side)
                chances[row, part] = (components[0] * within).sum(axis=0)
        return np.minimum(chances, 1.0)

    def exceeds(self, level: np.ndarray | float, sides: tuple[int, ...]) -> np.ndarray:
        return np.minimum(self.tails(level, sides).sum(axis=0), 1.0)

    def interval(self, mass: float) -> np.ndarray:
        """The ends of the equal-tailed interval. Those of many mixtures come from a grid."""
        tail, counts = (1 - mass) / 2, (_SCORE_NODES, _WIDTH_NODES)
        is_mixture = len(next(self._chunks())[1][1]) > 1
        if not (is_mixture and self.is_smooth) or self.score.size <= counts[0] * counts[1]:
            parts = [
                [self._quantile(components, tail, side) for side in (-1, 1)]
                for _, components in self._chunks()
            ]
            return self.centre + self.unit * np.concatenate(parts, axis=1)
        values = np.arcsinh(self.score), 0 * self.score if self.width is None else self.width
        axes = [np.linspace(v.min(), v.max(), n) for v, n in zip(values, counts, strict=True)]
        places = [np.interp(v, a, np.arange(a.size)) for v, a in zip(values, axes, strict=True)]
        scores, widths = (axis.ravel() for axis in np.meshgrid(*axes, indexing="ij"))
        components, ends = self.components(np.sinh(scores), widths), []
        for side in (-1, 1):
            table = self._quantile(components, tail, side)
            ends.append(map_coordinates(table.reshape(counts), places, order=1, mode="nearest"))
        return self.centre + self.unit * np.stack(ends)

    def _quantile(self, components: Components, tail: float, side: int) -> np.ndarray:
        weights, locations, scales = components
        own = side * locations + scales * self.family.exceeded_with(np.array(tail))
        low, high = own.min(axis=0), own.max(axis=0)
        span = high - low
        for _ in range(_BISECTIONS if span.any() else 0):
            middle = (low + high) / 2
            short = (weights * self._beyond(components, side * middle, side)).sum(axis=0) > tail
            low, high = np.where(short, middle, low), np.where(short, high, middle)
        # An end that lies on the point mass is exactly 0.
        return side * np.where(np.abs(high) <= span * 2.0 ** (1 - _BISECTIONS), 0, high)

    def sample(self, rng: np.random.Generator) -> np.ndarray:
        """One independent draw of every element."""
        draws = self.family.sample(rng, self.score.size)
        for part, components in self._chunks():
            weights, locations, scales = np.broadcast_arrays(*components)
            chosen = _choose(weights, rng)
            draws[part] = locations[chosen] + scales[chosen] * draws[part]
        return self.centre + self.unit * draws

    def sample_beyond(
        self, level: np.ndarray, sides: tuple[int, ...], rng: np.random.Generator
    ) -> np.ndarray:
        """One draw of side x effect for every element, given that it exceeds the level."""
        limits = [self._limit(level, side) for side in sides]
        draws = np.empty(self.score.size)
        for part, components in self._chunks():
            weights, locations, scales = np.broadcast_arrays(*components)
            within = np.stack(
                [self._beyond(components, x[part], s) for x, s in zip(limits, sides, strict=True)]
            )
            rows, columns = _choose(np.concatenate(within * weights), rng)
            which, chosen = rows // len(weights), (rows % len(weights), columns)
            tail = within[which, *chosen] * (1 - rng.random(columns.size))
            spread = scales[chosen] * self.family.exceeded_with(np.minimum(tail, 1 - 1e-12))
            unit, side = self.unit[part], np.array(sides)[which]
            draws[part] = (
                side * (self.subset(part).centre + unit * locations[chosen]) + unit * spread
            )
        return draws


def _choose(weights: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The index of one random entry in each column, in proportion to the weights."""
    totals = np.cumsum(weights, axis=0)
    rows = (totals[:-1] <= rng.random(totals.shape[1]) * totals[-1]).sum(axis=0)
    return rows, np.arange(rows.size)


def shrinking(
    kept: np.ndarray | float, scales: np.ndarray | float, weights: np.ndarray | float = 1.0
) -> Callable[[np.ndarray, Width], Components]:
    """Components that each keep a share of the score, with the same weights for all elements."""
    shares, spreads, chances = (np.reshape(values, (-1, 1)) for values in (kept, scales, weights))
    return lambda score, width: (chances, shares * score, spreads)
