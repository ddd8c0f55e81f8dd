"""Classical corrections of a fitted model or of a bare statistic map."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.classical.clusters import Clusters
from fwerbayes.classical.elements import Tests, Variables, element_variables
from fwerbayes.classical.regions import Region, check_fwhm, measure_region
from fwerbayes.classical.validity import Search, valid_tests
from fwerbayes.errors import InputError, check_choice, check_probability
from fwerbayes.fitting.maps import is_model, statistic_map
from fwerbayes.io import read_region
from fwerbayes.models.base import Estimate, Model
from fwerbayes.provenance import (
    EachScore,
    Fact,
    Family,
    MedianDf,
    NoRandomField,
    ParametricClusters,
    RegionSearched,
    facts_of,
)
from fwerbayes.resampling import ALTERNATIVES
from fwerbayes.results import Result, build_result
from fwerbayes.results.assembly import compact
from fwerbayes.topology import Neighbours

# The tail at which clusters form for the table, when no cluster p-values are asked for.
TABLE_CLUSTER_P = 0.001


def _independent(source: Model | Estimate) -> Iterator[tuple[Model | Estimate, int]]:
    """For each contrast, a model of independent observations and the contrast's place in it."""
    if isinstance(source, Estimate):
        return iter([(source, 0)])
    return map(source.independent, range(len(source.contrast_names)))


def _variables(
    tests: Tests, search: Search, neighbours: Neighbours | None, cluster_p: float | None
) -> Variables:
    region, field, alpha = search.region, search.field(tests), search.alpha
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


def _over_family(found: Variables, size: int) -> Variables:
    """Bonferroni's correction over `size` contrasts, of what was found at alpha / size."""
    corrected = [name for name in found if name.startswith(("p_fwe_", "p_fdr_", "p_set"))]
    return found | {name: np.minimum(size * found[name], 1) for name in corrected}


def _check_clusters(region: Region | None, is_spatial: bool) -> None:
    if not is_spatial:
        raise InputError("cluster_p needs a volume, or a surface with its mesh. Leave it out.")
    if region is None:
        raise InputError("cluster_p needs the noise's smoothness. Give fwhm, or a fitted model.")
    if np.isnan(region.resel_size):
        raise InputError(
            "cluster_p needs either a volume or a surface, and not a mixture. Give an roi of the "
            "cortex alone, or use permute."
        )


def _limits(tests: Tests, search: Search, is_spatial: bool) -> Iterator[Fact]:
    field = search.field(tests)
    if field is None and is_spatial:
        yield NoRandomField("smoothness")
    if field is not None and not field.is_bounded:
        yield NoRandomField("df")
    if tests.estimate.element_df is not None:
        yield MedianDf()


