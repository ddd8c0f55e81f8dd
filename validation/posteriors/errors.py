"""Whether the claims hold, with effects planted in real noise."""

import numpy as np

import fwerbayes as fb
from fwerbayes.bayes.decisions import bayesian_fdr
from fwerbayes.bayes.priors import prior_names
from validation.common import ALPHA
from validation.posteriors.studies import TRUTHS, fit_volume, groups

CLAIMS = [
    "Noise",
    "Truth",
    "Prior",
    "Runs",
    "A null voxel passes",
    "prob_any errs",
    "The model's own",
    "ppm alone",
    "Maximum covered",
    "Width / band's",
    "Top peak covered",
    "Width / band's",
    "Band covers all",
]
SETS = ["Noise", "Truth", "Prior", "Runs", "credible_set", "ppm", "lfsr", "lfsr alone"]
SHUFFLES = 100


def analyse(group, truth, rng, **options):
    model = fit_volume(group.space, group.noise(rng) + truth)
    return fb.posterior(model, n_resamples=SHUFFLES, rng=rng, workers=1, device="cpu", **options)


def _claims(result, truth):
    """One run's entries in the columns of CLAIMS."""
    values, largest = result.values, np.abs(truth).max()
    low, high = values("band_lower"), values("band_upper")
    band_of_maximum = np.maximum(-low, high).max() - np.maximum(low, -high).clip(0).max()
    least, _, most = values("max_quantiles")
    peak = np.abs(values("stat")).argmax()
    lower, upper = values("posterior_lower")[peak], values("posterior_upper")[peak]
    exceeds = (np.abs(truth) > values("h")).any()
    chances = values("prob_any"), values("prob_any_model"), values("ppm").max()
    return [
        result.survivors("p_fwe_moderated")[truth == 0].any(),
        *(np.nan if exceeds else chance > 1 - ALPHA for chance in chances),
        least <= largest <= most,
        (most - least) / band_of_maximum,
        lower <= truth[peak] <= upper,
        (upper - lower) / (high - low)[peak],
        ((low <= truth) & (truth <= high)).all(),
    ]


def _claims_row(group, name, prior, runs):
    """h lies just above the true maximum, or at its default where the truth is below that."""
    rng, found = np.random.default_rng(1), []
    for _ in range(runs):
        truth = TRUTHS[name](group, rng)
        h = None if name in ("none", "faint") else 1.001 * np.abs(truth).max()
        found.append(_claims(analyse(group, truth, rng, prior=prior, h=h), truth))
    means = np.nanmean(np.array(found, float), axis=0)
    shown = [f"{x:.2f}" if i in (5, 7) else f"{x:.1%}" for i, x in enumerate(means)]
    return [group.name, name, prior, runs, *shown]


def claims(runs):
    for name in ("none", "ball", "bumps", "scattered"):
        for group in groups(step=3):
            yield _claims_row(group, name, "mixture", runs)


def hard_cases(runs):
    """A broad effect just below the default h, and a huge one in most voxels."""
    for name in ("faint", "dense"):
        for group in groups(step=3):
            yield _claims_row(group, name, "mixture", max(runs // 4, 1))


def other_priors(runs):
    """The bounds do not depend on the prior, so a tenth of the runs checks their wiring."""
    for group in groups(step=3):
        for prior in sorted(set(prior_names()) - {"mixture"}):
            yield _claims_row(group, "ball", prior, max(runs // 10, 1))


def _false_share(found, wrong):
    return np.count_nonzero(found & wrong) / max(np.count_nonzero(found), 1)


def sets(runs):
    """The share of credible sets with any false member, and the others' mean false share."""
    for group in groups(step=3):
        for name in ("ball", "bumps"):
            rng, found = np.random.default_rng(2), []
            for _ in range(max(runs // 5, 1)):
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
            yield [group.name, name, "mixture", len(found), *shares]
