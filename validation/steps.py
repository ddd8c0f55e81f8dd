"""What survives each method, by its own steps but without reading files or building a Result.

Those take several times as long as a small study's statistics. A test compares the two routes.
"""

from functools import cache

import numpy as np

from fwerbayes.bayes.calibration.learning import shrinkage_for, weighting_for
from fwerbayes.bayes.calibration.step_down import StepDown
from fwerbayes.bayes.calibration.task import DataAndNoise
from fwerbayes.bayes.calibration.windows import windows_of
from fwerbayes.bayes.contrasts import TContrast
from fwerbayes.bayes.protocol import Hypothesis
from fwerbayes.classical.regions import measure_region
from fwerbayes.classical.validity import Search, valid_tests
from fwerbayes.devices import CPU
from fwerbayes.permutation import Clusters, Tfce, Voxel
from fwerbayes.permutation.family import ObservedFamily
from fwerbayes.permutation.maps import Neighbourhoods
from fwerbayes.permutation.settings import Settings
from fwerbayes.permutation.task import Maxima
from fwerbayes.resampling import Block, Draws
from fwerbayes.spaces import Volume
from validation.common import ALPHA
from validation.noise import SHAPE

# Few shuffles cost a little power and no validity. With 60, a p of exactly 0.05 can occur.
N_RESAMPLES = 60
CUBE = Volume(mask=np.ones(SHAPE, bool), affine=np.eye(4))
PERMUTED = {"voxel": "p_fwe_voxel", "mass": "p_fwe_mass", "TFCE": "p_fwe_tfce"}
_NEIGHBOURHOODS = Neighbourhoods(CUBE)
_SETTINGS = Settings(
    statistics=(Voxel(), Clusters(measures=("mass",)), Tfce()),
    uncorrected=False,
    n_resamples=N_RESAMPLES,
    alternative="two-sided",
    alpha=ALPHA,
    family="all",
    variance_smoothing=None,
)


def _draws(shuffling, seed):
    draws = Draws(shuffling.scheme, N_RESAMPLES, seed)
    return draws.between(0, draws.count)


def permuted(model, shuffling, seed):
    everyone, draws = range(len(model.contrast_names)), _draws(shuffling, seed)
    observed = {i: (own := model.estimate(i)).as_shuffled or own for i in everyone}
    family = ObservedFamily(observed, _SETTINGS, _NEIGHBOURHOODS)
    task = Maxima(model.shuffled(everyone, shuffling), family.measurements, _NEIGHBOURHOODS, CPU)
    family.add_p_values(task(Block(0, len(draws), draws)), len(draws))
    return {
        method: np.any([found[name] <= ALPHA for found in family.variables.values()], axis=0)
        for method, name in PERMUTED.items()
    }


def corrected(model, position):
    """For a model of independent observations. Raises `NoParametricTest` as `correct` does."""
    search = Search(slice(None), measure_region(CUBE, CUBE, model), "two-sided", ALPHA)
    tests = valid_tests(model, position, search)[0]
    return tests.height >= search.threshold(tests)


@cache
def _windows():
    return [*windows_of(CUBE)]


def moderated(model, position, shuffling, seed):
    contrast, draws = TContrast(model.estimate(position), model, position), _draws(shuffling, seed)
    weighted = weighting_for(contrast, shuffling).contrast
    fits = DataAndNoise.of(weighted, shuffling, CPU)
    hypothesis = Hypothesis(None, "two-sided", CUBE.mask.ravel(), ALPHA)
    step_down = StepDown.of(shrinkage_for(weighted, _windows()), *fits(draws[:1]), hypothesis)
    return step_down.p_values(step_down.maxima(*fits(draws), CPU)) <= ALPHA