def correct(
    model_or_map: Any,
    *,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    family: str | None = None,
    roi: Any = None,
    cluster_p: float | None = None,
    connectivity: int = 6,
    kind: str | None = None,
    df: float | Sequence[float] | None = None,
    mask: Any = None,
    mesh: Any = None,
    fwhm: float | Sequence[float] | None = None,
) -> Result:
    """Bonferroni, Sidak, Holm, FDR and random field corrections.

    The p-values are the textbook's unless a model's residuals show unequal variances, dependent
    repeated measures or errors that are not normal. The result then says how it allowed for them.

    Parameters
    ----------
    model_or_map : Model, image, path, array or Series
        A fitted model, or a map of z, t, F or chi-square values.
    alternative : {"two-sided", "greater", "less"}
        F and chi-square tests ignore it.
    alpha : float
        The error rate that the thresholds control.
    family : {"all", "contrast"}, optional
        "all" corrects over the contrasts too, by Bonferroni's method, and "contrast" corrects each
        on its own, as SPM does. The default is "all" for the scores of ``fit(each=)``, and
        otherwise "contrast".
    roi : image, path or array, optional
        Search only this region, which was chosen without seeing the data.
    cluster_p : float, optional
        The tail at which clusters form. Giving it adds random field cluster-level and set-level
        p-values and topological FDR, which can be too liberal.
    connectivity : {6, 18, 26}
        The neighbours of a voxel.
    kind : {"z", "t", "F", "chi2"}, optional
        A map's statistic, where its file does not say.
    df : float or pair of floats, optional
        A map's degrees of freedom. Without `kind`, one number means t and two mean F.
    mask : image, path or array, optional
        What was searched in a map; by default, where it is not 0 or NaN.
    mesh : path or mesh, optional
        The surface that a map lies on.
    fwhm : float or three floats, optional
        The noise's smoothness in mm. By default a model's comes from its residuals.

    Returns
    -------
    Result
        `p_fwe_peak` decides what survives.

    Raises
    ------
    NoParametricTest
        Where no parametric test is valid, as for lesion maps or strong skew. Use `permute`.

    Notes
    -----
    **Random fields.** A peak's p is 1 - exp(-E), where E is the expected Euler characteristic above
    its height, summed over the tested tails. Each height takes the largest E at or above it, so p
    never rises with the statistic, and it is never below the uncorrected p. Holes in the mask may
    cancel at most half of E. Chi-square maps get the exact densities, which SPM12's exceed. A t or
    F field needs more error df than it has dimensions; otherwise Bonferroni decides.

    **Smoothness.** In a volume it comes, for each axis, from the correlation of neighbouring
    standardised residuals in the whole mask, even with an `roi`; resels are counted on the lattice,
    as in SPM. On a mesh it may vary, and `fwhm` is its average. A CIFTI file's cortex and voxels
    add their resels, and together have no cluster p-values.

    **Checks.** Each looks at all elements together, and at a level of 0.05 whatever `alpha` is.
    Unequal noise levels are pooled over elements, and the statistic is read against its
    distribution under them, with Satterthwaite's df for their error. Local differences get a
    bias-reduced sandwich. Skew or tails that would raise the error rate by over a tenth raise the
    thresholds: for a mean by Cramer's series, and otherwise by 2,000 shuffles of the residuals.
    Skew that would triple it, or tails that would multiply it by 8, are refused. Welch's df fail
    far into the tail, so below 0.005 a tail is never less than the pooled test's.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> result = fb.correct([0.3, -1.2, 4.1], kind="z")
    >>> result.values("p_fwe_peak").round(4).tolist()
    [1.0, 0.6904, 0.0001]

    References
    ----------
    Worsley, K. J. et al. (1996). A unified statistical approach for determining significant
    signals in images of cerebral activation. Human Brain Mapping, 4, 58-73.

    Bell, R. M. and McCaffrey, D. F. (2002). Bias reduction in standard errors for linear regression
    with multi-stage samples. Survey Methodology, 28, 169-181.

    Rosenblatt, J. D. et al. (2018). All-resolutions inference for brain imaging. NeuroImage, 181,
    786-796.
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    check_choice("connectivity", connectivity, (6, 18, 26))
    alpha = check_probability("alpha", alpha)
    cluster_p = None if cluster_p is None else check_probability("cluster_p", cluster_p)
    widths = None if fwhm is None else check_fwhm(fwhm)
    source: Model | Estimate = model_or_map
    if is_model(source, kind=kind, df=df, mask=mask, mesh=mesh):
        study = source.study
    else:
        study, source = statistic_map(source, kind=kind, df=df, mask=mask, mesh=mesh)
    if family is None:
        family = "all" if facts_of(study.facts, EachScore) else "contrast"
    check_choice("family", family, ("all", "contrast"))
    count = 1 if isinstance(source, Estimate) else len(source.contrast_names)
    family_size = count if family == "all" else 1
    whole, facts = study.space, list[Fact]([Family(count, together=family == "all")])
    inside = slice(None) if roi is None else read_region(whole, roi)
    if isinstance(inside, np.ndarray):
        study = replace(study, space=whole.subset(inside))
        facts.append(RegionSearched(study.space.n_elements, whole.n_elements, whole.nouns))
    neighbours, estimates, variables = study.space.neighbours(connectivity), [], []
    region, measured, is_spatial = None, None, neighbours is not None and not study.space.is_graph
    for model, position in _independent(source):
        smoothness = widths if widths is not None or isinstance(model, Estimate) else model
        if smoothness is not measured:  # Contrasts that share their residuals share this.
            region, measured = measure_region(whole, study.space, smoothness), smoothness
        if cluster_p is not None:
            _check_clusters(region, is_spatial)
            facts.append(ParametricClusters())
        search = Search(inside, region, alternative, alpha / family_size)
        tests, done = valid_tests(model, position, search)
        facts += [*done, *_limits(tests, search, is_spatial)]
        estimates.append(tests.estimate)
        found = _over_family(_variables(tests, search, neighbours, cluster_p), family_size)
        variables.append(compact(found, count))
    options = {"alternative": alternative, "alpha": alpha, "connectivity": connectivity}
    options |= {"cluster_p": cluster_p, "fwhm": fwhm, "roi": roi is not None, "family": family}
    return build_result(
        "classical", study, estimates, variables, options, facts, list_all_clusters=bool(cluster_p)
    )
