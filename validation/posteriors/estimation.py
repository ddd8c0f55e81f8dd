"""How well posteriors estimate: error, the winner's curse, coverage, and prediction."""

import numpy as np
from scipy import ndimage

from fwerbayes.bayes.contrasts import read_contrasts
from fwerbayes.bayes.priors import load_prior, prior_names
from fwerbayes.bayes.priors.spatial import Spatial
from fwerbayes.resampling import RunOptions
from validation.posteriors.studies import fit_volume, groups, simulated, smooth_maps

# A cube of this side is small enough for many runs of the slowest prior.
N_SUBJECTS, N_PEAKS, SIDE = 20, 20, 20
ESTIMATION = ["Noise", "Prior", "Runs", "Error / raw", "Peak bias / raw", "Coverage"]
# With this many voxels, the hierarchical prior gives what the Gaussian one does.
_COMPARED = [name for name in prior_names() if name != "hierarchical"]
PREDICTION = ["Study", "Splits", *_COMPARED]


def _broad_and_sharp(space, rng):
    """In standard errors: a field with an FWHM of 8 voxels and an SD of 0.8, plus effects with an
    SD of 4 in 2% of the voxels."""
    chosen = rng.random(space.n_elements) < 0.02
    return chosen * rng.normal(0, 4, chosen.size) + 0.8 * smooth_maps(space, 8, 1, rng)[0]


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


def _study(group, rng):
    """With no group, the noise has an FWHM of 2 voxels, and a level that varies smoothly by 30%."""
    piece = group.piece(SIDE, rng) if group else simulated(N_SUBJECTS, 0.3, 0, rng, side=SIDE)
    truth = np.median(piece.error) * _broad_and_sharp(piece.space, rng)
    return fit_volume(piece.space, truth + piece.noise(rng)), truth


def estimation(runs):
    count, compared = max(runs // 8, 2), ("nonstationary", "mixture", "spatial")
    for group in (*groups(), None):
        rng = np.random.default_rng(5)
        studies = (_study(group, rng) for _ in range(count))
        found = np.array([[_scores(prior, *study) for prior in compared] for study in studies])
        for prior, scores in zip(compared, found.transpose(1, 2, 0), strict=True):
            error, raw_error, bias, raw_bias, coverage = scores
            yield [
                group.name if group else "simulated",
                prior,
                count,
                _ratio(error, raw_error),
                _ratio(bias, raw_bias),
                f"{coverage.mean():.0%}",
            ]


def _ratio(values, raw):
    """Of the means, with its standard error."""
    ratio = np.mean(values) / np.mean(raw)
    error = np.std(values - ratio * raw) / np.mean(raw) / np.sqrt(len(raw))
    return f"{ratio:.2f} ({error:.2f})"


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
    n_splits = max(runs // 12, 2)
    for group in groups():
        rng, errors = np.random.default_rng(0), []
        for _ in range(n_splits):
            piece = group.piece(SIDE, rng)
            half, other = np.array_split(rng.permutation(piece.data), 2)
            model = fit_volume(piece.space, half)
            means = [fitted(prior, model, 2)[0].marginals.moments()[0] for prior in _COMPARED]
            errors.append(np.sum(([half.mean(axis=0), *means] - other.mean(axis=0)) ** 2, axis=1))
        raw, *shrunken = np.transpose(errors)
        yield [group.name, n_splits, *(_ratio(each, raw) for each in shrunken)]
