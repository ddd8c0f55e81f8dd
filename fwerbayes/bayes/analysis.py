"""`posterior`: check the options, calibrate, and fit the prior to each contrast."""

import math
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any, Unpack

import numpy as np

from fwerbayes.bayes.calibration.calibrator import Calibration, Calibrator
from fwerbayes.bayes.calibration.step_down import over_contrasts
from fwerbayes.bayes.contrasts import TContrast, read_contrasts
from fwerbayes.bayes.decisions import decide, with_default_h
from fwerbayes.bayes.priors import load_prior, prior_names
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.errors import (
    InputError,
    check_choice,
    check_count,
    check_probability,
)
from fwerbayes.io import read_region
from fwerbayes.io.maps import values_at
from fwerbayes.provenance import (
    Fact,
    Family,
    Guarantee,
    Moderated,
    PriorUsed,
    RegionSearched,
    ShrunkBelowH,
    facts_of,
)
from fwerbayes.resampling import (
    SIDES,
    RunKeywords,
    RunOptions,
    run_each,
    single_threaded_blas,
)
from fwerbayes.resampling.placement import Placement
from fwerbayes.results import Result, build_result
from fwerbayes.results.assembly import compact
from fwerbayes.spaces import Space


@dataclass(frozen=True)
class _Analysed:
    """What is kept of one contrast. `maxima` are those of its step-down, if it was shuffled."""

    variables: dict[str, Any]
    maxima: np.ndarray
    scheme: str
    facts: tuple[Fact, ...]


def _correct_together(done: list[_Analysed], hypothesis: Hypothesis, dfs: list[float]) -> None:
    observed = [each.variables["moderated_t"] for each in done]
    shares = [facts_of(each.facts, Moderated)[0].share for each in done]
    moderated = [df / (1 - share) for df, share in zip(dfs, shares, strict=True)]
    maxima = [each.maxima for each in done]
    family = over_contrasts(observed, maxima, hypothesis, moderated if len({*dfs}) > 1 else None)
    for each, (p, null) in zip(done, family, strict=True):
        each.variables.update(compact({"p_fwe_moderated": p, "null_moderated": null}, len(done)))


def _threshold(h: Any, space: Space) -> np.ndarray | None:
    values = None if h is None else values_at(space, h, "h")
    if values is not None and not (np.isfinite(values) & (values > 0)).all():
        raise InputError(f"h must be finite and above 0 at every analysed {space.noun}.")
    return values


def _centre(prior_mean: Any) -> float | None:
    if isinstance(prior_mean, Real) and math.isfinite(prior_mean):
        return float(prior_mean)
    if not isinstance(prior_mean, str) or prior_mean != "estimate":
        raise InputError(f"prior_mean={prior_mean!r} is not allowed. Give a number or 'estimate'.")
    return None


def _sparse_facts(
    prior: str, contrasts: list[TContrast], variables: list[dict[str, Any]], alpha: float
) -> list[Fact]:
    return [
        ShrunkBelowH(contrast.estimate.name)
        for contrast, found in zip(contrasts, variables, strict=True)
        if prior not in ("mixture", "nonstationary")
        and found["p_family_null"] <= alpha < 1 - found["prob_any_model"]
    ]


