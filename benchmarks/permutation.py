"""Time per shuffle on the benchmark study, beside MNE, nilearn and the tfce package.

A peer's time is the rise from a short run to a longer one, so its start-up is not held against
it. Ours is a whole `permute` call divided by its shuffles. Each peer gets the better of one job
and all cores.
"""

import sys
import warnings
from functools import partial

import numpy as np

import fwerbayes as fb
from benchmarks.common import print_table, seconds
from fwerbayes.resampling import available_cores

N = 50
CORES = available_cores()


def per_shuffle(run, few, many):
    times = []
    for jobs in dict.fromkeys((CORES, 1)):
        run(2 * jobs, jobs)
        rise = seconds(partial(run, many, jobs)) - seconds(partial(run, few, jobs))
        times.append(rise / (many - few))
    return min(times)


def ours(model, statistics, count):
    run = partial(fb.permute, model, statistics=statistics, device="cpu", progress=False)
    run(n_resamples=2)
    return seconds(partial(run, n_resamples=count), 2) / count


def mne_voxels(study):
    from mne.stats import permutation_t_test

    def run(count, jobs):
        permutation_t_test(study.data, count, n_jobs=jobs, verbose="error")

    return per_shuffle(run, 40, 240)


def nilearn_run(study, tested, few, many, **options):
    from nilearn.mass_univariate import permuted_ols

    def run(count, jobs):
        permuted_ols(tested, study.data, n_perm=count, n_jobs=jobs, random_state=0, **options)

    return per_shuffle(run, few, many)


def tfce_transform(study):
    import tfce

    maps = np.asfortranarray(study.space.image(study.data[:12].T).dataobj)
    runs = (partial(tfce.tfce, maps, connectivity=6, n_jobs=jobs) for jobs in {1, CORES})
    return min(seconds(run, 2) for run in runs) / maps.shape[3]


def sgemm_rate():
    square = np.ones((3000, 3000), np.float32)
    return 2 * 3000**3 / seconds(lambda: square @ square, 4)


def row(job, mine, peer, theirs, target):
    return [
        job,
        f"{mine * 1e3:.3g} ms",
        f"{peer} {theirs * 1e3:.3g} ms",
        f"{theirs / mine:.3g}",
        target,
    ]


def rate_row(job, rate):
    peak = sgemm_rate()
    return [
        job,
        f"{rate / 1e9:.0f} GFLOP/s",
        f"sgemm {peak / 1e9:.0f}",
        f"{rate / peak:.0%}",
        "60%",
    ]


def voxel_rows(study, model):
    mine = ours(model, "voxel", 10_000)
    yield row("voxel maximum", mine, "MNE", mne_voxels(study), 100)
    yield rate_row("the same, counted as one matrix product", 2 * study.data.size / mine)


def cluster_rows(study, model):
    from nilearn.maskers import NiftiMasker

    options = {
        "masker": NiftiMasker(study.mask).fit(),
        "threshold": 0.001,
        "model_intercept": False,
    }
    theirs = nilearn_run(study, np.ones((N, 1)), 10, 70, **options)
    yield row("cluster extent and mass", ours(model, "cluster", 10_000), "nilearn", theirs, 150)


def tfce_rows(study, model):
    yield row("TFCE, with our GLM", ours(model, "tfce", 2000), "tfce", tfce_transform(study), 10)


def covariate_rows(study, model):
    group = np.repeat([1.0, -1.0], N // 2)[:, None]
    covariates = np.random.default_rng(0).normal(size=(N, 3))
    design = np.column_stack([group, covariates, np.ones(N)])
    mine = ours(fb.fit(study.images, design, [1, 0, 0, 0, 0], mask=study.mask), "voxel", 10_000)
    theirs = nilearn_run(study, group, 20, 160, confounding_vars=covariates)
    yield row("voxel maximum, two groups and three covariates", mine, "nilearn", theirs, 40)
    yield rate_row("the same, as its four matrix products", 8 * study.data.size / mine)


PARTS = {
    "voxel": voxel_rows,
    "cluster": cluster_rows,
    "tfce": tfce_rows,
    "covariates": covariate_rows,
}


def main():
    warnings.simplefilter("ignore")
    study = fb.simulate_study(N, effect=0)
    model = fb.fit(study.images, mask=study.mask)
    print(f"{study.data.shape[1]:,} voxels, {N} subjects, two-sided, {CORES} cores\n")
    rows = (row for name in sys.argv[1:] or PARTS for row in PARTS[name](study, model))
    print_table(["Per shuffle", "fwerbayes", "Peer", "Ratio", "Target"], rows)


if __name__ == "__main__":
    main()
