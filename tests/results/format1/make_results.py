"""Made results.zip. Run it with release 0.1.0, which saves format 1: it simulates all its data."""

import sys
import tempfile
import zipfile
from pathlib import Path

import nibabel as nib
import numpy as np
import pandas as pd
from nibabel.cifti2 import BrainModelAxis, ParcelsAxis, ScalarAxis
from nilearn.surface import InMemoryMesh, SurfaceImage
from scipy.spatial import ConvexHull

import fwerbayes as fb

rng, N, AFFINE = np.random.default_rng(0), 12, np.diag([3.0, 3, 3, 1])
points = rng.normal(size=(40, 3))
points = (30 * points / np.linalg.norm(points, axis=1)[:, None]).astype(np.float32)
points = points[np.argsort(points[:, 2])]
mesh = points, ConvexHull(points).simplices.astype(np.int32)


def data(count):
    return (rng.normal(size=(N, count)) + 3 * (np.arange(count) < count / 5)).astype(np.float32)


def cifti(axis):
    return nib.Cifti2Image(data(len(axis)), (ScalarAxis([str(i) for i in range(N)]), axis))


def three_ways(model, statistics=None):
    permuted = fb.permute(model, statistics=statistics, n_resamples=40)
    return [permuted, fb.correct(model), fb.posterior(model, n_resamples=40)]


def studies():
    volumes = data(60).T.reshape(5, 4, 3, N)
    volumes[4, 3, 2, 0] = np.nan
    image = nib.Nifti1Image(volumes, AFFINE)
    yield "volume", three_ways(fb.fit(image), ("voxel", "cluster", "tfce", "uncorrected"))
    yield "columns", three_ways(fb.fit(pd.DataFrame(data(5), columns=[*"abcdé"])))
    gifti = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row) for row in data(40)])
    yield "gifti", three_ways(fb.fit(gifti, mesh=mesh))
    for name, kind in ("overlay", nib.MGHImage), ("nifti_overlay", nib.Nifti1Image):
        yield name, three_ways(fb.fit(kind(data(40).T[:, None, None], np.eye(4)), mesh=mesh))
    sides = "left", "right"
    both = SurfaceImage({s: InMemoryMesh(*mesh) for s in sides}, {s: data(40).T for s in sides})
    yield "hemispheres", three_ways(fb.fit(both))
    cortex = BrainModelAxis.from_mask(np.arange(40) < 36, "cortex_left")
    dense = cortex + BrainModelAxis.from_mask(np.ones((2, 2, 2)), "thalamus_left", AFFINE)
    yield "cifti", three_ways(fb.fit(cifti(dense), mesh=mesh))
    parcels = ParcelsAxis.from_brain_models([(f"p{i}", cortex[i::4]) for i in range(4)])
    yield "parcels", three_ways(fb.fit(cifti(parcels)))

    table = pd.DataFrame({"group": [*"ab"] * 6})
    welch = fb.fit(image, "group", ["mean", "b - a"], table=table, variance_groups="group")
    region = np.indices((5, 4, 3))[0] < 3
    yield (
        "welch",
        [fb.permute(welch, n_resamples=40), fb.correct(welch, roi=region, cluster_p=0.01)],
    )
    events = pd.DataFrame({"onset": np.arange(10, 190, 30.0), "duration": 10.0})
    run = fb.fit_timeseries(100 + rng.normal(size=(100, 4)), events, t_r=2)
    yield (
        "timeseries",
        [fb.permute(run, n_resamples=40), fb.posterior(run, prior="gaussian", n_resamples=40)],
    )


with (
    zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_LZMA) as archive,
    tempfile.TemporaryDirectory() as scratch,
):
    for name, results in studies():
        for result in results:
            folder = result.save(Path(scratch, f"{name}-{result.method}"))
            for file in "result.nc", "summary.txt":
                archive.write(folder / file, f"{name}/{result.method}/{file}")
