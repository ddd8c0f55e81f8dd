import numpy as np
import pytest

import fwerbayes as fb
from fwerbayes.devices import CPU
from fwerbayes.distributions import to_z
from fwerbayes.permutation.z_scale import z_maps
from tests import naive

DESIGN = np.column_stack([np.repeat(np.eye(2), 7, axis=0), np.arange(14) % 5])
CONTRASTS = {"up": [1, -1, 0], "slope": [0, 0, 1], "down": [-2, 2, 0]}


@pytest.mark.parametrize("statistics", [("voxel", "cluster"), ("tfce", "uncorrected")])
def test_contrasts_that_share_a_product_equal_their_analyses_alone(statistics):
    images = naive.image(naive.smooth_noise(14))
    options = {"statistics": statistics, "n_resamples": 60, "alternative": "greater"}
    model = fb.fit(images, DESIGN, CONTRASTS)
    fits = model.shuffled([0, 1, 2], model.shuffles([0, 1, 2]))
    assert [fit.contrasts for fit in fits] == [(0, 2), (1,)]
    together = fb.permute(model, family="contrast", cluster_p=0.05, **options)
    for name, weights in CONTRASTS.items():
        alone = fb.permute(fb.fit(images, DESIGN, weights), cluster_p=0.05, **options)
        for variable in alone.variables:
            np.testing.assert_allclose(
                together.values(variable, name), alone.values(variable), rtol=1e-4, atol=1e-9
            )


@pytest.mark.parametrize(("kind", "df"), [("t", (3,)), ("t", (200,)), ("F", (3, 20))])
def test_interpolated_z_is_exact_to_float32(kind, df):
    values = np.append(0, np.geomspace(1e-9, 1e9, 5001)).astype(np.float32)
    values = np.stack([values, values if kind == "F" else -values])
    expected = to_z(values.astype(float), kind, df)
    expected = np.maximum(expected, 0) if kind == "F" else expected
    np.testing.assert_allclose(z_maps(values, kind, df, CPU), expected, rtol=1e-6, atol=1e-6)


def test_a_region_is_the_analysis_of_its_voxels_alone():
    images, region = naive.image(naive.smooth_noise(14)), np.zeros((9, 8, 7), bool)
    region[2:7, 1:5] = True
    found = fb.permute(fb.fit(images, DESIGN, [1, -1, 0]), roi=region, n_resamples=50)
    expected = fb.permute(fb.fit(images, DESIGN, [1, -1, 0], mask=region), n_resamples=50)
    for name in ("p_fwe_voxel", "p_fwe_tfce"):
        np.testing.assert_array_equal(found.img(name).get_fdata(), expected.img(name).get_fdata())
    assert "Left out" not in str(found) and "140 " in str(found)
