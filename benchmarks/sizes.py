"""Every imaging call, from .nii.gz files to saved results, on studies of many shapes.

Each study runs in a process of its own, so that its peak memory is its own. Shuffle counts are
small; time grows in proportion to them. It takes about two minutes; name studies to run only those.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import fwerbayes as fb
from benchmarks.common import print_table
from benchmarks.studies import in_own_process, write_study
from fwerbayes.resampling import available_cores

# Enough for a whole block on each of two workers, which is when memory peaks.
N_CLUSTER, N_TFCE, N_POSTERIOR = 2048, 70, 50
COVARIATES = [f"x{i}" for i in range(20)]
# Subjects, voxel size in mm, and the effect in every voxel.
USUAL = 50, 2, 0.0
STUDIES = {
    "12 subjects, 3 mm": ((12, 3, 0.0), None, None),
    "50 subjects, 2 mm": (USUAL, None, None),
    "F test, 4 groups": (USUAL, "group", "group"),
    "20 covariates": (USUAL, " + ".join(COVARIATES), "x0"),
    "12 contrasts": (
        USUAL,
        " + ".join(COVARIATES[:4]),
        [f"{s}x{i}" for i in range(4) for s in ("", "-", "x0 + ")],
    ),
    "strong signal everywhere": ((50, 2, 3.0), None, None),
    "1 mm": ((50, 1, 0.0), None, None),
    "1,000 subjects": ((1000, 2, 0.0), None, None),
}


def table_of(n):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(n, 20)), columns=COVARIATES)
    return table.assign(participant_id=[f"sub-{i}" for i in range(n)], group=[*"abcd" * n][:n])


def timed(times, function, *arguments, **keywords):
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    times.append(f"{time.perf_counter() - start:.1f}")
    return result


def measure(folder, n, formula, contrasts):
    times, run = [], {"device": "cpu", "progress": False}
    small = fb.fit(np.random.default_rng(0).normal(size=(8, 4)))
    fb.permute(small, **run), fb.correct(small)  # Loads the libraries.
    model = timed(times, fb.fit, folder / "*.nii.gz", formula, contrasts, table=table_of(n))
    timed(times, fb.permute, model, statistics=("voxel", "cluster"), n_resamples=N_CLUSTER, **run)
    result = timed(times, fb.permute, model, n_resamples=N_TFCE, **run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    allowed = 2.2 * model.residuals.nbytes / 1e9 + 0.5 + 0.1 * available_cores()
    results = [result, timed(times, fb.correct, model)]
    if model.estimate(0).kind == "t":
        results.append(timed(times, fb.posterior, model, n_resamples=N_POSTERIOR, **run))
    else:
        times.append("")
    with tempfile.TemporaryDirectory() as output:
        timed(times, result.save, output)
        timed(times, fb.load, output)
        timed(times, fb.report, results, Path(output, "report.html"))
    return [*times, f"{peak / 1e9:.2f} ({allowed:.2f})"]


def rows(root, names):
    for name in names:
        shape, *design = STUDIES[name]
        folder = root / "-".join(map(str, shape))
        if not folder.exists():
            folder.mkdir()
            # A process inherits its parent's peak, so the parent must stay small.
            in_own_process(write_study, folder, *shape)
        yield [name, *in_own_process(measure, folder, shape[0], *design)]


def main(names):
    header = ["Study (seconds)", "read and fit", f"{N_CLUSTER:,} cluster shuffles"]
    header += [f"{N_TFCE} TFCE shuffles", "correct", f"posterior, {N_POSTERIOR} shuffles"]
    header += ["save", "load", "report", "GB to permute (allowed)"]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, rows(Path(scratch), names))


if __name__ == "__main__":
    main(sys.argv[1:] or STUDIES)
