"""False alarms, false discoveries and power."""

from unittest.mock import patch

import numpy as np

import fwerbayes as fb
from fwerbayes.bayes.calibration.calibrator import Calibrator
from fwerbayes.bayes.calibration.family_null import p_values
from fwerbayes.bayes.contrasts import read_contrasts
from fwerbayes.bayes.decisions import bayesian_fdr, default_h
from fwerbayes.bayes.priors import load_prior, prior_names
from fwerbayes.bayes.priors.spatial import Spatial
from fwerbayes.bayes.protocol import Hypothesis, JointQuery
from fwerbayes.devices import CPU
from fwerbayes.resampling import Draws, Job, RunOptions, SignFlips, run
from validation.common import ALPHA
from validation.posteriors.estimation import fitted
from validation.posteriors.studies import fit_volume, groups

MAPS = ("credible_set", "ppm", "lfsr", "p_calibrated")
FALSE_ALARMS = ["Noise", "Prior", "Runs", "Family null rejected", "Uncalibrated"]
DISCOVERIES = ["Noise", "Prior", "Runs", *MAPS, "lfsr, unguarded", "Blob found"]
POWER = ["Noise", "Effect", "Runs", "Max-t", "Family null", "Ratio", "prob_any > 0.95"]
_OPTIONS = RunOptions.of(workers=1, progress=False)
_SHUFFLES = 1000


def _hypothesis(group):
    return Hypothesis(None, "two-sided", np.ones(group.space.n_elements, bool), ALPHA)


def _flips(group, count):
    """Draw 0 flips nothing, and is not used."""
    return Draws(SignFlips(len(group.data)), 1 + count, 1)


def _prob_any_model(prior, model, hypothesis):
    posterior, none = fitted(prior, model, 32)[0], np.zeros(0, int)
    query = JointQuery(
        default_h(posterior, hypothesis), hypothesis.alternative, hypothesis.region, ALPHA, (), none
    )
    return posterior.joint.summarise(query, _OPTIONS).prob_any


def rejections(group, prior, n_runs):
    """How many sign flips of the residuals reject the family null.

    A prob_any above 0.95 and every thresholded map need that rejection, so it bounds them all.
    The flips of one study share their shuffles' distribution, so the statistics are computed
    once, and each run is tested against 999 others that it draws from a pool.
    """
    contrast = read_contrasts(fit_volume(group.space, group.residuals))[1][0]
    task = Calibrator(load_prior(prior), _hypothesis(group), 1, CPU, _OPTIONS).task(contrast, CPU)
    draws, rng = _flips(group, 3 * n_runs), np.random.default_rng(2)
    pool, count = run(Job("Pool", task, draws, 32), _OPTIONS), 0
    for number in range(1, 1 + n_runs):
        others = rng.permutation(np.delete(np.arange(draws.count), [0, number]))[: _SHUFFLES - 1]
        statistics = {name: values[[number, *others]] for name, values in pool.items()}
        count += p_values(statistics, {"t": statistics["t"][:1]})[0] <= ALPHA
    return int(count)


def false_alarms(quick):
    """The uncalibrated rate takes a whole fit for each run, so it is from the first fifth."""
    n_runs = 20 if quick else 1000
    for group in groups(quick):
        fooled, hypothesis = {prior: [] for prior in prior_names()}, _hypothesis(group)
        for signs in _flips(group, n_runs).between(1, 1 + n_runs // 5):
            model = fit_volume(group.space, signs[:, None] * group.residuals)
            for prior in prior_names():
                fooled[prior].append(_prob_any_model(prior, model, hypothesis) > 1 - ALPHA)
        for prior in prior_names():
            shares = rejections(group, prior, n_runs) / n_runs, np.mean(fooled[prior])
            yield [group.name, prior, n_runs, *(f"{share:.1%}" for share in shares)]


def _false_share(found, truth):
    return np.count_nonzero(found & (truth == 0)) / max(np.count_nonzero(found), 1)


def _with_few_draws(model, **options):
    with patch("fwerbayes.bayes.priors.spatial.PRIOR", Spatial(n_draws=128)):
        return fb.posterior(model, **options)


def discoveries(quick):
    """The mean share of false discoveries, with a blob of 6 standard errors in 1% of the voxels."""
    for group in groups(quick):
        for prior in prior_names():
            rng, shares = np.random.default_rng(3), []
            for seed in range(1 if quick else 40 if prior == "spatial" else 100):
                truth = group.planted(group.blob(group.space.n_elements // 100, rng), 6)
                model = fit_volume(group.space, group.noise(rng) + truth)
                result = _with_few_draws(model, prior=prior, n_resamples=100, rng=seed, workers=1)
                maps = [result.survivors(name) for name in MAPS]
                found = np.any(maps, axis=0)[truth != 0].mean()
                maps.append(bayesian_fdr(result.values("lfsr"), ALPHA))
                shares.append([*(_false_share(each, truth) for each in maps), found])
            yield [group.name, prior, len(shares), *(f"{x:.1%}" for x in np.mean(shares, axis=0))]


def _detected(data, seed, n_resamples):
    """By max-t, by the test of the family null, and by prob_any."""
    model, options = fb.fit(data), {"n_resamples": n_resamples, "rng": seed, "workers": 1}
    p = fb.permute(model, statistics=("voxel",), **options).values("p_fwe_voxel").min()
    result = fb.posterior(model, **options)
    return (
        p <= ALPHA,
        result.values("p_family_null") <= ALPHA,
        result.values("prob_any") > 1 - ALPHA,
    )


def _row(noise, effect, detections):
    max_t, family, claimed = np.mean(detections, axis=0)
    shares = f"{max_t:.0%}", f"{family:.0%}", f"{family / max(max_t, 1e-9):.2f}", f"{claimed:.0%}"
    return [noise, effect, len(detections), *shares]


def power(quick):
    """Effects are in standard errors. The real studies are thinned to at most 20,000 voxels."""
    n_runs, rng = 2 if quick else 100, np.random.default_rng(4)
    truth = 1.5 * (np.arange(20_000) < 50)
    found = [_detected(truth + rng.normal(size=(20, truth.size)), i, 200) for i in range(n_runs)]
    yield _row("independent", "50 of 20,000 voxels, d = 1.5", found)
    for group in (whole.thinned(20_000) for whole in groups(quick)):
        size = group.space.n_elements
        effects = {
            "1 voxel at 7": (group.scattered, 1, 7),
            "a blob of 30 voxels at 5": (group.blob, 30, 5),
            "a blob of 20% at 2": (group.blob, size // 5, 2),
            "a scattered 30% at 1.5": (group.scattered, size * 3 // 10, 1.5),
            "every voxel at 1.2": (group.scattered, size, 1.2),
        }
        for name, (choose, count, height) in effects.items():
            found = [
                _detected(group.noise(rng) + group.planted(choose(count, rng), height), seed, 200)
                for seed in range(n_runs)
            ]
            yield _row(group.name, name, found)
