import shutil
import subprocess

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from fwerbayes.io import read_mesh, read_observations, read_values
from fwerbayes.io.writing import write_map
from fwerbayes.topology import Sweeper, TfceIntegral, label_clusters

needs_workbench = pytest.mark.skipif(not shutil.which("wb_command"), reason="needs wb_command")


def workbench(*arguments):
    subprocess.run(["wb_command", *map(str, arguments)], check=True)


def enhanced(space, values, e):
    sweeper = Sweeper(space.neighbours(6))
    return sweeper.tfce(values[None, space.mask], TfceIntegral(e=e), "two-sided")[0]


def naive_tfce(values, points, triangles, e):
    areas = np.zeros(len(points))
    for corners in triangles:
        a, b, c = np.linalg.norm(points[corners] - points[np.roll(corners, 1)], axis=1).tolist()
        s = (a + b + c) / 2
        areas[corners] += np.sqrt(s * (s - a) * (s - b) * (s - c)) / 3
    ends = triangles.ravel(), np.roll(triangles, 1, axis=1).ravel()
    touching = coo_array((np.ones(triangles.size), ends), (len(points),) * 2).tocsr()
    scores, below = np.zeros(len(points)), 0.0
    for height in np.unique(values[values > 0]).astype(float):
        above = np.flatnonzero(values >= height)
        labels = connected_components(touching[above][:, above], directed=False)[1]
        scores[above] += np.bincount(labels, areas[above])[labels] ** e * (height**3 - below**3) / 3
        below = height
    return scores


@pytest.mark.parametrize("e", [0.5, 1.0])
def test_tfce_is_the_integral_over_area(brain, e):
    values, mesh = brain.smooth(1)[0], brain.meshes["CortexLeft"]
    space = read_observations(values[None], mesh=mesh).space
    expected = naive_tfce(values, *mesh, e) + naive_tfce(-values, *mesh, e)
    np.testing.assert_allclose(enhanced(space, values, e), expected, rtol=1e-4, atol=1e-6)


@needs_workbench
def test_areas_and_tfce_agree_with_workbench(brain, tmp_path):
    values, inside = brain.smooth(1)[0], brain.meshes["CortexLeft"][0][:, 2] < 15
    data, roi, out = (tmp_path / f"{name}.func.gii" for name in ("data", "roi", "out"))
    brain.gifti(values).to_filename(data)
    brain.gifti(inside).to_filename(roi)
    workbench("-surface-vertex-areas", brain.left, out)
    np.testing.assert_allclose(read_mesh(brain.left).areas, nib.load(out).agg_data(), rtol=1e-4)
    workbench("-metric-tfce", brain.left, data, out, "-roi", roi)
    space = read_observations(data, mesh=brain.left, mask=roi).space
    expected = np.abs(nib.load(out).agg_data()[inside])
    np.testing.assert_allclose(enhanced(space, values, 1.0), expected, rtol=1e-4, atol=1e-6)


@needs_workbench
def test_cifti_clusters_agree_with_workbench(brain, tmp_path):
    values = np.random.default_rng(1).normal(size=(1, len(brain.axis)))
    space = read_observations(brain.cifti(values), mesh=(brain.left, brain.right)).space
    data, out = tmp_path / "data.dscalar.nii", tmp_path / "out.dscalar.nii"
    write_map(space, space.image(values[0]), data)
    surfaces = "-left-surface", brain.left, "-right-surface", brain.right
    workbench("-cifti-find-clusters", data, 0.3, 0, 0.3, 0, "COLUMN", out, *surfaces)
    ours, theirs = (
        label_clusters(1 * (values[0] > 0.3), space.neighbours(6)),
        read_values(space, out),
    )
    # Workbench can split two voxels that share a face, so scipy judges the subcortex.
    below = brain.axis.volume_mask
    voxels, volume = tuple(brain.axis.voxel[below].T), np.zeros(brain.axis.volume_shape, bool)
    volume[voxels] = values[0, below] > 0.3
    theirs[below] = -ndimage.label(volume)[0][voxels]
    assert len(set(zip(ours, theirs, strict=True))) == len(set(ours)) == len(set(theirs)) > 10


def test_structures_stay_apart_and_voxels_count_as_faces(brain):
    image = brain.cifti(np.ones((2, len(brain.axis))))
    space = read_observations(image, mesh=(brain.left, brain.right)).space
    neighbours = space.neighbours(6)
    labels = label_clusters(np.ones(space.n_elements), neighbours)
    assert len(set(zip(labels, brain.axis.name, strict=True))) == labels.max() == 3
    peaks, sizes = (
        np.unique(labels, return_index=True)[1],
        np.bincount(labels, neighbours.sizes)[1:],
    )
    table = space.describe_clusters(peaks, sizes)
    thalamus = list(table["structure"]).index("ThalamusLeft")
    assert table["size"][thalamus] == pytest.approx(27 * 4)
    assert table["volume_mm3"][thalamus] == pytest.approx(27 * 8)
    assert [table[axis][thalamus] for axis in "xyz"] == [2, 2, 2]
