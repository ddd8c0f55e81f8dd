"""Every imaging call, from .nii.gz files to saved results, on studies of many shapes.

Each study runs in a process of its own, so that its peak memory is its own. Shuffle counts are
small; time grows in proportion to them.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import pandas as pd

import fwerbayes as fb
from benchmarks.common import print_table, seconds
from fwerbayes.resampling import available_cores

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


def write_study(folder, n, resolution, effect):
    study, rng = fb.simulate_study(n, resolution=resolution, effect=0), np.random.default_rng(0)
    for number, row in enumerate(study.data):
        study.space.image(row + effect).to_filename(folder / f"sub-{number}.nii.gz")
    table = pd.DataFrame(rng.normal(size=(n, 20)), columns=COVARIATES)
    table["participant_id"] = [f"sub-{number}" for number in range(n)]
    table.assign(group=[*"abcd" * n][:n]).to_csv(folder / "table.csv", index=False)


def timed(times, function, *arguments, **keywords):
    start = time.perf_counter()
    result = function(*arguments, **keywords)
    times.append(f"{time.perf_counter() - start:.1f}")
    return result


def measure(folder, formula, contrasts):
    small = fb.fit(np.random.default_rng(0).normal(size=(8, 4)))
    fb.permute(small, device="cpu"), fb.correct(small), fb.posterior(small, device="cpu")
    times, run = [], {"device": "cpu", "progress": False}
    model = timed(
        times, fb.fit, folder / "*.nii.gz", formula, contrasts, table=folder / "table.csv"
    )
    timed(times, fb.permute, model, statistics=("voxel", "cluster"), n_resamples=2048, **run)
    result = timed(times, fb.permute, model, n_resamples=200, **run)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    allowed = 2.2 * model.residuals.nbytes / 1e9 + 0.5 + 0.1 * available_cores()
    results = [result, timed(times, fb.correct, model)]
    if model.estimate(0).kind == "t":
        results.append(timed(times, fb.posterior, model, n_resamples=200, **run))
    else:
        times.append("")
    with tempfile.TemporaryDirectory() as output:
        timed(times, result.save, output)
        timed(times, fb.load, output)
        timed(times, fb.report, results, Path(output, "report.html"))
    return [*times, f"{peak / 1e9:.2f} ({allowed:.2f})"]


def in_own_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def study_folder(root, shape):
    folder = root / "-".join(map(str, shape))
    if not folder.exists():
        folder.mkdir(parents=True)
        in_own_process(write_study, folder, *shape)
    return folder


def command_rows(root):
    """Each command's first run compiles whatever the commands before it did not."""
    small, usual = (study_folder(root, shape) for shape in ((12, 3, 0.0), USUAL))
    environment = os.environ | {"NUMBA_CACHE_DIR": str(root / "cache")}

    def run(command, folder):
        arguments = [*command.split(), *folder.glob("*.nii.gz"), "-o", tempfile.mkdtemp(dir=root)]
        call = [sys.executable, "-m", "fwerbayes", *arguments]
        return seconds(
            partial(subprocess.run, call, env=environment, check=True, capture_output=True)
        )

    for command in (
        "permute -n 200",
        "permute --statistics voxel,cluster",
        "correct",
        "posterior",
        "compare -n 200",
    ):
        yield [f"`{command}`", *(f"{run(command, folder):.1f}" for folder in (small, small, usual))]


def main(names=(), folder=None):
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(folder or scratch)
        header = ["Study (seconds)", "read and fit", "2,048 cluster shuffles", "200 TFCE shuffles"]
        header += [
            "correct",
            "posterior, 200 shuffles",
            "save",
            "load",
            "report",
            "GB to permute (allowed)",
        ]
        rows = (
            [name, *in_own_process(measure, study_folder(root, shape), *design)]
            for name, (shape, *design) in STUDIES.items()
            if not names or name in names
        )
        print_table(header, rows)
        if not names or "commands" in names:
            header = [
                "Command (seconds)",
                "12 subjects, 3 mm: first run",
                "later runs",
                "50 subjects, 2 mm",
            ]
            print_table(header, command_rows(root))


if __name__ == "__main__":
    main(sys.argv[1:])
