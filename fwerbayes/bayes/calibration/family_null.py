"""Test the family null by shuffling, with the prior fitted afresh to every shuffle.

Each shuffle gives several statistics. Each becomes a p-value among the shuffles, and the smallest
of a shuffle's weighted p-values is the one statistic that is tested.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fwerbayes.bayes.calibration.energy import Energy
from fwerbayes.bayes.protocol import Hypothesis, Refitter, ShuffledEstimates
from fwerbayes.bayes.variances import moderate
from fwerbayes.devices import DeviceArray, DeviceCache
from fwerbayes.models.shuffled import ShuffledFit
from fwerbayes.resampling import Arrays, Block, NullDistribution, oriented, single_threaded_blas

# The largest t guards sparse effects, the energy finds diffuse ones, and the refitted prior's
# evidence lies between. Unequal weights also keep the statistics' ranks from tying.
WEIGHTS = {"t": 1.0, "energy": 0.71, "moderated_t": 0.47, "prior": 0.31}
_CURVE_POINTS = 256
# Finite, so that the rule for ties can do arithmetic on it.
_LOWEST = -1e30


@dataclass(frozen=True)
class FamilyNull:
    """The task of one contrast. Only the hypothesis's region has any part in it."""

    fit: ShuffledFit
    df: float
    hypothesis: Hypothesis
    refit: Refitter
    energy: Energy | None
    _cache: DeviceCache = field(default_factory=DeviceCache)

    def _on_device(self) -> tuple[DeviceArray | None, DeviceArray]:
        scale, put = self.fit.scale[0, self.hypothesis.region], self.fit.device.put
        # Clipped, so that the squares stay within float32.
        relative = np.clip(scale / np.median(scale), 1e-8, 1e8).astype(np.float32)
        return None if self.hypothesis.region.all() else put(
            np.flatnonzero(self.hypothesis.region)
        ), put(relative)

    def _maps(self, draws: np.ndarray) -> tuple[dict[str, DeviceArray], Callable[..., np.ndarray]]:
        device, xp = self.fit.device, self.fit.device.xp
        inside, scale = self._cache.get("region", self._on_device)
        signal, variance = (part[0, ...] for part in self.fit.moments(draws))
        if inside is not None:
            signal, variance = (xp.take(part, inside, axis=1) for part in (signal, variance))
        variance += 1e-20  # A shuffle can fit an element exactly, and its log must exist.
        t = signal / xp.sqrt(variance)
        effect = signal * scale
        variance *= scale * scale
        moderated, df = moderate(variance, self.df, device)
        moderated = effect / xp.sqrt(moderated)
        batch = ShuffledEstimates(
            signal, effect, variance, moderated_t=moderated, moderated_df=df, df=self.df
        )
        ranking, curve = self.refit(batch)
        return {"t": t, "moderated_t": moderated, "prior": ranking}, curve

    def _largest(self, maps: DeviceArray) -> np.ndarray:
        device, xp = self.fit.device, self.fit.device.xp
        ends = [
            xp.max(maps, axis=1) if side > 0 else -xp.min(maps, axis=1)
            for side in self.hypothesis.sides
        ]
        return np.max([device.fetch(end) for end in ends], axis=0).astype(np.float64)

    def statistics(self, draws: np.ndarray) -> Arrays:
        maps, curve = self._maps(draws)
        found = {name: self._largest(values) for name, values in maps.items()}
        found["ranking"] = found["prior"]
        found["prior"] = curve(found["ranking"][:, None])[:, 0]
        if self.energy is not None:
            found["energy"] = self.energy(draws)
        if len(self.hypothesis.sides) == 1:
            # Effects on the other side raise these two as well, so they count only if the map
            # leans to the side that is tested.
            device, t = self.fit.device, maps["t"]
            lean = self.hypothesis.sides[0] * device.fetch(device.xp.sum(t * t * t, axis=1))
            for name in {"prior", "energy"} & found.keys():
                found[name] = np.where(lean > 0, found[name], _LOWEST)
        return found

    def __call__(self, block: Block) -> Arrays:
        # Many observations make larger batches worth their memory: each batch reads all the data.
        fitting = self.fit.device.batch_bytes // (11 * self.hypothesis.region.size)
        step = max(fitting, block.draws.shape[1] // 24, 4)
        parts = []
        for start in range(0, len(block.draws), step):
            block.stop_if_cancelled()
            parts.append(self.statistics(block.draws[start : start + step]))
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def scores(self, draw: np.ndarray, statistics: Arrays) -> Arrays:
        """Each element's value of the statistics for one draw, whose own come first in those."""
        with single_threaded_blas():
            maps, curve = self._maps(draw)
        scores = {
            name: oriented(
                self.fit.device.fetch(values)[0].astype(np.float64), self.hypothesis.alternative
            )
            for name, values in maps.items()
        }
        ranking = scores["prior"]
        points = np.linspace(ranking.min(), ranking.max(), _CURVE_POINTS)
        scores["prior"] = np.interp(ranking, points, curve(points[None])[0])
        # One draw alone rounds differently from a batch; the peak must equal the first entry.
        return {
            name: values - values.max() + statistics[name][0] for name, values in scores.items()
        }


def p_values(statistics: Arrays, scores: Arrays) -> np.ndarray:
    """Each element's calibrated p. The smallest is that of the family.

    The energy belongs to no element, so the one with the largest t carries it.
    """
    nulls = {
        name: NullDistribution(statistics[name], tolerance=1e-10 if name == "energy" else 1e-4)
        for name in WEIGHTS
        if name in statistics
    }

    def combined(values: Arrays) -> np.ndarray:
        weighted = [nulls[name].pvalues(values[name]) / WEIGHTS[name] for name in values]
        return -np.min(weighted, axis=0)

    family = NullDistribution(combined({name: statistics[name] for name in nulls}))
    p = family.pvalues(combined(scores))
    if p.min() > family.pvalue:
        p[scores["t"].argmax()] = family.pvalue
    return p
