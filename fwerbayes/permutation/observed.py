"""The statistics of the data as they are, in float64."""

from dataclasses import dataclass, replace

import numpy as np

from fwerbayes.devices import CPU
from fwerbayes.distributions import quantile, to_z
from fwerbayes.errors import InputError
from fwerbayes.models import Estimate
from fwerbayes.models.linear.kernels import SMALL_RESIDUAL
from fwerbayes.permutation.measures import Measures
from fwerbayes.permutation.settings import DEFAULT_CLUSTER_P, MAX_STEPS, Settings
from fwerbayes.resampling import oriented
from fwerbayes.topology import Neighbours, Sweeper, Tfce, label_clusters

# How far float32 can move a product of unit vectors, with room to spare.
_ROUNDING = 1e-6


def tie_tolerance(stat: np.ndarray, estimate: Estimate) -> np.ndarray:
    """The relative error that float32 can give a statistic of this size."""
    squared = np.abs(stat) * estimate.df[0] if estimate.kind == "F" else stat**2
    residual = 1 / (1 + squared / estimate.df[-1])
    return (4 if estimate.kind == "F" else 2) * _ROUNDING / np.maximum(residual, SMALL_RESIDUAL)


@dataclass(frozen=True, eq=False)
class Observed:
    """`maps` holds the cluster and TFCE maps of the result; `forming` is the threshold as asked."""

    estimate: Estimate
    measures: Measures
    maps: dict[str, np.ndarray]
    forming: float | None

    @property
    def names(self) -> list[str]:
        return ["voxel", *(name for name in ("extent", "mass", "tfce") if name in self.maps)]

    def scores(self, name: str) -> np.ndarray:
        """A value for each element, which is larger where more extreme."""
        if name == "voxel":
            return oriented(self.estimate.stat, self.measures.alternative)
        return np.abs(self.maps[name])

    def floors(self, name: str) -> np.ndarray:
        """A shuffle's value ties with an element's score if it reaches this."""
        estimate, stat = self.estimate, self.scores("voxel")
        if name == "voxel":
            rounding = tie_tolerance(stat, estimate) * np.abs(stat)
            return stat - rounding - _ROUNDING * estimate.df[-1] ** 0.5
        worst = float(tie_tolerance(stat.max(), estimate))
        power = self.measures.tfce.h + 1 if self.measures.tfce else 1
        return self.scores(name) * (
            1 - {"extent": 1e-10, "mass": worst, "tfce": worst * power}[name]
        )

    def comparable(self, name: str, values: np.ndarray) -> np.ndarray:
        """Scores on the scale that the family shares."""
        kind, df = self.estimate.kind, self.estimate.df
        if name == "voxel" and self.measures.as_z:
            return to_z(np.maximum(values, 0) if kind == "F" else values, kind, df)
        return values


def family_measures(estimates: list[Estimate], settings: Settings) -> list[Measures]:
    as_z = len({(estimate.kind, estimate.df) for estimate in estimates}) > 1
    family = []
    for estimate in estimates:
        threshold = None
        if "cluster" in settings.statistics:
            p = settings.cluster_p or DEFAULT_CLUSTER_P
            threshold = settings.cluster_threshold or float(quantile(p, estimate.kind, estimate.df))
        alternative = "greater" if estimate.kind == "F" else settings.alternative
        family.append(Measures(estimate.kind, estimate.df, alternative, as_z, threshold, None))
    if "tfce" not in settings.statistics:
        return family
    tfce = Tfce(float(settings.tfce_e), float(settings.tfce_h), settings.tfce_step_size)
    if settings.tfce_steps or tfce.step:
        maps = [
            m.heights(e.stat.astype(np.float32), CPU)
            for m, e in zip(family, estimates, strict=True)
        ]
        top = max(oriented(x, m.alternative).max() for m, x in zip(family, maps, strict=True))
        top = top if top > 0 else max(np.abs(x).max() for x in maps) or 1
        if settings.tfce_steps:
            tfce = replace(tfce, step=float(top) / settings.tfce_steps)
        elif tfce.step and top / tfce.step > MAX_STEPS:
            raise InputError(
                f"A TFCE step of {tfce.step:g} takes more than {MAX_STEPS:,} steps to reach "
                f"{top:.4g}. Give a larger one, or none for the exact integral."
            )
    return [replace(measures, tfce=tfce) for measures in family]


def observe(
    estimate: Estimate, measures: Measures, neighbours: Neighbours | None, uncorrected: bool
) -> Observed:
    stat, forming, maps = estimate.stat, measures.threshold, {}
    heights = measures.heights(stat.astype(np.float32)[None], CPU)
    if neighbours and forming:
        # A value that equals the threshold must be on the same side of it in both precisions.
        threshold = forming * (1 - 0.5 * float(tie_tolerance(np.array(forming), estimate)))
        measures = replace(measures, threshold=threshold)
        beyond = oriented(stat, measures.alternative) >= threshold
        labels = maps["cluster"] = label_clusters(np.sign(stat) * beyond, neighbours)
        sizes = neighbours.element_sizes * beyond
        maps["extent"] = np.bincount(labels, sizes)[labels]
        masses = sizes * np.abs(heights[0] if measures.as_z else stat)
        maps["mass"] = np.bincount(labels, masses)[labels]
    if neighbours and measures.tfce:
        scores = Sweeper(neighbours).tfce(heights, measures.tfce, measures.alternative)[0]
        maps["tfce"] = scores * np.sign(stat) + 0.0
    observed = Observed(replace(estimate, standard_error=None), measures, maps, forming)
    counted = [name for name in observed.names if uncorrected and name in ("voxel", "tfce")]
    floors = {name: observed.floors(name) for name in counted}
    return replace(observed, measures=replace(measures, floors=floors))
