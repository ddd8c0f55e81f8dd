"""From a posterior and a test of the family null to what a result reports."""

from typing import Any

import numpy as np

from fwerbayes.bayes.calibration.calibrator import FamilyTest
from fwerbayes.bayes.protocol import Hypothesis, JointQuery, Posterior
from fwerbayes.distributions import quantile, upper_tail
from fwerbayes.models.base import Estimate
from fwerbayes.multiplicity import adjust
from fwerbayes.resampling import RunOptions, oriented


def bayesian_fdr(error: np.ndarray, alpha: float) -> np.ndarray:
    """The largest set whose mean chance of error is at most alpha. Ties stay together."""
    ordered = np.sort(error)
    count = np.count_nonzero(np.cumsum(ordered) <= alpha * np.arange(1, error.size + 1))
    return error < (ordered[count] if count < error.size else np.inf)


def _guard(estimate: Estimate, hypothesis: Hypothesis) -> np.ndarray:
    """What Benjamini-Hochberg passes. Without it, noise around a true effect joins every map."""
    region, sides = hypothesis.region, hypothesis.sides
    df = estimate.df if estimate.welch_df is None else (estimate.welch_df[region],)
    p = len(sides) * upper_tail(
        oriented(estimate.stat[region], hypothesis.alternative), estimate.kind, df
    )
    passed = np.zeros(region.size, bool)
    passed[region] = adjust(np.minimum(p, 1), "bh") <= hypothesis.alpha
    return passed


def default_h(posterior: Posterior, hypothesis: Hypothesis) -> np.ndarray:
    # A tail of one half or more would put h at or below 0.
    tail = min(hypothesis.alpha / len(hypothesis.sides), 0.49)
    kind, df = ("z", ()) if posterior.df > 1e9 else ("t", (posterior.df,))
    return quantile(tail, kind, df) * posterior.standard_error


def decide(
    posterior: Posterior,
    estimate: Estimate,
    test: FamilyTest,
    *,
    hypothesis: Hypothesis,
    run: RunOptions,
) -> dict[str, Any]:
    """One contrast's variables. Without calibration, the p-values are NaN and nothing survives."""
    marginals, sides, alpha, region = (
        posterior.marginals,
        hypothesis.sides,
        hypothesis.alpha,
        hypothesis.region,
    )
    h = default_h(posterior, hypothesis) if hypothesis.h is None else hypothesis.h
    ppm, lfsr = marginals.exceeds(h, sides), 1 - marginals.tails(0.0, sides).max(axis=0)
    p_family = float(test.p.min())
    # Noise that elements share passes for signal, so no set counts until the shuffles agree.
    allowed = _guard(estimate, hypothesis) if p_family <= alpha else np.zeros(h.size, bool)
    probable = np.flatnonzero(allowed & (ppm >= 1 - alpha))
    candidates = probable[np.argsort(-ppm[probable], kind="stable")]
    error = posterior.standard_error
    # With one standard error for all, the standardised maximum is only a change of units.
    units = (np.ones(h.size), error)[: 2 if np.ptp(error) else 1]
    query = JointQuery(h, hypothesis.alternative, region, alpha, units=units, candidates=candidates)
    joint = posterior.joint.summarise(query, run)
    credible, signed = np.zeros((2, h.size), bool)
    credible[candidates[: joint.n_credible]] = True
    signed[region] = bayesian_fdr(lfsr[region], alpha)
    (mean, sd), (lower, upper) = marginals.moments(), marginals.interval(1 - alpha)
    return {
        "posterior_mean": mean,
        "posterior_sd": sd,
        "posterior_lower": lower,
        "posterior_upper": upper,
        "noise_sd": error,
        "h": h,
        "ppm": ppm,
        "lfsr": lfsr,
        "p_calibrated": test.p,
        "credible_set": credible,
        "ppm_set": allowed & (ppm >= 1 - alpha),
        "lfsr_set": allowed & signed,
        "calibrated_set": allowed & (test.p <= alpha),
        "region": region,
        "max_samples": joint.maxima[0],
        "max_samples_standardised": joint.maxima[-1] / (1 if len(units) == 2 else error[0]),
        "null_max": test.statistics.get("moderated_t" if len(units) == 2 else "ranking"),
        "max_quantiles": np.quantile(joint.maxima[0], (alpha / 2, 0.5, 1 - alpha / 2)),
        "prob_any": np.minimum(joint.prob_any, 1 - p_family),
        "prob_any_model": joint.prob_any,
        "p_family_null": p_family,
        "prior_mean": posterior.prior_mean,
        "prior_sd": posterior.prior_sd,
    }
