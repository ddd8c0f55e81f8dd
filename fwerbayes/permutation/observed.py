"""The statistics of the data as they are, in float64."""

from dataclasses import dataclass, replace

import numpy as np

from fwerbayes.devices import CPU
from fwerbayes.errors import InputError
from fwerbayes.glm import Estimate
from fwerbayes.glm.distributions import quantile, to_z
from fwerbayes.glm.kernels import SMALL_RESIDUAL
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
    """For each statistic, `scores` has a value for each element, larger where more extreme.

    A shuffle's value ties with a score if it reaches the score's entry in `floors`.
    """

    estimate: Estimate
    measures: Measures
    scores: dict[str, np.ndarray]
    floors: dict[str, np.ndarray]
    labels: np.ndarray | None
    forming: float | None

    def comparable(self, name: str, values: np.ndarray) -> np.ndarray:
        """Scores on the scale that the family shares."""
        if name == "voxel" and self.measures.as_z:
            return to_z(
                np.maximum(values, 0) if self.estimate.kind == "F" else values,
                self.estimate.kind,
                self.estimate.df,
            )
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
    stat, labels, forming = estimate.stat, None, measures.threshold
    turned = oriented(stat, measures.alternative)
    tolerance = tie_tolerance(turned, estimate)
    scores = {"voxel": turned}
    floors = {"voxel": turned - tolerance * np.abs(turned) - _ROUNDING * estimate.df[-1] ** 0.5}
    worst = float(tolerance[np.argmax(turned)])
    if neighbours and measures.threshold:
        # A value that equals the threshold must be on the same side of it in both precisions.
        nudge = 0.5 * float(tie_tolerance(np.array(measures.threshold), estimate))
        threshold = measures.threshold * (1 - nudge)
        measures = replace(measures, threshold=threshold)
        labels = label_clusters(np.sign(stat) * (turned >= threshold), neighbours)
        sizes, heights = neighbours.element_sizes * (labels > 0), np.abs(stat)
        if measures.as_z:
            heights = np.abs(measures.heights(stat.astype(np.float32), CPU))
        scores["extent"] = np.bincount(labels, sizes)[labels]
        scores["mass"] = np.bincount(labels, sizes * heights)[labels]
        floors["extent"] = scores["extent"] * (1 - 1e-10)
        floors["mass"] = scores["mass"] * (1 - worst)
    if neighbours and measures.tfce:
        heights = measures.heights(stat.astype(np.float32)[None], CPU)
        scores["tfce"] = Sweeper(neighbours).tfce(heights, measures.tfce, measures.alternative)[0]
        floors["tfce"] = scores["tfce"] * (1 - worst * (measures.tfce.h + 1))
    if uncorrected:
        counted: dict[str, np.ndarray] = {
            name: floors[name] for name in ("voxel", "tfce") if name in floors
        }
        measures = replace(measures, floors=counted)
    return Observed(estimate, measures, scores, floors, labels, forming)
