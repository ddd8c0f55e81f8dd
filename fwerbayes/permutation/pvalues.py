"""From a family's observed scores and shuffled maxima to the variables of the result."""

from collections.abc import Mapping

import numpy as np

from fwerbayes.distributions import quantile, upper_tail
from fwerbayes.multiplicity import adjust
from fwerbayes.permutation.observed import Observed
from fwerbayes.permutation.settings import Settings
from fwerbayes.permutation.task import count_name, null_name
from fwerbayes.resampling import Arrays, NullDistribution


def _own_threshold(observed: Observed, name: str, threshold: float) -> float:
    """A threshold on the family's scale, as a value of the contrast's own statistic."""
    if name != "voxel" or not observed.measures.as_z or not np.isfinite(threshold):
        return threshold
    return float(quantile(upper_tail(threshold, "z"), observed.estimate.kind, observed.estimate.df))


def _family_wise(
    name: str, family: Mapping[int, Observed], arrays: Arrays, alpha: float
) -> dict[int, Arrays]:
    nulls = {}
    for contrast, observed in family.items():
        maxima = arrays[null_name(name, contrast)].copy()
        maxima[0] = observed.scores(name).max()
        nulls[contrast] = observed.comparable(name, maxima)
    null = NullDistribution(np.column_stack(list(nulls.values())), tolerance=0)
    return {
        contrast: {
            f"p_fwe_{name}": null.pvalues(observed.comparable(name, observed.floors(name))),
            f"null_{name}": nulls[contrast],
            f"threshold_{name}": np.array(_own_threshold(observed, name, null.threshold(alpha))),
        }
        for contrast, observed in family.items()
    }


def least_p(family: Mapping[int, Observed], arrays: Arrays, variables: list[Arrays]) -> float:
    """The p that the most extreme shuffle would get. Its mirror image may tie with it."""
    nulls = [o.comparable("voxel", arrays[null_name("voxel", i)]) for i, o in family.items()]
    null = NullDistribution(np.column_stack(nulls), tolerance=1e-5)
    reached = [row[name].min() for row in variables for name in row if name.startswith("p_")]
    return float(min(null.pvalues(null.values.max()), *reached))


def _score_maps(observed: Observed) -> Arrays:
    maps = dict(observed.maps)
    if observed.forming:
        maps["cluster_threshold"] = np.array(observed.forming)
    if observed.measures.tfce and observed.measures.tfce.step:
        maps["tfce_step_size"] = np.array(observed.measures.tfce.step)
    return maps


def family_variables(
    family: Mapping[int, Observed], arrays: Arrays, n_draws: int, settings: Settings
) -> dict[int, Arrays]:
    variables = {contrast: _score_maps(observed) for contrast, observed in family.items()}
    for name in next(iter(family.values())).names:
        if name != "voxel" or "voxel" in settings.statistics:
            for contrast, found in _family_wise(name, family, arrays, settings.alpha).items():
                variables[contrast] |= found
    if "uncorrected" in settings.statistics:
        for contrast, observed in family.items():
            for name in observed.measures.floors:
                p = np.maximum(arrays[count_name(name, contrast)], 1) / n_draws
                variables[contrast]["p_uncorrected" + "_tfce" * (name == "tfce")] = p
        adjusted = adjust([found["p_uncorrected"] for found in variables.values()], "bh")
        for found, p in zip(variables.values(), adjusted, strict=True):
            found["p_fdr_bh"] = p
    return variables
