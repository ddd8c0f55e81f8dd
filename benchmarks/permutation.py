"""Time per shuffle on the two benchmark studies, beside MNE, nilearn and the tfce package.

A peer's time is the rise from a short run to a longer one, so its start-up is not held against
it, and it gets the better of one job and all cores. Ours is that of a whole `permute` call with
10,000 shuffles. It takes about 90 seconds; name parts to run only those.
"""

import sys
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

import numpy as np
import pandas as pd

import fwerbayes as fb
from benchmarks.common import print_table, seconds, seconds_per_shuffle
from fwerbayes.resampling import available_cores

SMALL, LARGE = 50, 200
CORES = available_cores()
COVARIATES = "age + motion + head + sex + site"
SCORES = [f"score{number}" for number in range(30)]


@cache
def study_of(n):
    return fb.simulate_study(n, effect=0)


@cache
def participants():
    rng, names = np.random.default_rng(0), ["age", "motion", "head", *SCORES]
    return pd.DataFrame(rng.normal(size=(LARGE, len(names))), columns=names).assign(
        group=["patient"] * 70 + ["control"] * 130,
        sex=rng.choice(["F", "M"], LARGE),
        site=rng.choice([*"abcdefgh"], LARGE),
    )


def fit_large(covariates=COVARIATES, **keywords):
    study = study_of(LARGE)
    test = [covariates] if "each" in keywords else [f"group + {covariates}", "group"]
    return fb.fit(study.images, *test, table=participants(), mask=study.mask, **keywords)


@cache
def model_of(n):
    return fit_large() if n == LARGE else fb.fit(study_of(n).images, mask=study_of(n).mask)


def per_shuffle(run, few, many):
    times = []
    for jobs in dict.fromkeys((CORES, 1)):
        run(2 * jobs, jobs)
        rise = seconds(partial(run, many, jobs)) - seconds(partial(run, few, jobs))
        times.append(rise / (many - few))
    return min(times)


def ours(model, statistics="voxel", count=4096):
    run = partial(fb.permute, model, statistics=statistics, device="cpu", progress=False)
    return seconds_per_shuffle(run, count)


@cache
def default_permute(n):
    return ours(model_of(n), None, 700)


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


def nilearn_large(tested, few, many):
    confounds = pd.get_dummies(participants()[COVARIATES.split(" + ")], drop_first=True)
    return nilearn_run(
        study_of(LARGE),
        np.array(tested, float),
        few,
        many,
        confounding_vars=confounds.to_numpy(float),
    )


def tfce_transform(study):
    import tfce

    maps = np.asfortranarray(study.space.image(study.data[:12].T).dataobj)
    runs = (partial(tfce.tfce, maps, connectivity=6, n_jobs=jobs) for jobs in {1, CORES})
    return min(seconds(run, 2) for run in runs) / maps.shape[3]


def one_product():
    """The seconds that one row times the larger study's data takes at sgemm's rate."""
    square = np.ones((3000, 3000), np.float32)
    return seconds(lambda: square @ square, 4) / 3000**3 * study_of(LARGE).data.size


def row(job, mine, peer, theirs):
    """The ratio is how many times as fast we are."""
    mine, theirs, ratio = (
        f"{float(f'{x:.3g}'):g}" for x in (mine * 1e3, theirs * 1e3, theirs / mine)
    )
    return [job, mine, f"{peer}, {theirs}", ratio]


def voxel_rows():
    mine = ours(model_of(SMALL), count=10_000)
    yield row("50 subjects: voxel maximum", mine, "MNE", mne_voxels(study_of(SMALL)))


def cluster_rows():
    from nilearn.maskers import NiftiMasker

    study = study_of(SMALL)
    options = {"masker": NiftiMasker(study.mask).fit(), "threshold": 0.001}
    theirs = nilearn_run(study, np.ones((SMALL, 1)), 10, 70, model_intercept=False, **options)
    mine = ours(model_of(SMALL), "cluster")
    yield row("50 subjects: cluster extent and mass", mine, "nilearn", theirs)


def tfce_rows():
    small, theirs = default_permute(SMALL), tfce_transform(study_of(SMALL))
    yield row("50 subjects: voxel and TFCE, the default", small, "tfce", theirs)
    yield row("200 subjects: voxel and TFCE", default_permute(LARGE), "50 subjects", small)


def covariate_rows():
    mine, tested = ours(model_of(LARGE)), participants()[["group"]] == "patient"
    yield row("200 subjects: voxel maximum", mine, "nilearn", nilearn_large(tested, 6, 46))
    yield row("the same", mine, "one product at sgemm's rate", one_product())
    few, many = (ours(fit_large(" + ".join(SCORES[:count]))) for count in (3, 30))
    yield row("with 30 covariates", many, "with 3", few)


def score_rows():
    mine, job = ours(fit_large(each=SCORES), count=544), "200 subjects: 30 scores as one family"
    yield row(job, mine, "nilearn", nilearn_large(participants()[SCORES], 4, 20))
    yield row("the same", mine, "30 products at sgemm's rate", 30 * one_product())


def welch_rows():
    mine, plain = (
        ours(fit_large("age", variance_groups="group"), count=1024),
        ours(fit_large("age")),
    )
    yield row("200 subjects: `variance_groups` and one covariate", mine, "without groups", plain)


def reading_rows():
    import nibabel as nib

    study, names = study_of(LARGE), [f"sub-{number}" for number in range(LARGE)]
    table = participants().assign(participant_id=names)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(CORES) as pool:
        paths = [Path(folder, f"{name}.nii.gz") for name in names]
        list(
            pool.map(lambda row, path: study.space.image(row).to_filename(path), study.data, paths)
        )
        mine = seconds(lambda: fb.fit(paths, f"group + {COVARIATES}", "group", table=table), 3)
        theirs = seconds(lambda: [np.asarray(nib.load(path).dataobj).ndim for path in paths], 2)
    yield row("read and fit 200 `.nii.gz` files, in all", mine, "nibabel's reading", theirs)


PARTS = {
    "voxel": voxel_rows,
    "cluster": cluster_rows,
    "tfce": tfce_rows,
    "covariates": covariate_rows,
    "scores": score_rows,
    "welch": welch_rows,
    "reading": reading_rows,
}


def main():
    warnings.simplefilter("ignore")
    print(f"{study_of(SMALL).data.shape[1]:,} voxels, two-sided, {CORES} cores\n")
    rows = (row for name in sys.argv[1:] or PARTS for row in PARTS[name]())
    print_table(["ms per shuffle", "fwerbayes", "Beside", "Times as fast"], rows)


if __name__ == "__main__":
    main()
