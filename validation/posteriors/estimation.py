"""How well posteriors estimate: error, the winner's curse, coverage, and prediction."""

import numpy as np
from scipy import ndimage

import fwerbayes as fb
from fwerbayes.bayes.contrasts import read_contrasts
from fwerbayes.bayes.priors import load_prior, prior_names
from fwerbayes.bayes.priors.spatial import Spatial
from fwerbayes.resampling import RunOptions
from validation.posteriors.studies import cube, fit_volume, groups, smooth_maps

N_SUBJECTS, N_PEAKS = 20, 20
ESTIMATION = ["Truth", "Prior", "Error / raw", "Peak bias / raw", "Coverage", "At the peaks"]
PREDICTION = ["Study", "Prior", "Splits", "Error / raw"]


def _sparse(space, rng):
    """2% of the voxels have an effect, with a standard deviation of 4 standard errors."""
    chosen = rng.random(space.n_elements) < 0.02
    return chosen * rng.normal(0, 4 / np.sqrt(N_SUBJECTS), space.n_elements)


def _smooth(space, rng):
    """A field with an FWHM of 8 voxels and a standard deviation of 0.8 standard errors."""
    return 0.8 / np.sqrt(N_SUBJECTS) * smooth_maps(space, 8, 1, rng)[0]


def _peaks(space, values):
    volume = np.abs(values).reshape(space.mask.shape)
    tops = np.flatnonzero(volume == ndimage.maximum_filter(volume, 3))
    return tops[np.argsort(-np.abs(values[tops]))[:N_PEAKS]]


def _scores(space, truth, result):
    raw, mean = result.values("effect"), result.values("posterior_mean")
    peaks = _peaks(space, result.values("stat"))
    inside = (result.values("posterior_lower") <= truth) & (
        truth <= result.values("posterior_upper")
    )
    errors = [np.mean((estimate - truth) ** 2) for estimate in (mean, raw)]
    biases = [np.mean((np.sign(raw) * (estimate - truth))[peaks]) for estimate in (mean, raw)]
    return *errors, *biases, inside.mean(), inside[peaks].mean()


def estimation(runs):
    """The noise has an FWHM of 2 voxels, and a standard deviation that varies smoothly by 30%."""
    space = cube(28)
    for name, draw in {"sparse": _sparse, "smooth": _smooth}.items():
        found = {prior: [] for prior in prior_names()}
        for seed in range(max(runs // 50, 1)):
            rng = np.random.default_rng(seed)
            truth, sd = draw(space, rng), np.exp(0.3 * smooth_maps(space, 4, 1, rng))
            model = fit_volume(space, truth + sd * smooth_maps(space, 2, N_SUBJECTS, rng))
            for prior, scores in found.items():
                result = fb.posterior(model, prior=prior, calibrate=False, workers=1)
                scores.append(_scores(space, truth, result))
        for prior, scores in found.items():
            error, raw_error, bias, raw_bias, *coverage = np.mean(scores, axis=0)
            ratios = f"{error / raw_error:.2f}", f"{bias / raw_bias:.2f}"
            yield [name, prior, *ratios, *(f"{share:.1%}" for share in coverage)]


def fitted(prior, model, n_draws):
    """A posterior without the rest of a result, and with few draws from the spatial one."""
    contrast = read_contrasts(model)[1][0]
    chosen = Spatial(n_draws) if prior == "spatial" else load_prior(prior)
    posterior = chosen.posterior(
        contrast.evidence(model.study.space), 0.0, RunOptions.of(workers=1)
    )
    return posterior, contrast.estimate


def prediction(runs):
    """The squared error with which half of the subjects predict the other half's mean."""
    n_splits = max(runs // 50, 1)
    for group in groups():
        rng, errors = np.random.default_rng(0), dict.fromkeys(["raw", *prior_names()], 0.0)
        for _ in range(n_splits):
            half, other = np.array_split(rng.permutation(group.data), 2)
            model, target = fit_volume(group.space, half), other.mean(axis=0)
            errors["raw"] += np.sum((half.mean(axis=0) - target) ** 2)
            for prior in prior_names():
                mean = fitted(prior, model, 2)[0].marginals.moments()[0]
                errors[prior] += np.sum((mean - target) ** 2)
        for prior in prior_names():
            yield [group.name, prior, n_splits, f"{errors[prior] / errors['raw']:.2f}"]
