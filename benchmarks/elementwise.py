"""Gaps, variances and a voxelwise covariate for 200 subjects, beside nilearn's plain model.

The design is two groups and two covariates. One subject in ten lacks the lowest quarter of the
voxels. `python -m benchmarks.elementwise 4` uses voxels of 4 mm in place of 2.
"""

import sys
import time
import warnings
from functools import partial

import numpy as np

import fwerbayes as fb
from benchmarks.common import print_table
from benchmarks.permutation import CORES, nilearn_run, ours

N, SHUFFLES = 200, 1000


def main():
    warnings.simplefilter("ignore")
    study, rng = (
        fb.simulate_study(N, effect=0, resolution=int([*sys.argv, 2][1])),
        np.random.default_rng(0),
    )
    group, covariates = np.repeat([1.0, -1.0], N // 2)[:, None], rng.normal(size=(N, 2))
    design = np.column_stack([group, covariates, np.ones(N)])
    other = rng.uniform(0.1, 1, study.data.shape).astype(np.float32)
    gapped = study.data.copy()
    gapped[::10, : gapped.shape[1] // 4] = np.nan
    cases = {
        "`variances`": (study.data, {"variances": other}),
        "`min_coverage`": (gapped, {"min_coverage": 0.8}),
        "`voxelwise`": (study.data, {"voxelwise": {"x3": other}}),
        "all three": (
            gapped,
            {"variances": other, "min_coverage": 0.8, "voxelwise": {"x3": other}},
        ),
    }
    print(f"{study.data.shape[1]:,} voxels, {N} subjects, {CORES} cores\n")
    theirs = nilearn_run(study, group, 4, 24, confounding_vars=covariates)

    def row(name):
        fit = partial(fb.fit, cases[name][0], design, [1, 0, 0, 0], **cases[name][1])
        start = time.perf_counter()
        model = fit()
        fitting, mine = time.perf_counter() - start, ours(model, "voxel", SHUFFLES)
        kind = model.shuffles([0]).description
        return [
            name,
            f"{fitting:.1f} s",
            kind,
            f"{mine * 1e3:.3g} ms",
            f"{theirs * 1e3:.3g} ms",
            f"{theirs / mine:.3g}",
        ]

    print_table(["Model", "Fit", "Null", "Per shuffle", "nilearn", "Ratio"], map(row, cases))


if __name__ == "__main__":
    main()
