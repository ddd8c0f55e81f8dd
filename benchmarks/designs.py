"""Milliseconds per shuffle for other designs, statistics and spaces, at two sizes, on one core.

The ordinary two-group test is there to compare with. It takes about a minute; name rows to run only
those.
"""

import contextlib
import io
import sys
import tempfile
import time
from concurrent.futures import Executor, Future
from functools import partial

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from nilearn.datasets import load_fsaverage
from scipy.spatial import KDTree

import fwerbayes as fb
from benchmarks.common import print_table
from benchmarks.surfaces import subdivided
from fwerbayes.cli.randomise import command as randomise

# Subjects, voxel size in mm, and how often fsaverage5's triangles are divided.
SIZES = (36, 3, 0), (120, 2, 1)
SLOPES = [f"{sign}x{i}" for i in range(4) for sign in ("", "-", "x0 + ")]
# A time is that of a whole call with so many shuffles, of which one or two blocks are run.
N_SHUFFLES, N_SCREENED, N_MAPS = 10_000, 512, 70
RANDOMISE = "`randomise`, two contrasts"
TWO_GROUPS = {"design": "group + x0", "contrasts": "group"}
# The keywords of `fit` and of `permute`.
JOBS = {
    "two groups and a covariate": (TWO_GROUPS, {}),
    "F test of four groups": ({"design": "site + x0", "contrasts": "site"}, {}),
    "12 contrasts": ({"design": "x0 + x1 + x2 + x3", "contrasts": SLOPES}, {}),
    "a t and an F as one family": ({"design": "site + x0"}, {}),
    "three visits, F test": ({"design": "visit + subject", "subjects": "subject"}, {}),
    "variance groups": (TWO_GROUPS | {"variance_groups": "group"}, {}),
    "pseudo-t": (TWO_GROUPS, {"variance_smoothing": 5}),
    '"uncorrected"': (TWO_GROUPS, {"uncorrected": True}),
    "one hemisphere": (TWO_GROUPS | {"space": "surface"}, {}),
    "a skeleton, 26 neighbours": (TWO_GROUPS | {"space": "skeleton"}, {"connectivity": 26}),
}


def table_of(n):
    rows, rng = np.arange(n), np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(n, 4)), columns=[f"x{i}" for i in range(4)])
    groups = {"group": rows % 5 < 2, "site": rows % 4, "visit": rows % 3, "subject": rows // 3}
    return table.assign(
        **{name: [f"{name}{v:d}" for v in values] for name, values in groups.items()}
    )


def spaces_of(n, resolution, divisions):
    """The keywords that give `fit` its data."""
    study = fb.simulate_study(n, resolution=resolution, effect=0)
    sheets = np.abs(study.data[0]) < 0.3  # Where a smooth field crosses 0.
    mesh = load_fsaverage("fsaverage5")["white_matter"].parts["left"]
    points, triangles = mesh.coordinates, mesh.faces
    for _ in range(divisions):
        points, triangles = subdivided(points, triangles)
    voxels = np.argwhere(study.space.mask)
    nearest = KDTree(apply_affine(study.space.affine, voxels)).query(points)[1]
    rough = 0.05 * np.random.default_rng(0).normal(size=(n, len(points)))
    return {
        "study": study,
        "volume": {"data": study.images, "mask": study.mask},
        "skeleton": {"data": study.images, "mask": study.space.image(sheets.astype(np.float32))},
        "surface": {"data": study.data[:, nearest] + rough, "mesh": (points, triangles)},
    }


class TimedBlocks(Executor):
    """Runs each block at once, and adds up their processor time."""

    seconds = 0.0

    def submit(self, function, *arguments):
        future, start = Future(), time.process_time()
        future.set_result(function(*arguments))
        self.seconds += time.process_time() - start
        return future


def per_shuffle(model, count, **options):
    blocks, start = TimedBlocks(), time.process_time()
    fb.permute(model, n_resamples=count, executor=blocks, device="cpu", progress=False, **options)
    return blocks.seconds / count + (time.process_time() - start - blocks.seconds) / N_SHUFFLES


def randomise_times(study, table):
    """From the files to the outputs. The rise from a short run gives the shuffles' part."""
    design = np.column_stack([pd.get_dummies(table["group"]), table["x0"]])
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        study.stacked().to_filename("all.nii")
        study.mask.to_filename("mask.nii")
        np.savetxt("design.mat", design, header="/Matrix", comments="")
        np.savetxt("design.con", [[1, -1, 0], [-1, 1, 0]], header="/Matrix", comments="")

        def run(flag, count):
            files = "-i all.nii -m mask.nii -d design.mat -t design.con -o out --workers 1"
            start = time.process_time()
            with contextlib.redirect_stdout(io.StringIO()):
                randomise([*files.split(), flag, "-n", str(count)], standalone_mode=False)
            return time.process_time() - start

        times = []
        for flag, count in ("-x", 4 * N_SCREENED), ("-T", 2 * N_MAPS):
            once = min(run(flag, 2) for _ in range(2))
            times.append(once / N_SHUFFLES + (run(flag, count) - once) / (count - 2))
        return times


def times_of(name, spaces, table, is_first):
    if name == RANDOMISE:
        return randomise_times(spaces["study"], table)
    fitting, options = map(dict, JOBS[name])
    fitting = {"subjects": "none", **spaces[fitting.pop("space", "volume")], **fitting}
    model, times = fb.fit(table=table, match="position", **fitting), []
    is_screened = not options.keys() & {"uncorrected", "variance_smoothing"}
    extra, n_contrasts = ["uncorrected"] * options.pop("uncorrected", 0), len(model.contrast_names)
    counts = N_SCREENED if is_screened else 2 * N_MAPS, max(N_MAPS // n_contrasts, 16)
    for statistics, count in zip((["voxel"], ["voxel", "tfce"]), counts, strict=True):
        run = partial(per_shuffle, model, statistics=statistics + extra, **options)
        if is_first:
            run(2)  # Compiles.
        times.append(run(count))
    return times


def cells(name, studies):
    for study in studies:
        for each in times_of(name, *study, study is studies[0]):
            yield f"{float(f'{1e3 * each:.2g}'):g}"


def main(names):
    studies = [(spaces_of(*size), table_of(size[0])) for size in SIZES]
    header = [f"{n} at {mm} mm: {what}" for n, mm, _ in SIZES for what in ("voxel", "with TFCE")]
    rows = ([name, *cells(name, studies)] for name in names)
    print_table(["ms per shuffle", *header], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or [*JOBS, RANDOMISE])
