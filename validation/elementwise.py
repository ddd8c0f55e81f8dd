"""Gaps, first-level variances and voxelwise covariates: each method's default on null studies.

`python -m validation.elementwise WORDS` runs only the studies whose names hold these words.
"""

import sys
import zlib
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from benchmarks.common import reference_data
from fwerbayes.classical.regions import measure_region
from fwerbayes.classical.validity import Search, valid_tests
from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.partition import Contrast
from fwerbayes.design.voxelwise import VoxelwiseColumn, stand_ins
from fwerbayes.errors import NoParametricTest
from fwerbayes.models import Study
from fwerbayes.models.elementwise.model import ElementModel
from fwerbayes.models.elementwise.problem import Problem
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.resampling import single_threaded_blas
from validation import steps
from validation.common import ALPHA, Rate, print_rates
from validation.noise import SHAPE, Noise

RUNS, PLANTED_RUNS, QUICK_RUNS = 2000, 400, 10
_VOXELS = np.argwhere(np.ones(SHAPE))
_BALL = np.linalg.norm(_VOXELS - 5, axis=1) <= 2
_STUDY = Study(steps.CUBE, ("a simulation",))


@dataclass
class Made:
    """Arrays are (observations x voxels). The design's last `n_tested` columns are tested, unless
    `gm` is. `subjects` numbers each row's."""

    data: np.ndarray
    design: np.ndarray
    variances: np.ndarray | None = None
    gm: np.ndarray | None = None
    tests_gm: bool = False
    n_tested: int = 1
    subjects: np.ndarray | None = None

    def _asked(self, design):
        stop = design.shape[1] if self.tests_gm else self.design.shape[1]
        weights = np.eye(design.shape[1])[stop - self.n_tested : stop]
        rules = Exchangeability(design, self.subjects, subjects=self.subjects is not None)
        return [Contrast("effect", weights, "t" if self.n_tested == 1 else "F", "")], rules

    def model(self):
        n, design, covariates, columns = len(self.data), self.design, {}, ()
        if self.gm is not None:
            design, covariates = np.column_stack([design, *stand_ins(1, n)]), {"gm": self.gm.T}
            columns = (VoxelwiseColumn(design.shape[1] - 1, np.ones(n), (("gm", True),)),)
        variances = None if self.variances is None else self.variances.T.copy()
        problem = Problem(self.data.T.copy(), variances, covariates, design, columns)
        return ElementModel(_STUDY, problem, 1e-14, *self._asked(design))

    def linear(self, levels):
        """The plain model, after dividing by the roots of each subject's variance in `levels`."""
        data, design = self.data / np.sqrt(levels), self.design / np.sqrt(levels)
        return LinearModel(_STUDY, lambda a, b: data[:, a:b].copy(), None, *self._asked(design))


def _groups(first, second):
    return np.column_stack([np.ones(first + second), np.repeat([1.0, 0], (first, second))])


def _with_gaps(data, rng, chances):
    """With its chance, an observation lacks a slab of up to six slices. Three are always whole."""
    depths = rng.integers(1, 7, len(data)) * (rng.random(len(data)) < chances)
    depths[:3] = 0
    return np.where(_VOXELS[:, 2] < depths[:, None], np.nan, data)


def _first_level(rng, levels):
    """Subjects' variances are these in a random order, scaled to average 1."""
    levels = rng.permutation(levels)[:, None]
    return np.broadcast_to(levels / levels.mean(), (len(levels), len(_VOXELS)))


def _misjudged(variances, noise, rng):
    """Wrong by a factor of about 2 for each subject and 1.6 for each voxel, and 3 times too low."""
    n = len(variances)
    return variances * np.exp(0.7 * rng.normal(size=(n, 1)) + 0.5 * noise.normal(n)) / 3


def mean_misjudged(noise, rng):
    variances = _first_level(rng, np.geomspace(1, 10, 12))
    data = noise.symmetric(12) * np.sqrt(variances + 0.2)
    return Made(_with_gaps(data, rng, 0.3), np.ones((12, 1)), _misjudged(variances, noise, rng))


