"""Whether the claims of whole results hold, with effects planted in real noise."""

from unittest.mock import patch

import numpy as np

import fwerbayes as fb
from fwerbayes.bayes.decisions import bayesian_fdr
from fwerbayes.bayes.priors import prior_names
from validation.common import ALPHA
from validation.posteriors.bounds import BOUNDS, SHUFFLES, coverage, shown
from validation.posteriors.studies import TRUTHS, fit_volume, groups

PRIORS = ["Prior", *BOUNDS[:4], "prob_any_model errs", "ppm alone errs", *BOUNDS[4:]]
SETS = ["Noise", "Truth", "Runs", "credible_set", "ppm", "lfsr", "lfsr alone"]


def analyse(group, truth, rng, **options):
    model = fit_volume(group.space, group.noise(rng) + truth)
    # No claim rests on the draws of the maximum, which would take a third of the time.
    with patch("fwerbayes.bayes.maximum.N_SAMPLES", 20):
        return fb.posterior(
            model, n_resamples=SHUFFLES, rng=rng, workers=1, device="cpu", **options
        )


def _claims(result, truth):
    values = result.values
    peak, exceeds = np.abs(values("stat")).argmax(), (np.abs(truth) > values("h")).any()
    chances = values("prob_any_model"), values("ppm").max(), values("prob_any")
    band = values("band_lower"), values("band_upper")
    at_peak = values("posterior_lower")[peak], values("posterior_upper")[peak]
    return [
        result.survivors("p_fwe_moderated")[truth == 0].any(),
        *(np.nan if exceeds else chance >= 1 - ALPHA for chance in chances),
        *coverage(truth, peak, band, values("max_quantiles")[::2], at_peak),
    ]


def priors(runs):
    """A ball with h just above it; and for the mixture, a faint effect with the default h."""
    group = groups(step=3)[-1]
    others = [(prior, "ball") for prior in prior_names() if prior != "mixture"]
    for prior, name in [("mixture", "ball"), ("mixture", "faint"), *others]:
        rng, found = np.random.default_rng(1), []
        for _ in range(max(runs // (10 if prior == "mixture" else 40), 1)):
            truth = TRUTHS[name](group, rng)
            h = None if name == "faint" else 1.001 * truth.max()
            found.append(_claims(analyse(group, truth, rng, prior=prior, h=h), truth))
        yield [prior, group.name, name, len(found), *shown(found)]


def _false_share(found, wrong):
    return np.count_nonzero(found & wrong) / max(np.count_nonzero(found), 1)


def sets(runs):
    """The share of credible sets with any false member, and the others' mean false share."""
    for group in groups(step=3):
        for name in ("bumps",):
            rng, found = np.random.default_rng(2), []
            for _ in range(max(runs // 10, 1)):
                truth = TRUTHS[name](group, rng)
                result = analyse(group, truth, rng, h=truth.max() / 2)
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
            yield [group.name, name, len(found), *shares]
