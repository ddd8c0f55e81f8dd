"""Test the family null by shuffling, with the prior fitted afresh to every shuffle.

Each shuffle gives several statistics. Each becomes a p-value among the shuffles, and the smallest
of a shuffle's weighted p-values is the one statistic that is tested.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fwerbayes.bayes.calibration.energy import Energy
from fwerbayes.bayes.calibration.maps import ShuffledMaps
from fwerbayes.bayes.protocol import Hypothesis, Refitter, ShuffledEstimates
from fwerbayes.bayes.variances import moderate
from fwerbayes.devices import Device, DeviceArray, DeviceCache
from fwerbayes.resampling import Arrays, NullDistribution, oriented

# The largest t guards sparse effects, the energy finds diffuse ones, and the refitted prior's
# evidence lies between. Unequal weights also keep the statistics' ranks from tying.
WEIGHTS = {"t": 1.0, "energy": 0.71, "moderated_t": 0.47, "prior": 0.31}
_CURVE_POINTS = 256
# Finite, so that the rule for ties can do arithmetic on it.
_LOWEST = -1e30


@dataclass(frozen=True)
class FamilyNull:
    """Only the hypothesis's region has any part in the test."""

    device: Device
    df: float
    hypothesis: Hypothesis
    refit: Refitter
    energy: Energy | None
    _cache: DeviceCache = field(default_factory=DeviceCache)

    def _maps(self, data: ShuffledMaps) -> tuple[dict[str, DeviceArray], Callable[..., np.ndarray]]:
        device, xp, region = self.device, self.device.xp, self.hypothesis.region
        signal, effect, variance = data.signal, data.effect, data.variance
        if not region.all():
            inside = self._cache.get("region", lambda: device.put(np.flatnonzero(region)))
            signal, effect, variance = (
                xp.take(x, inside, axis=1) for x in (signal, effect, variance)
            )
        t = effect / xp.sqrt(variance)
        moderated, df = moderate(variance, self.df, device)
        moderated = effect / xp.sqrt(moderated)
        batch = ShuffledEstimates(
            signal, effect, variance, moderated_t=moderated, moderated_df=df, df=self.df
        )
        ranking, curve = self.refit(batch)
        return {"t": t, "moderated_t": moderated, "prior": ranking}, curve

    def _largest(self, maps: DeviceArray) -> np.ndarray:
        device, xp = self.device, self.device.xp
        ends = [
            xp.max(maps, axis=1) if side > 0 else -xp.min(maps, axis=1)
            for side in self.hypothesis.sides
        ]
        return np.max([device.fetch(end) for end in ends], axis=0).astype(np.float64)

    def statistics(self, data: ShuffledMaps, draws: np.ndarray) -> Arrays:
        maps, curve = self._maps(data)
        found = {name: self._largest(values) for name, values in maps.items()}
        found["ranking"] = found["prior"]
        found["prior"] = curve(found["ranking"][:, None])[:, 0]
        if self.energy is not None:
            found["energy"] = self.energy(draws)
        if len(self.hypothesis.sides) == 1:
            # Effects on the other side raise these two as well, so they count only if the map
            # leans to the side that is tested.
            device, t = self.device, maps["t"]
            lean = self.hypothesis.sides[0] * device.fetch(device.xp.sum(t * t * t, axis=1))
            for name in {"prior", "energy"} & found.keys():
                found[name] = np.where(lean > 0, found[name], _LOWEST)
        return found

    def scores(self, data: ShuffledMaps, statistics: Arrays) -> Arrays:
        """Each element's value of the statistics for one draw, whose own come first in those."""
        maps, curve = self._maps(data)
        scores = {
            name: oriented(
                self.device.fetch(values)[0].astype(np.float64), self.hypothesis.alternative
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