def groups_misjudged(noise, rng):
    variances, design = _first_level(rng, np.geomspace(1, 10, 30)), _groups(10, 20)
    data = noise.exchangeable(30) * np.sqrt(variances + 0.2) * (1 + 0.5 * design[:, 1:])
    data = _with_gaps(data, rng, 0.1 + 0.4 * design[:, 1])
    return Made(data, design, _misjudged(variances, noise, rng))


def gaps_by_group(noise, rng):
    design = _groups(15, 15)
    data = noise.exchangeable(30) * (1 + 0.5 * design[:, 1:])
    return Made(_with_gaps(data, rng, 0.05 + 0.6 * design[:, 1]), design)


def ragged_gaps(noise, rng):
    data = np.where(rng.random((24, len(_VOXELS))) < 0.15, np.nan, noise.exchangeable(24))
    return Made(data, np.column_stack([np.ones(24), rng.normal(size=24)]))


def three_groups(noise, rng):
    members = np.repeat(np.eye(3), (8, 10, 12), axis=0)
    variances = _first_level(rng, np.geomspace(1, 10, 30))
    data = noise.exchangeable(30) * np.sqrt(variances + 0.2) * (1 + 0.5 * members[:, :1])
    data = _with_gaps(data, rng, 0.1 + 0.4 * members[:, 0])
    design = np.column_stack([np.ones(30), members[:, 1:]])
    return Made(data, design, _misjudged(variances, noise, rng), n_tested=2)


def _visits(noise, n_subjects, n_visits):
    """Each row's subject, its visit, and data with each subject's own level and slope."""
    subjects, visits = np.divmod(np.arange(n_subjects * n_visits), n_visits)
    levels, slopes = noise.normal(n_subjects), noise.symmetric(n_subjects)
    data = noise.normal(subjects.size) + 2 * levels[subjects] + visits[:, None] * slopes[subjects]
    return subjects, visits, data


def _within_subjects(n_subjects, n_visits):
    def make(noise, rng):
        subjects, visits, data = _visits(noise, n_subjects, n_visits)
        design = np.hstack([np.eye(n_subjects)[subjects], np.eye(n_visits)[visits, 1:]])
        return Made(_with_gaps(data, rng, 0.2), design, n_tested=n_visits - 1, subjects=subjects)

    return make


def slopes_by_group(noise, rng):
    subjects, visits, data = _visits(noise, 20, 3)
    group, time = (subjects < 8) * 1.0, visits - 1.0
    data = _with_gaps(data, rng, 0.1 + 0.4 * group * (visits == 2))
    return Made(data, np.column_stack([np.ones(60), group, time, group * time]), subjects=subjects)


def skewed_mean(noise, rng):
    return Made(_with_gaps(noise.lognormal(30, 1), rng, 0.25), np.ones((30, 1)))


def gm_as_nuisance(noise, rng):
    design = _groups(8, 16)
    gm = noise.normal(24) - design[:, 1:]
    return Made(noise.exchangeable(24) + 0.7 * gm, design, gm=gm)


def gm_tested(noise, rng):
    """A subject who is noisy in the data is noisy in the covariate."""
    levels = np.exp(0.3 * rng.normal(size=(24, 1)))
    gm, data = noise.lognormal(24, 0.5) * levels, noise.exchangeable(24) * levels
    return Made(data, np.ones((24, 1)), gm=gm, tests_gm=True)


