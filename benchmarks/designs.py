"""Milliseconds per shuffle for other designs, statistics and spaces, at two sizes.

The ordinary two-group test is there to compare with. It takes about three minutes.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine
from nilearn.datasets import load_fsaverage
from scipy.spatial import KDTree

import fwerbayes as fb
from benchmarks.common import print_table, seconds_per_shuffle
from benchmarks.surfaces import subdivided

# Subjects, voxel size in mm, and how often fsaverage5's triangles are divided.
SIZES = (36, 3, 0), (120, 2, 1)
SLOPES = [f"{sign}x{i}" for i in range(4) for sign in ("", "-", "x0 + ")]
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
        "volume": {"data": study.images, "mask": study.mask},
        "skeleton": {"data": study.images, "mask": study.space.image(sheets.astype(np.float32))},
        "surface": {"data": study.data[:, nearest] + rough, "mesh": (points, triangles)},
    }


def cells(name, spaces, table):
    fitting, options = map(dict, JOBS[name])
    fitting = {"subjects": "none", **spaces[fitting.pop("space", "volume")], **fitting}
    model = fb.fit(table=table, match="position", **fitting)
    extra = ["uncorrected"] * options.pop("uncorrected", False)
    run = partial(fb.permute, model, device="cpu", progress=False, **options)
    for statistics, count in (["voxel"], 4096), (["voxel", "tfce"], 280):
        each = seconds_per_shuffle(partial(run, statistics=statistics + extra), count)
        yield f"{1e3 * each:.2g}"


def main(names):
    studies = [(spaces_of(*size), table_of(size[0])) for size in SIZES]
    header = [f"{n} at {mm} mm: {what}" for n, mm, _ in SIZES for what in ("voxel", "with TFCE")]
    rows = ([name, *(cell for each in studies for cell in cells(name, *each))] for name in names)
    print_table(["ms per shuffle", *header], rows)


if __name__ == "__main__":
    main(sys.argv[1:] or JOBS)
