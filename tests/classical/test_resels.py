import itertools

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis.extra.numpy import arrays
from scipy import ndimage

import fwerbayes as fb
from fwerbayes.classical import resel_counts

SIGMA_PER_FWHM = 1 / np.sqrt(8 * np.log(2))


def smooth_noise(shape, count, fwhm, seed=0):
    noise = np.random.default_rng(seed).standard_normal((*shape, count), np.float32)
    return ndimage.gaussian_filter(noise, [*np.multiply(fwhm, SIGMA_PER_FWHM), 0], mode="wrap")


def naive_resels(mask, fwhm):
    """Adds up the intrinsic volumes of every open point, edge, face and cube."""
    counts, inside = np.zeros(4), set(map(tuple, np.argwhere(mask)))
    for corner, extent in itertools.product(inside, itertools.product((0, 1), repeat=3)):
        steps = np.ndindex(*np.add(extent, 1))
        if all(tuple(np.add(corner, step)) in inside for step in steps):
            sides = 1 / fwhm[np.flatnonzero(extent)]
            for d in range(sides.size + 1):
                volume = sum(np.prod(chosen) for chosen in itertools.combinations(sides, d))
                counts[d] += (-1) ** (sides.size - d) * volume
    return counts


def flat_mesh(size, spacing):
    index = np.arange(size * size).reshape(size, size)
    a, b, c, d = (index[i : size - 1 + i, j : size - 1 + j].ravel() for i, j in np.ndindex(2, 2))
    points = np.argwhere(np.ones((size, size, 1))) * spacing
    return points, np.vstack([np.column_stack([a, b, c]), np.column_stack([b, c, d])])


@given(arrays(bool, (4, 3, 4)))
def test_resel_counts_follow_their_definition(mask):
    fwhm = np.array([2.0, 3.5, 5])
    np.testing.assert_allclose(resel_counts(mask, fwhm), naive_resels(mask, fwhm), atol=1e-12)


def test_a_box_has_its_known_counts():
    counts = resel_counts(np.ones((5, 7, 13), bool), np.array([2.0, 2, 3]))
    np.testing.assert_allclose(counts, [1, 2 + 3 + 4, 6 + 8 + 12, 24])


@pytest.mark.parametrize(
    ("fwhm", "count"), [((3, 3, 3), 11), ((8, 8, 8), 11), ((3, 5, 8), 11), ((6, 4, 3), 40)]
)
def test_smoothness_is_recovered(fwhm, count):
    sizes, shape = np.array([2.0, 2.5, 3]), np.multiply(fwhm, 9)
    image = nib.Nifti1Image(smooth_noise(shape, count, fwhm), np.diag([*sizes, 1]))
    found = fb.correct(fb.fit(image)).values("fwhm")
    np.testing.assert_allclose(found, sizes * fwhm, rtol=0.04)


def test_a_slice_is_two_dimensional():
    image = nib.Nifti1Image(smooth_noise((60, 1, 60), 20, (4, 0, 4)), np.eye(4))
    result = fb.correct(fb.fit(image), cluster_p=0.01)
    np.testing.assert_allclose(result.values("fwhm"), [4, np.nan, 4], rtol=0.05)
    np.testing.assert_allclose(result.values("resels"), [1, 59 / 2, (59 / 4) ** 2, 0], rtol=0.08)
    assert 0.05 < result.values("p_fwe_cluster").min() < 1


def test_rough_or_identical_neighbours_give_finite_results():
    rng = np.random.default_rng(0)
    rough = fb.correct(fb.fit(nib.Nifti1Image(rng.normal(size=(9, 9, 9, 12)), np.eye(4))))
    assert rough.values("threshold_peak") == rough.values("threshold_bonferroni")
    copies = np.broadcast_to(rng.normal(size=12), (5, 5, 5, 12)).copy()
    same = fb.correct(fb.fit(nib.Nifti1Image(copies, np.eye(4))))
    np.testing.assert_allclose(same.values("p_fwe_peak"), same.values("p_uncorrected"), rtol=0.01)


def test_a_flat_mesh_has_the_resels_of_a_slice():
    data, mesh = smooth_noise((70, 70, 1), 12, (5, 5, 0)).reshape(-1, 12).T, flat_mesh(70, 2.0)
    expected = [1, 2 * 69 / 5, (69 / 5) ** 2, 0]
    fitted = fb.correct(fb.fit(data, mesh=mesh), cluster_p=0.01)
    np.testing.assert_allclose(fitted.values("resels"), expected, rtol=0.1)
    assert fitted.values("fwhm") == pytest.approx(10, rel=0.05)
    stated = fb.correct(fitted.values("stat"), df=11, mesh=mesh, fwhm=10)
    np.testing.assert_allclose(stated.values("resels"), expected)
    with_hole = np.arange(70 * 70) != 35 * 70 + 35
    assert fb.correct(data[0], df=9, mesh=mesh, fwhm=10, roi=with_hole).values("resels")[0] == 0


def test_the_cortex_and_the_voxels_of_a_cifti_file_add_up():
    cortex = nib.cifti2.BrainModelAxis.from_mask(np.ones(400), "cortex_left")
    below = nib.cifti2.BrainModelAxis.from_mask(np.ones((8, 9, 7)), "thalamus_left", np.eye(4))
    parts = smooth_noise((20, 20, 1), 12, (4, 4, 0)), smooth_noise((8, 9, 7), 12, (2, 3, 4))
    data, mesh = np.vstack([part.reshape(-1, 12) for part in parts]).T, flat_mesh(20, 1.0)
    order = np.r_[:400, 400 + np.random.default_rng(0).permutation(len(below))]
    axes = nib.cifti2.SeriesAxis(0, 1, 12), (cortex + below)[order]
    model = fb.fit(nib.Cifti2Image(data[:, order], axes), mesh=mesh)
    apart = fb.fit(data[:, :400], mesh=mesh), fb.fit(nib.Nifti1Image(parts[1], np.eye(4)))
    expected = sum(fb.correct(each).values("resels") for each in apart)
    np.testing.assert_allclose(fb.correct(model).values("resels"), expected, rtol=1e-5)
    with pytest.raises(fb.InputError, match="mixture"):
        fb.correct(model, cluster_p=0.001)