# Each with its bound: 7.5% where variances differ.
STUDIES = {
    "a mean of 12, misjudged variances, gaps": (mean_misjudged, 0.065),
    "10 v 20, misjudged variances, SD 1.5 to 1, more gaps in the 10": (groups_misjudged, 0.075),
    "15 v 15, gaps in one group, whose SD is 1.5": (gaps_by_group, 0.075),
    "a slope, n = 24, 15% of the values missing at random": (ragged_gaps, 0.065),
    "a mean of 30, skewness 1, gaps": (skewed_mean, 0.065),
    "F: 8 v 10 v 12, misjudged variances, SD 1.5 and more gaps in the 8": (three_groups, 0.075),
    "14 pairs, gaps": (_within_subjects(14, 2), 0.065),
    "F: 12 subjects x 3 visits, slopes that vary, gaps": (_within_subjects(12, 3), 0.065),
    "8 v 12 x 3 visits, group x time, more gaps at the 8's last": (slopes_by_group, 0.065),
    "8 v 16, a voxelwise confound": (gm_as_nuisance, 0.065),
    "a voxelwise slope, n = 24, the same subjects noisy in both": (gm_tested, 0.075),
}


def _made(name, make, seed):
    """Every second run has real noise, if there is any."""
    rng = np.random.default_rng([zlib.crc32(name.encode()), seed])
    return make(Noise("real" if seed % 2 and reference_data() else "simulated", rng), rng)


def _corrected(model):
    """The check by shuffles can only raise the threshold, so it is run if anything passes that."""
    search = Search(slice(None), measure_region(steps.CUBE, steps.CUBE, model), "two-sided", ALPHA)
    tests = valid_tests(model.estimate(0), 0, search)[0]
    passed = tests.height >= search.threshold(tests)
    return steps.corrected(model, 0) if passed.any() else passed


def survivors(model, seed):
    """Under each method that takes the model."""
    shuffling = model.shuffles([0])
    found = steps.permuted(model, shuffling, seed)
    with suppress(NoParametricTest):
        model.independent(0)
        found["correct"] = _corrected(model)
        if model.contrasts[0].kind == "t":
            found["posterior"] = steps.moderated(model, 0, shuffling, seed)
    return found


def _null_rates(name, runs):
    (make, most), errors = STUDIES[name], Counter()
    for seed in range(runs):
        found = survivors(_made(name, make, seed).model(), seed)
        errors.update({method: int(alive.any()) for method, alive in found.items()})
    return [Rate(method, name, count, runs, most=most) for method, count in errors.items()]


# The first-level variances, and the SD over voxels of the log of the variance between subjects.
_POWER_STUDIES = {
    "spread from 1 to 10, evenly on a log scale": (np.geomspace(1, 10, 30), 0),
    "the same, and the variance between subjects varies": (np.geomspace(1, 10, 30), 1.5),
    "1 in half and 10 in half": (np.repeat([1.0, 10.0], 15), 0),
    "equal": (np.ones(30), 0),
}


def power(levels, spread, runs):
    """The share of a planted ball that the voxel test finds: with `variances`, without, and with
    the subjects' true variances at the median voxel."""
    found = np.zeros(3)
    for seed in range(runs):
        rng = np.random.default_rng([zlib.crc32(b"power"), seed])
        noise, variances = Noise("simulated", rng), _first_level(rng, levels)
        between = 0.1 * np.exp(spread * noise.normal(1))
        data = noise.normal(30) * np.sqrt(variances + between) + 0.8 * _BALL
        # As estimated from 100 degrees of freedom.
        made = Made(data, np.ones((30, 1)), variances * rng.chisquare(100, data.shape) / 100)
        for i, model in enumerate([made.model(), *map(made.linear, (1, variances[:, :1] + 0.1))]):
            shuffling = model.shuffles([0], "flip" if i == 2 else "auto")
            found[i] += steps.permuted(model, shuffling, seed)["voxel"][_BALL].mean()
    return found / runs


def rates(quick, words=""):
    with single_threaded_blas():
        for name in STUDIES:
            if words in name:
                yield from _null_rates(name, QUICK_RUNS if quick else RUNS)
        for name, study in _POWER_STUDIES.items() if words in "power" else ():
            weighted, plain, true = power(*study, QUICK_RUNS if quick else PLANTED_RUNS)
            print(f"Power, {name}: {weighted:.1%}; {plain:.1%} without; {true:.1%} if known.")


if __name__ == "__main__":
    print_rates(rates(False, " ".join(sys.argv[1:])))