def posterior(
    model_or_effect_map: Any,
    *,
    prior: str = "mixture",
    h: Any = None,
    prior_mean: float | str = 0,
    roi: Any = None,
    calibrate: bool = True,
    n_resamples: int = 1000,
    alternative: str = "two-sided",
    alpha: float = 0.05,
    family: str = "all",
    standard_error: Any = None,
    df: float | None = None,
    mask: Any = None,
    mesh: Any = None,
    **run_options: Unpack[RunKeywords],
) -> Result:
    """Shrink every effect and variance, and say what survives, for each t contrast of a model.

    Parameters
    ----------
    model_or_effect_map : Model or map
        The result of `fit` or `fit_timeseries`; or one map of effects, with `standard_error`.
    prior : {"mixture", "nonstationary", "spatial", "gaussian", "hierarchical"}
        The prior of the effects. `p_fwe_moderated` and the band do not depend on it.
    h : float or map, optional
        The smallest effect of interest, in the data's units. By default it is the uncorrected
        test threshold at `alpha`.
    prior_mean : float or "estimate"
        What effects shrink towards.
    roi : mask or sphere, optional
        The region in which the maximum is taken and claims are made. The priors and the maps
        still come from all the data.
    calibrate : bool
        Check every claim by shuffling. Without that nothing survives, and `prob_any` and the
        p-values are NaN.
    n_resamples : int
        The number of shuffles, of which the first changes nothing.
    alternative : {"two-sided", "greater", "less"}
        Whether the effect's size, the effect, or minus the effect is compared with 0 and `h`.
    alpha : float
        The error rate of every test, set and interval.
    family : {"all", "contrast"}
        Whether `p_fwe_moderated` is corrected over all t contrasts, or within each. Everything
        else is always within each contrast.
    standard_error : float or map, optional
        That of an effect map, which cannot be shuffled and so is not calibrated.
    df : float, optional
        The degrees of freedom of `standard_error`; by default it is taken as known.
    mask, mesh : optional
        For an effect map, as in `fit`.
    **run_options
        `rng`, `device`, `workers`, `executor`, `checkpoint`, `shard` and `progress`, as in
        `permute`.

    Returns
    -------
    Result
        `p_fwe_moderated` decides what survives, with strong control. `prob_any`, `max_quantiles`,
        the band and the intervals at the peaks are calibrated; `prob_any_model` and `max_samples`
        are the model's own.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> study = fb.simulate_study(24, resolution=8, effect=2)
    >>> result = fb.posterior(fb.fit(study.images), n_resamples=100)
    >>> peak = result.clusters().iloc[0]
    >>> bool(0 < abs(peak["posterior_mean"]) < abs(peak["effect"]))
    True

    References
    ----------
    Chumbley J, Stephan K. A Bayesian take on the family-wise error rate. Manuscript.

    Smyth GK (2004). Linear models and empirical Bayes methods for assessing differential
    expression in microarray experiments. Statistical Applications in Genetics and Molecular
    Biology 3:Article 3.

    Stephens M (2017). False discovery rates: a new deal. Biostatistics 18:275-294.

    Westfall PH, Young SS (1993). Resampling-Based Multiple Testing. New York: Wiley.
    """
    check_choice("prior", prior, prior_names())
    check_choice("alternative", alternative, SIDES)
    check_choice("family", family, ("all", "contrast"))
    check_choice("calibrate", calibrate, (True, False))
    alpha, centre = check_probability("alpha", alpha), _centre(prior_mean)
    n_resamples, run = check_count("n_resamples", n_resamples), RunOptions.of(**run_options)
    study, contrasts, facts = read_contrasts(
        model_or_effect_map, standard_error=standard_error, df=df, mask=mask, mesh=mesh
    )
    space, calibrated = study.space, bool(calibrate) and contrasts[0].model is not None
    region = np.ones(space.n_elements, bool) if roi is None else read_region(space, roi)
    hypothesis = Hypothesis(_threshold(h, space), alternative, region, alpha)
    given_h: float | str = "threshold" if h is None else float(h) if isinstance(h, Real) else "map"
    chosen = load_prior(prior)
    facts.append(PriorUsed(prior, given_h, chosen.description, chosen.references))
    if roi is not None:
        facts.append(RegionSearched(int(region.sum()), region.size, space.nouns))
    # The data with and without their effect, each with and without weights.
    placement = Placement(run, 2 * model_or_effect_map.device_bytes) if calibrated else None

    def analyse(contrast: TContrast, number: int) -> _Analysed:
        contrast = contrast.alone()
        fitted = chosen.posterior(contrast.evidence(space), centre, run)
        asked = with_default_h(hypothesis, fitted)
        if placement:
            calibrator = Calibrator.of(contrast, chosen, hypothesis, run)
            found = calibrator.calibrate(
                np.asarray(asked.h), n_resamples=n_resamples, placement=placement, number=number
            )
        else:
            found = Calibration.without_shuffles(contrast, asked)
        row = decide(fitted, contrast.estimate, found, hypothesis=asked, run=run)
        maxima = found.statistics.get("step-down", np.empty(0))
        return _Analysed(compact(row, len(contrasts)), maxima, found.scheme, found.facts)

    # One at a time, because each holds its own copies of the data.
    with single_threaded_blas(), placement or nullcontext():
        done = run_each([partial(analyse, each, i) for i, each in enumerate(contrasts, 1)])
    together = calibrated and family == "all" and len(done) > 1
    if together:
        _correct_together(done, hypothesis, [each.df for each in contrasts])
    variables = [each.variables for each in done]
    facts += [placement.used] if placement else []
    facts += [fact for each in done for fact in each.facts]
    facts += _sparse_facts(prior, contrasts, variables, alpha)
    options = {
        "prior": prior,
        "h": h if h is None or isinstance(h, Real) else "a map",
        "prior_mean": prior_mean,
        "roi": roi is not None,
        "calibrate": calibrated,
        "n_resamples": n_resamples,
        "alternative": alternative,
        "alpha": alpha,
        "family": family,
        "schemes": {c.estimate.name: each.scheme for c, each in zip(contrasts, done, strict=True)},
        "rng": run.seed,
        "device": placement.device.name if placement else "cpu",
    }
    facts.append(Family(len(contrasts), together, only="p_fwe_moderated"))
    facts.append(Guarantee("strong" if calibrated else "none"))
    return build_result("bayes", study, [c.reported for c in contrasts], variables, options, facts)
