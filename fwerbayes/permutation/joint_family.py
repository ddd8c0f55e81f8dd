"""Widen the family of results that came from the same shuffles to all of them."""

from collections.abc import Sequence

import numpy as np

from fwerbayes.models import Model
from fwerbayes.multiplicity import adjust
from fwerbayes.permutation.maps import Maps, Neighbourhoods, Scale
from fwerbayes.permutation.statistics import Voxel
from fwerbayes.provenance import Family, Null, PseudoT, TooFewShuffles, facts_of
from fwerbayes.resampling import Arrays, NullDistribution
from fwerbayes.results import Result
from fwerbayes.results.assembly import revised


def _scales(result: Result, as_z: bool) -> list[Scale]:
    alternative, contrasts = result.options["alternative"], range(len(result.contrasts))
    return [Scale.of(result.kind(i), result.df(i), alternative, as_z) for i in contrasts]


def _compared(result: Result, model: Model, contrast: int) -> np.ndarray:
    """The observed map as the shuffles give it, with all its digits."""
    if facts_of(result.facts, PseudoT):
        return result.values("stat", contrast)
    estimate = model.estimate(contrast)
    return (estimate.as_shuffled or estimate).stat


def _by_height(results: Sequence[Result], models: Sequence[Model]) -> list[Arrays]:
    """Each shuffle's largest statistic in any model."""
    as_z = len({(s.kind, s.df) for result in results for s in _scales(result, False)}) > 1
    maxima = []
    for result in results:
        (family,) = facts_of(result.facts, Family)
        for scale, own in zip(
            _scales(result, as_z), result.dataset["null_voxel"].values, strict=True
        ):
            maxima.append(own if family.as_z else scale.to_family(own))
    null, found = NullDistribution(np.column_stack(maxima), tolerance=0), []
    for result, model in zip(results, models, strict=True):
        p, scales, cut = [], _scales(result, as_z), null.threshold(result.options["alpha"])
        for contrast, scale in enumerate(scales):
            maps = Maps(
                _compared(result, model, contrast)[None], scale, Neighbourhoods(result.space)
            )
            p.append(
                null.pvalues(scale.to_family(Voxel().tie_floor("voxel", maps.oriented[0], maps)))
            )
        thresholds = np.array([scale.from_family(cut) for scale in scales])
        found.append({"p_fwe_voxel": np.array(p), "threshold_voxel": thresholds})
    return found


def _ranked(
    results: Sequence[Result], name: str
) -> tuple[list[NullDistribution], NullDistribution]:
    """Each model's null; and that of minus the smallest p in any, which is free of their units."""
    maxima = (result.dataset[result.declared[name].null].values.T for result in results)
    nulls = [NullDistribution(each, tolerance=0) for each in maxima]
    negated = np.column_stack([-null.pvalues(null.values) for null in nulls])
    return nulls, NullDistribution(negated, tolerance=0)


def _by_rank(results: Sequence[Result], name: str) -> list[Arrays]:
    variable, alpha = results[0].declared[name], results[0].options["alpha"]
    nulls, joint = _ranked(results, name)
    # What survives has a p of its own below this one, and those come in steps of one shuffle.
    level = -joint.threshold(alpha) - 0.5 / joint.values.size
    return [
        {
            name: joint.pvalues(-result.dataset[name].values),
            variable.threshold: np.full(len(result.contrasts), null.threshold(level)),
        }
        for result, null in zip(results, nulls, strict=True)
    ]


def _discoveries(results: Sequence[Result]) -> list[Arrays]:
    own = [result.dataset["p_uncorrected"].values for result in results]
    adjusted = adjust(np.concatenate([p.ravel() for p in own]), "bh")
    parts = np.split(adjusted, np.cumsum([p.size for p in own])[:-1])
    return [{"p_fdr_bh": part.reshape(p.shape)} for part, p in zip(parts, own, strict=True)]


def _too_few(results: Sequence[Result]) -> list[TooFewShuffles]:
    """Ranks need more shuffles than one model does, since each model has a shuffle at its top."""
    first, name = results[0], results[0].deciding
    if not first.declared[name].null or name == "p_fwe_voxel":
        return []
    least, (drawn,) = _ranked(results, name)[1].least_pvalue, facts_of(first.facts, Null)
    return [TooFewShuffles(least, drawn.exhaustive)] if least > first.options["alpha"] else []


def corrected_together(results: Sequence[Result], models: Sequence[Model]) -> list[Result]:
    declared = results[0].declared
    steps = [
        _by_height(results, models) if name == "p_fwe_voxel" else _by_rank(results, name)
        for name, variable in declared.items()
        if variable.null
    ]
    steps += [_discoveries(results)] if "p_fdr_bh" in declared else []
    arrays = [{k: v for step in own for k, v in step.items()} for own in zip(*steps, strict=True)]
    facts = _too_few(results)
    return [revised(each, own, facts=facts) for each, own in zip(results, arrays, strict=True)]
