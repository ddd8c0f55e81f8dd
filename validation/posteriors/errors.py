"""Whether the claims of whole results hold, with effects planted in real noise."""

from unittest.mock import patch

import numpy as np

import fwerbayes as fb
from fwerbayes.bayes.decisions import bayesian_fdr
from fwerbayes.bayes.priors import prior_names
from fwerbayes.bayes.student import t_quantile
from validation.common import ALPHA
from validation.posteriors.bounds import BOUNDS, SHUFFLES, coverage, shown
from validation.posteriors.estimation import fitted
from validation.posteriors.studies import TRUTHS, fit_volume, groups

PRIORS = ["Prior", "h", "Runs", BOUNDS[3], "prob_any_model errs", BOUNDS[4], *BOUNDS[6:]]
SETS = ["Noise", "Prior", "Runs", "credible_set", "ppm", "lfsr", "lfsr alone"]


def analyse(space, data, rng, **options):
    model = fit_volume(space, data)
    # No claim rests on the draws of the maximum, which would take a third of the time.
    with patch("fwerbayes.bayes.maximum.N_SAMPLES", 20):
        return fb.posterior(
            model, n_resamples=SHUFFLES, rng=rng, workers=1, device="cpu", **options
        )


def _outcomes(result, truth):
    values = result.values
    assert (np.abs(truth) < values("h")).all()
    peak, band = np.abs(values("stat")).argmax(), (values("band_lower"), values("band_upper"))
    at_peak = values("posterior_lower")[peak], values("posterior_upper")[peak]
    return [
        result.survivors("p_fwe_moderated")[truth == 0].any(),
        *(values(name) >= 1 - ALPHA for name in ("prob_any_model", "prob_any")),
        *coverage(truth, peak, band, values("max_quantiles")[::2], at_peak),
    ]


def _ball(group, prior, h, rng):
    """Just below h: either h is put above the ball, or the ball is cut down to the default h."""
    noise, truth = group.noise(rng), TRUTHS["ball"](group, rng)
    if h == "given":
        result = analyse(group.space, noise + truth, rng, prior=prior, h=1.001 * truth.max())
        return _outcomes(result, truth)
    pools = prior in ("gaussian", "hierarchical")
    own = fitted("gaussian" if pools else "mixture", fit_volume(group.space, noise), 2)[0]
    truth = np.minimum(truth, 0.999 * t_quantile(ALPHA / 2, own.df) * own.standard_error)
    return _outcomes(analyse(group.space, noise + truth, rng, prior=prior), truth)


def priors(runs):
    """Whole results, on the two real noises in turn."""
    noises, count = groups(step=3), max(runs // 10, 1)
    for prior in prior_names():
        for h in ("given", "default"):
            rng = np.random.default_rng(1)
            found = [_ball(noises[run % len(noises)], prior, h, rng) for run in range(count)]
            yield [prior, h, count, *shown(found)]


def _false_share(found, wrong):
    return np.count_nonzero(found & wrong) / max(np.count_nonzero(found), 1)


def sets(runs):
    """The share of credible sets with any false member, and the others' mean false share."""
    for group in groups(step=3):
        for prior in ("mixture", "spatial"):
            rng, found = np.random.default_rng(2), []
            for _ in range(max(runs // 10, 1)):
                truth = TRUTHS["bumps"](group, rng)
                data = group.noise(rng) + truth
                result = analyse(group.space, data, rng, prior=prior, h=truth.max() / 3)
                below = truth <= result.values("h")
                wrong = np.sign(truth) != np.sign(result.values("effect"))
                found.append(
                    [
                        (result.survivors("credible_set") & below).any(),
                        _false_share(result.survivors("ppm"), below),
                        _false_share(result.survivors("lfsr"), wrong),
                        _false_share(bayesian_fdr(result.values("lfsr"), ALPHA), wrong),
                    ]
                )
            shares = (f"{share:.1%}" for share in np.mean(found, axis=0))
            yield [group.name, prior, len(found), *shares]
