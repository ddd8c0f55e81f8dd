import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage

import fwerbayes as fb
from fwerbayes.io.zeros import volume_background
from tests import naive

rng = np.random.default_rng(0)
SHAPE = 18, 18, 16
NOISE = ndimage.gaussian_filter(rng.normal(size=(*SHAPE, 10)), (1, 1, 1, 0))
NOISE /= NOISE.std()
GRID = np.indices(SHAPE)[..., None]
BRAIN = (((GRID - 8.5) ** 2).sum(axis=0) < 70)[..., 0]
PATIENTS = np.arange(10) >= 5


def blob(centre, width):
    return np.exp(-((GRID.T - centre).T ** 2).sum(axis=0) / (2 * width**2))


def analysed(volumes, **options):
    data = naive.image(volumes) if isinstance(volumes, np.ndarray) else volumes
    return fb.fit(data, **options).study.space.mask


def without_slab(volumes):
    volumes = volumes.copy()
    volumes[:, :, :4, PATIENTS] = 0
    return volumes


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ((1000 + 50 * NOISE).round().astype(np.int16), np.int16),
        ((120 + 20 * NOISE).round().astype(np.uint8), np.uint8),
        ((12 + NOISE).round().astype(np.int16), np.int16),
        (1000 + 50 * NOISE, np.int16),
        (7 + 3 * NOISE, np.int16),
        (np.exp(NOISE / 2), np.float32),
    ],
)
def test_a_missing_slab_is_no_coverage(tmp_path, values, dtype):
    image = naive.image(without_slab(values * BRAIN[..., None]))
    image.set_data_dtype(dtype)
    image.to_filename(tmp_path / "all.nii.gz")
    expected = BRAIN & (GRID[2, ..., 0] >= 4)
    for mask in None, BRAIN:
        np.testing.assert_array_equal(analysed(tmp_path / "all.nii.gz", mask=mask), expected)


def test_integers_that_are_0_by_chance_are_data():
    assert analysed(np.random.default_rng(1).integers(-9, 10, (6, 6, 6, 12), np.int16)).all()


def grey_matter(centre, depth=0.9):
    return (0.5 + 0.06 * NOISE - depth * blob(centre, 3) * PATIENTS).clip(0) * BRAIN[..., None]


def lesions(sigma):
    centres = rng.uniform(5, 12, (10, 3))
    binary = np.concatenate([blob(centre, 2) > 0.5 for centre in centres], axis=3)
    return ndimage.gaussian_filter(binary * (np.arange(10) > 0) * 1.0, (sigma, sigma, sigma, 0))


@pytest.mark.parametrize(
    ("volumes", "mask"),
    [
        (grey_matter((8, 8, 2)), BRAIN),
        (grey_matter((2, 8, 8), depth=0.6), BRAIN),
        ((1000 * grey_matter((8, 8, 2))).astype(np.int16), BRAIN),
        (lesions(1), None),
        (lesions(0.6), BRAIN),
        (255 * (lesions(0) > 0).astype(np.uint8), None),
        (rng.poisson(0.7, NOISE.shape).astype(np.int16), None),
        (rng.normal(0.2, 1, NOISE.shape).clip(0), None),
    ],
    ids=range(8),
)
def test_values_that_fade_to_zero_are_data(volumes, mask):
    assert (volumes[BRAIN] == 0).any()
    expected = analysed(volumes, mask=mask, zeros="data")
    np.testing.assert_array_equal(analysed(volumes, mask=mask), expected)


def test_atrophy_beside_a_missing_slab():
    found = analysed(without_slab(grey_matter((8, 8, 15))), mask=BRAIN)
    np.testing.assert_array_equal(found, BRAIN & (GRID[2, ..., 0] >= 4))


def test_masks_of_different_sizes_are_no_coverage():
    own = ((GRID - 8.5) ** 2).sum(axis=0) < np.linspace(50, 70, 10)
    np.testing.assert_array_equal(analysed((50 + 5 * NOISE) * own), own.all(axis=3))


def test_zeros_that_cannot_be_told_are_refused():
    volumes = without_slab(1 + 0.05 * NOISE)
    volumes[:, :, 4, PATIENTS] *= 0.6
    with pytest.raises(fb.InputError, match=r"zeros='data'.*zeros='missing'"):
        analysed(volumes)
    assert analysed(volumes, zeros="data").all()
    assert not analysed(volumes, zeros="missing")[:, :, :4].any()


@pytest.mark.parametrize("share", [0, 0.05, 0.4])
def test_the_background_by_definition(share):
    zero = np.pad(~BRAIN | (rng.random(SHAPE) < share), 3, constant_values=True)
    patches = ndimage.label(zero)[0]
    found = volume_background(zero, np.zeros_like(zero))
    np.testing.assert_array_equal(found, patches == patches[0, 0, 0])


def test_a_surface_fades_too():
    side = np.arange(40)
    points = np.array([(x, y, 0) for x in side for y in side])
    corners = (side[:-1, None] * 40 + side[:-1]).reshape(-1, 1)
    mesh = points, np.vstack([corners + np.array([0, 1, 40]), corners + np.array([1, 41, 40])])
    healthy, x = rng.normal(2.5, 0.05, (10, 1600)), points[:, 0]
    for factor, count in ((x - 5.5) / 6, 1600), (x > 5, 1360):
        maps = np.where(PATIENTS[:, None], healthy * np.clip(factor, 0, 1), healthy)
        image = nib.GiftiImage(darrays=[nib.gifti.GiftiDataArray(row.astype("f4")) for row in maps])
        assert analysed(image, mesh=mesh).sum() == count
