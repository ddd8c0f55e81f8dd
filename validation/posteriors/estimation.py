"""How well posteriors estimate: error, the winner's curse, coverage, and prediction."""

import numpy as np
from scipy import ndimage

from fwerbayes.bayes.contrasts import read_contrasts
from fwerbayes.bayes.priors import load_prior, prior_names
from fwerbayes.bayes.priors.spatial import Spatial
from fwerbayes.resampling import RunOptions
from validation.posteriors.studies import fit_volume, groups, simulated, smooth_maps

N_SUBJECTS, N_PEAKS = 20, 20
ESTIMATION = ["Noise", "Truth", "Prior", "Error / raw", "Peak bias / raw", "Coverage"]
# With this many voxels, the hierarchical prior gives what the Gaussian one does.
_COMPARED = [name for name in prior_names() if name != "hierarchical"]
PREDICTION = ["Study", "Prior", "Splits", "Error / raw"]


def _sparse(space, rng):
    """2% of the voxels have an effect, with a standard deviation of 4 standard errors."""
    chosen = rng.random(space.n_elements) < 0.02
    return chosen * rng.normal(0, 4 / np.sqrt(N_SUBJECTS), space.n_elements)


def _smooth(space, rng):
    """A field with an FWHM of 8 voxels and a standard deviation of 0.8 standard errors."""
    return 0.8 / np.sqrt(N_SUBJECTS) * smooth_maps(space, 8, 1, rng)[0]


def _mixed(space, rng):
    return _sparse(space, rng) + _smooth(space, rng)


def _peaks(space, values):
    volume = np.zeros(space.mask.shape)
    volume[space.mask] = np.abs(values)
    tops = np.flatnonzero((volume == ndimage.maximum_filter(volume, 3))[space.mask])
    return tops[np.argsort(-np.abs(values[tops]))[:N_PEAKS]]


def _scores(prior, model, truth):
    posterior, estimate = fitted(prior, model, 64)
    raw, mean = estimate.effect, posterior.marginals.moments()[0]
    peaks = _peaks(model.study.space, estimate.stat)
    some = posterior.marginals.subset(slice(None, None, 8))
    lower, upper = some.interval(0.95)
    errors = [np.mean((each - truth) ** 2) for each in (mean, raw)]
    biases = [np.mean((np.sign(raw) * (each - truth))[peaks]) for each in (mean, raw)]
    return *errors, *biases, np.mean((lower <= truth[::8]) & (truth[::8] <= upper))


def _rows(noise, name, studies):
    found = {prior: [] for prior in _COMPARED}
    for model, truth in studies:
        for prior, scores in found.items():
            scores.append(_scores(prior, model, truth))
    for prior, scores in found.items():
        error, raw_error, bias, raw_bias, coverage = np.mean(scores, axis=0)
        yield [
            noise,
            name,
            prior,
            f"{error / raw_error:.2f}",
            f"{bias / raw_bias:.2f}",
            f"{coverage:.1%}",
        ]


def _simulated(draw, count):
    """The noise has an FWHM of 2 voxels, and a standard deviation that varies smoothly by 30%."""
    rng = np.random.default_rng(5)
    for _ in range(count):
        group = simulated(N_SUBJECTS, 0.3, 0, rng, side=28)
        truth = draw(group.space, rng)
        yield fit_volume(group.space, truth + group.data), truth


def _planted(group, count):
    """The same truth, in the real noise's median standard error."""
    rng, unit = np.random.default_rng(6), np.median(group.error) * np.sqrt(N_SUBJECTS)
    for _ in range(count):
        truth = unit * _mixed(group.space, rng)
        yield fit_volume(group.space, truth + group.noise(rng)), truth


def estimation(runs):
    count = max(runs // 100, 1)
    for name, draw in {"both": _mixed, "sparse": _sparse, "smooth": _smooth}.items():
        yield from _rows("simulated", name, _simulated(draw, count))
        for group in groups() if name == "both" else ():
            yield from _rows(group.name, name, _planted(group, count))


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
    n_splits = max(runs // 5, 1)
    for group in groups():
        rng, errors = np.random.default_rng(0), dict.fromkeys(["raw", *_COMPARED], 0.0)
        for _ in range(n_splits):
            half, other = np.array_split(rng.permutation(group.data), 2)
            model, target = fit_volume(group.space, half), other.mean(axis=0)
            errors["raw"] += np.sum((half.mean(axis=0) - target) ** 2)
            for prior in _COMPARED:
                mean = fitted(prior, model, 2)[0].marginals.moments()[0]
                errors[prior] += np.sum((mean - target) ** 2)
        for prior in _COMPARED:
            yield [group.name, prior, n_splits, f"{errors[prior] / errors['raw']:.2f}"]
