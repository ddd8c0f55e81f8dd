"""Error rates of `correct` on sign flips of real studies and on smooth Gaussian noise."""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import nibabel as nib
import numpy as np
import pandas as pd
from scipy import ndimage

import fwerbayes as fb
from benchmarks.common import print_table, reference_data
from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.io import read_values
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.resampling import single_threaded_blas
from validation.common import Rate, print_rates

METHODS = ("fwe_peak", "fwe_rft", "fwe_bonferroni", "fwe_sidak", "fwe_holm", "fdr_bh", "fdr_by")


def smooth_fields(rng: np.random.Generator, shape: Any, fwhm: Any, count: int) -> Any:
    sigmas = [*np.divide(fwhm, np.sqrt(8 * np.log(2))), 0]
    noise = rng.standard_normal((*shape, count), np.float32)
    return nib.Nifti1Image(ndimage.gaussian_filter(noise, sigmas, mode="wrap"), np.eye(4))


def _simulated(rng: np.random.Generator, shape: Any, contrast: Any) -> fb.Model:
    groups = np.eye(3)[np.arange(30) % 3]
    return fb.fit(smooth_fields(rng, shape, (5, 5, 5), 30), groups, contrast)


def _flipped(rng: np.random.Generator, model: LinearModel, data: np.ndarray) -> fb.Model:
    """Random signs make every voxel's mean 0, and keep the real covariance between voxels."""
    signs, rules = rng.choice([-1.0, 1.0], (len(data), 1)), Exchangeability(np.ones((len(data), 1)))
    return LinearModel(model.study, lambda a, b: signs * data[:, a:b], None, model.contrasts, rules)


def _settings(quick: bool) -> Iterator[tuple[str, Callable[[np.random.Generator], fb.Model]]]:
    yield "Gaussian slice, t", partial(_simulated, shape=(64, 64, 1), contrast=[1, -1, 0])
    folder = reference_data()
    if quick:
        return
    any_difference = [[1, -1, 0], [0, 1, -1]]
    yield "Gaussian volume, F", partial(_simulated, shape=(24, 24, 24), contrast=any_difference)
    if folder is None:
        return
    studies = {"faces16": ("*.nii.gz", None), "wager30": ("con_*.img", "mask.img")}
    for name, (pattern, mask) in studies.items():
        files = sorted((folder / "neuro" / name).glob(pattern))
        model = fb.fit(files, mask=mask and folder / "neuro" / name / mask)
        data = np.array([read_values(model.study.space, file) for file in files])
        yield f"{name}, sign flips", partial(_flipped, model=model, data=data)


def _rejections(model: fb.Model) -> dict[str, bool]:
    result = fb.correct(model, cluster_p=0.001)
    found = {f"p_{name}": result.survivors(f"p_{name}").any() for name in METHODS}
    found["true_discovery_share"] = result.survivors("true_discovery_share").any()
    return found | {"p_fwe_cluster": result.survivors("p_fwe_cluster").any()}


def _all_rates(quick: bool) -> Iterator[Rate]:
    for number, (setting, make) in enumerate(_settings(quick)):
        # A whole brain takes far longer, and its rates are far below the bound.
        count = 40 if quick else 500 if setting.startswith("Gaussian") else 250
        models = (make(np.random.default_rng([number, seed])) for seed in range(count))
        for method, errors in pd.DataFrame(map(_rejections, models)).sum().items():
            yield Rate(f"correct {method}", setting, int(errors), count)


def rates(quick: bool) -> Iterator[Rate]:
    """The default methods. Parametric cluster p-values promise no level on real data."""
    return (rate for rate in _all_rates(quick) if not rate.method.endswith("cluster"))


def smoothness_errors(quick: bool) -> Iterator[list[object]]:
    for fwhm in [(3, 3, 3), (5, 5, 5), (8, 8, 8), (3, 5, 8)][: 1 if quick else None]:
        for df in (10, 40):
            images = (
                smooth_fields(np.random.default_rng(seed), (64, 64, 64), fwhm, df + 1)
                for seed in range(1 if quick else 2)
            )
            found = np.array([fb.correct(fb.fit(image)).values("fwhm") for image in images])
            yield [fwhm, df, f"{np.abs(found / fwhm - 1).max():.1%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_args().quick
    with single_threaded_blas():
        print_table(["FWHM (voxels)", "df", "Largest error"], smoothness_errors(quick))
        found = print_rates(_all_rates(quick))
    raise SystemExit(not all(rate.passed or rate.method.endswith("cluster") for rate in found))


if __name__ == "__main__":
    main()
