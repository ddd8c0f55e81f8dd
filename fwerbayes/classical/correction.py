"""Classical corrections of a fitted model or of a bare statistic map."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fwerbayes.classical.clusters import Clusters
from fwerbayes.classical.elements import Tests, Variables, element_variables
from fwerbayes.classical.fields import RandomField
from fwerbayes.classical.regions import Region, check_fwhm, measure_region
from fwerbayes.errors import InputError, check_choice, check_probability
from fwerbayes.fitting.maps import is_model, statistic_map
from fwerbayes.io import read_region
from fwerbayes.models.base import Estimate, Model, Study
from fwerbayes.provenance import (
    ConservativeChiSquare,
    Fact,
    Family,
    MedianDf,
    NoRandomField,
    ParametricClusters,
    RegionSearched,
)
from fwerbayes.resampling import ALTERNATIVES
from fwerbayes.results import Result, build_result
from fwerbayes.topology import Neighbours

# The tail at which clusters form for the table, when no cluster p-values are asked for.
TABLE_CLUSTER_P = 0.001


@dataclass(frozen=True)
class _Contrast:
    """An estimate, and the model whose residuals go with it, if there is one."""

    estimate: Estimate
    model: Model | None = None


def _contrasts(source: Any, **for_maps: Any) -> tuple[Study, list[_Contrast]]:
    if not is_model(source, **for_maps):
        study, estimate = statistic_map(source, **for_maps)
        return study, [_Contrast(estimate)]
    pairs = [source.independent(i) for i in range(len(source.contrast_names))]
    facts = [fact for model, _ in pairs for fact in model.study.facts]
    study = replace(source.study, facts=(*source.study.facts, *facts))
    return study, [_Contrast(model.estimate(position), model) for model, position in pairs]


def _within(estimate: Estimate, inside: np.ndarray) -> Estimate:
    maps = {name: value for name, value in vars(estimate).items() if isinstance(value, np.ndarray)}
    changes: dict[str, Any] = {name: value[inside] for name, value in maps.items()}
    return replace(estimate, **changes)


def _variables(
    tests: Tests,
    region: Region | None,
    neighbours: Neighbours | None,
    alpha: float,
    cluster_p: float | None,
) -> Variables:
    kind = tests.estimate.kind
    field = None if region is None else RandomField(kind, tests.df, region.resels, tests.tails)
    found = element_variables(tests, field, alpha)
    if region is not None:
        found |= {"fwhm": region.fwhm, "resels": region.resels}
    if neighbours is None:
        return found
    clusters = Clusters.form(tests, neighbours, cluster_p or TABLE_CLUSTER_P)
    found |= clusters.bounds(np.less_equal(found["p_fwe_peak"], alpha), alpha)
    if cluster_p and region and field:
        found |= clusters.p_values(field, region.resel_size)
    return found


def _check_clusters(region: Region | None, neighbours: Neighbours | None) -> None:
    if neighbours is None:
        raise InputError("cluster_p needs a volume, or a surface with its mesh. Leave it out.")
    if region is None:
        raise InputError("cluster_p needs the noise's smoothness. Give fwhm, or a fitted model.")
    if np.isnan(region.resel_size):
        raise InputError(
            "cluster_p needs either a volume or a surface, and not a mixture. Give an roi of the "
            "cortex alone, or use permute."
        )


def _facts(estimates: Sequence[Estimate], region: Region | None, spatial: bool) -> list[Fact]:
    dimension = 0 if region is None else np.flatnonzero(region.resels).max(initial=0)
    facts = {
        Family(len(estimates), together=False): True,
        NoRandomField("smoothness"): spatial and region is None,
        NoRandomField("df"): any(
            each.kind in ("t", "F") and each.df[-1] <= dimension for each in estimates
        ),
        ConservativeChiSquare(): dimension > 1 and estimates[0].kind == "chi2",
        MedianDf(): any(each.welch_df is not None for each in estimates),
    }
    return [fact for fact, applies in facts.items() if applies]


def correct(
    model_or_map: Any,
    *,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    roi: Any = None,
    cluster_p: float | None = None,
    connectivity: int = 6,
    kind: str | None = None,
    df: float | Sequence[float] | None = None,
    mask: Any = None,
    mesh: Any = None,
    fwhm: float | Sequence[float] | None = None,
) -> Result:
    """Bonferroni, Sidak, Holm, FDR and random field corrections, each contrast on its own.

    model_or_map: a fitted model, or a z, t, F or chi-square map.
    alternative: "two-sided", "greater" or "less"; F and chi-square ignore it.
    roi: search only this region, which was chosen without seeing the data.
    cluster_p: the tail at which clusters form. Giving it adds random field cluster-level and
        set-level p-values and topological FDR, which can be too liberal.
    connectivity: 6, 18 or 26 neighbours to a voxel.
    kind, df: a map's statistic, where its header does not say. One df means t, and two mean F.
    mask, mesh: what was searched in a map (by default, where it is not 0 or NaN), and its surface.
    fwhm: the noise's smoothness in mm, as one number or three. A model's comes from its residuals.
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    check_choice("connectivity", connectivity, (6, 18, 26))
    alpha = check_probability("alpha", alpha)
    cluster_p = None if cluster_p is None else check_probability("cluster_p", cluster_p)
    widths = None if fwhm is None else check_fwhm(fwhm)
    study, contrasts = _contrasts(model_or_map, kind=kind, df=df, mask=mask, mesh=mesh)
    whole, estimates, facts = (
        study.space,
        [contrast.estimate for contrast in contrasts],
        list[Fact](),
    )
    if roi is not None:
        inside = read_region(whole, roi)
        study = replace(study, space=whole.subset(inside))
        estimates = [_within(estimate, inside) for estimate in estimates]
        facts.append(RegionSearched(study.space.n_elements, whole.n_elements, whole.nouns))
    sources = [contrast.model if widths is None else widths for contrast in contrasts]
    distinct = {id(source): source for source in sources}
    measured = {key: measure_region(whole, study.space, distinct[key]) for key in distinct}
    regions = [measured[id(source)] for source in sources]
    neighbours = study.space.neighbours(connectivity)
    if cluster_p is not None:
        _check_clusters(regions[0], neighbours)
        facts.append(ParametricClusters())
    variables = [
        _variables(Tests(estimate, alternative), region, neighbours, alpha, cluster_p)
        for estimate, region in zip(estimates, regions, strict=True)
    ]
    options = {"alternative": alternative, "alpha": alpha, "connectivity": connectivity}
    options |= {"cluster_p": cluster_p, "fwhm": fwhm, "roi": roi is not None}
    facts += _facts(estimates, regions[0], neighbours is not None)
    return build_result(
        "classical", study, estimates, variables, options, facts, list_all_clusters=bool(cluster_p)
    )
