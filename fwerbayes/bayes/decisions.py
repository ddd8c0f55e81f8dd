"""From a posterior and its calibration to what a result reports."""

from dataclasses import replace
from typing import Any

import numpy as np

from fwerbayes.bayes.calibration.bounds import Bounds
from fwerbayes.bayes.calibration.calibrator import Calibration
from fwerbayes.bayes.protocol import Hypothesis, JointQuery, Posterior
from fwerbayes.bayes.student import t_quantile
from fwerbayes.models.base import Estimate
from fwerbayes.resampling import RunOptions, oriented

# The elements of highest t that a reader may pick out, though they do not survive.
_HIGHEST_SHARE = 0.01


def bayesian_fdr(error: np.ndarray, alpha: float) -> np.ndarray:
    """The largest set whose mean chance of error is at most alpha. Ties stay together."""
    ordered = np.sort(error)
    count = np.count_nonzero(np.cumsum(ordered) <= alpha * np.arange(1, error.size + 1))
    return error < (ordered[count] if count < error.size else np.inf)


def with_default_h(hypothesis: Hypothesis, posterior: Posterior) -> Hypothesis:
    if hypothesis.h is not None:
        return hypothesis
    # A tail of one half or more would put h at or below 0.
    tail = min(hypothesis.alpha / len(hypothesis.sides), 0.49)
    return replace(hypothesis, h=t_quantile(tail, posterior.df) * posterior.standard_error)


def _prominent(estimate: Estimate, mean: np.ndarray, hypothesis: Hypothesis) -> np.ndarray:
    """The highest t values of the region, its largest estimate and its largest posterior mean."""
    t, effect, shrunken = (
        np.where(hypothesis.region, oriented(np.asarray(each), hypothesis.alternative), -np.inf)
        for each in (estimate.stat, estimate.effect, mean)
    )
    prominent = t >= np.quantile(t[hypothesis.region], 1 - _HIGHEST_SHARE)
    prominent[[effect.argmax(), shrunken.argmax()]] = True
    return prominent


def _widened(bounds: Bounds, mean: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The chosen elements' intervals. They reach to the posterior mean, if the band does."""
    (lower, upper), band = bounds.selected(chosen), bounds.band()
    mean = np.clip(mean[chosen], band[0][chosen], band[1][chosen])
    return np.stack([np.minimum(lower, mean), np.maximum(upper, mean)])


def decide(
    posterior: Posterior,
    estimate: Estimate,
    calibration: Calibration,
    *,
    hypothesis: Hypothesis,
    run: RunOptions,
) -> dict[str, Any]:
    """One contrast's variables. Without calibration, the p-values are NaN and nothing survives."""
    marginals, bounds, error = posterior.marginals, calibration.bounds, posterior.standard_error
    h, alpha, region = np.asarray(hypothesis.h), hypothesis.alpha, hypothesis.region
    ppm = marginals.exceeds(h, hypothesis.sides)
    lfsr = 1 - marginals.tails(0.0, hypothesis.sides).max(axis=0)
    p_family = float(calibration.p_calibrated.min())
    p_beyond_h = float(np.maximum(calibration.p_beyond_h, p_family))
    probable = region & (ppm >= 1 - alpha)
    # The model alone puts an element that is below h into up to one credible set in six.
    sure = np.flatnonzero(probable & bounds.surely_beyond(h) & (p_beyond_h <= alpha))
    candidates = sure[np.argsort(-ppm[sure], kind="stable")]
    # With one standard error for all, the standardised maximum is only a change of units.
    units = (np.ones(h.size), error)[: 2 if np.ptp(error) else 1]
    query = JointQuery(h, hypothesis.alternative, region, alpha, units=units, candidates=candidates)
    joint = posterior.joint.summarise(query, run)
    credible, signed = np.zeros((2, h.size), bool)
    credible[candidates[: joint.n_credible]] = True
    # Noise that elements share passes for signal, and lfsr alone then errs in 10 to 20% of a set.
    confirmed = calibration.p_fdr_moderated <= alpha
    signed[confirmed] = bayesian_fdr(lfsr[confirmed], alpha)
    # One element in the map would claim that some effect exceeds h, so that claim must hold.
    sets = {
        "credible_set": credible,
        "ppm_set": probable & (p_beyond_h <= alpha),
        "lfsr_set": signed,
    }

    (mean, sd), interval = marginals.moments(), marginals.interval(1 - alpha)
    if calibration.statistics:
        surviving = np.minimum(calibration.p_fwe_moderated, calibration.p_calibrated) <= alpha
        chosen = np.any([_prominent(estimate, mean, hypothesis), surviving, *sets.values()], axis=0)
        interval[:, chosen] = _widened(bounds, mean, chosen)
    (band_lower, band_upper), (least, most, surest) = bounds.band(), bounds.maximum()
    # The largest posterior mean would be too high, since it is picked for its noise too.
    largest = np.clip(oriented(mean, hypothesis.alternative)[surest], least, most)
    step_down = calibration.statistics.get("step-down")
    return sets | {
        "p_fwe_moderated": calibration.p_fwe_moderated,
        "p_fdr_moderated": calibration.p_fdr_moderated,
        "moderated_t": calibration.moderated_t,
        "null_moderated": None if step_down is None else step_down[:, 0],
        "posterior_mean": mean,
        "posterior_sd": sd,
        "posterior_lower": interval[0],
        "posterior_upper": interval[1],
        "band_lower": np.where(region, band_lower, np.nan),
        "band_upper": np.where(region, band_upper, np.nan),
        "noise_sd": error,
        "h": h,
        "ppm": ppm,
        "lfsr": lfsr,
        "p_calibrated": calibration.p_calibrated,
        "calibrated_set": calibration.p_calibrated <= alpha,
        "region": region,
        "max_samples": joint.maxima[0],
        "max_samples_standardised": joint.maxima[-1] / (1 if len(units) == 2 else error[0]),
        "null_max": calibration.statistics.get("moderated_t" if len(units) == 2 else "ranking"),
        "max_quantiles": np.array([least, largest, most]),
        "prob_any": np.minimum(joint.prob_any, 1 - p_beyond_h),
        "prob_any_model": joint.prob_any,
        "p_family_null": p_family,
        "p_beyond_h": p_beyond_h,
        "prior_mean": posterior.prior_mean,
        "prior_sd": posterior.prior_sd,
    }
