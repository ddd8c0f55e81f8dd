"""The claims that do not depend on the prior, by their own steps, which are several times quicker.

A prior can only lower `prob_any` and widen a peak's interval, so these rates hold for all priors.
A test compares this route with the public one.
"""

from dataclasses import replace
from functools import cache
from types import SimpleNamespace

import numpy as np

from fwerbayes.bayes.calibration.calibrator import Calibrator
from fwerbayes.bayes.calibration.learning import Weighting, weighting_for
from fwerbayes.bayes.calibration.windows import windows_of
from fwerbayes.bayes.contrasts import read_contrasts
from fwerbayes.bayes.priors import load_prior
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.bayes.student import t_quantile
from fwerbayes.devices import CPU
from fwerbayes.resampling import Draws, NullDistribution, RunOptions, single_threaded_blas
from validation.common import ALPHA
from validation.posteriors.studies import TRUTHS, fit_volume, groups

BOUNDS = [
    "Noise",
    "Truth",
    "Runs",
    "A null voxel passes",
    "prob_any errs",
    "at the default h",
    "Maximum covered",
    "Width / band's",
    "Top peak covered",
    "Width / band's",
    "Band covers all",
]
# Few shuffles cost a little power and no validity. With 60, a p of exactly 0.05 can occur.
SHUFFLES = 60
_NO_FAMILY_TEST = SimpleNamespace(device=CPU, statistics=lambda data, draws: {})
_OPTIONS = RunOptions.of(workers=1)


@cache
def _windows(space):
    return [*windows_of(space)]


class Shuffled:
    """One study's shuffles. Only the survivors need the subjects to be `weighted`."""

    def __init__(self, model, h, seed, *, weighted=True):
        self.contrast, space = read_contrasts(model)[1][0], model.study.space
        shuffling = model.shuffles([0])
        self.calibrator = calibrator = Calibrator(
            self.contrast,
            load_prior("gaussian"),
            Hypothesis(None, "two-sided", np.ones(space.n_elements, bool), ALPHA),
            shuffling,
            weighting=weighting_for(self.contrast, shuffling)
            if weighted
            else Weighting(self.contrast),
            windows=_windows(space),
            options=_OPTIONS,
        )
        task = calibrator.tasks(np.full(space.n_elements, h), CPU)[0]
        self.task = replace(task, family=_NO_FAMILY_TEST)
        self.draws = Draws(shuffling.scheme, SHUFFLES, seed).between(0, SHUFFLES)
        self.statistics = self.task.statistics(self.draws)

    def bounds(self):
        return self.calibrator.bounds(self.task, self.statistics)

    def p_beyond_h(self):
        return self.task.errors.p_beyond_h(self.statistics)

    def survivors(self):
        return self.task.step_down.p_values(self.statistics["step-down"]) <= ALPHA

    def survivors_of_largest_t(self):
        t = np.abs(self.task.plain.data.fit.maps(self.draws)[0])
        return NullDistribution(t).pvalues(t[0]) <= ALPHA


def coverage(truth, peak, band, maximum, at_peak):
    """One run's entries in the last five columns of BOUNDS."""
    (low, high), (least, most), (lower, upper) = band, maximum, at_peak
    band_of_maximum = np.maximum(-low, high).max() - np.maximum(low, -high).clip(0).max()
    return [
        least <= np.abs(truth).max() <= most,
        (most - least) / band_of_maximum,
        lower <= truth[peak] <= upper,
        (upper - lower) / (high - low)[peak],
        ((low <= truth) & (truth <= high)).all(),
    ]


def shown(found):
    """The mean of each column: shares, but for the two widths."""
    means = np.nanmean(np.array(found, float), axis=0)
    return [f"{x:.2f}" if i - len(means) in (-4, -2) else f"{x:.1%}" for i, x in enumerate(means)]


def default_h(model):
    """That of the priors which moderate each variance."""
    error, df = read_contrasts(model)[1][0].evidence(model.study.space).moderated
    return t_quantile(ALPHA / 2, df) * error


def _run(group, truth, rng, seed):
    """h lies just above the true maximum; then the truth is cut off just below the default h."""
    noise = group.noise(rng)
    model = fit_volume(group.space, noise + truth)
    found = Shuffled(model, 1.001 * np.abs(truth).max() + 1e-6 * group.height, seed)
    bounds, peak = found.bounds(), np.abs(found.contrast.estimate.stat).argmax()
    # An effect that all subjects share leaves the residuals, and so the default h, as they are.
    h = default_h(model)
    below = fit_volume(group.space, noise + np.minimum(truth, 0.999 * h))
    return [
        found.survivors()[truth == 0].any(),
        found.p_beyond_h() <= ALPHA,
        Shuffled(below, h, seed, weighted=False).p_beyond_h() <= ALPHA,
        *coverage(truth, peak, bounds.band(), bounds.maximum()[:2], bounds.selected([peak])[:, 0]),
    ]


def bounds(runs):
    for name in ("ball", "none", "bumps", "scattered", "dense"):
        for group in groups(step=3):
            rng, count = np.random.default_rng(1), max(runs // (4 if name == "dense" else 1), 1)
            with single_threaded_blas():
                found = [_run(group, TRUTHS[name](group, rng), rng, seed) for seed in range(count)]
            yield [group.name, name, count, *shown(found)]
