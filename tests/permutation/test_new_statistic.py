"""A statistic that this file alone defines gets all that the package's own get."""

import nibabel as nib
import numpy as np
from scipy import ndimage

import fwerbayes as fb
from fwerbayes.permutation import Clusters, MapStatistic, Tfce, Voxel
from fwerbayes.resampling import Draws
from fwerbayes.results.variable import max_statistic_variables
from tests import naive

SHAPE = (9, 8, 7)


class LocalMean(MapStatistic):
    name = "local"
    variables = max_statistic_variables(
        "local", "local mean", "Local mean FWE", method="The statistic was averaged over a cube"
    )

    def scores(self, maps):
        means = ndimage.uniform_filter(maps.values.reshape(-1, *SHAPE), (1, 3, 3, 3))
        return {"local": np.abs(means).reshape(maps.values.shape)}


def study():
    volumes = naive.smooth_noise(12, SHAPE)
    volumes[:4, :4, :4] += 2
    return volumes.reshape(-1, 12).T, fb.fit(naive.image(volumes))


def test_p_values_summary_maps_and_report(tmp_path):
    data, model = study()
    result = fb.permute(model, statistics=LocalMean(), n_resamples=100)
    draws = Draws(model.shuffles([0]).scheme, 100, 0).between(0, 100)
    t = naive.freedman_lane(data, np.ones((12, 1)), [1], draws).reshape(-1, *SHAPE)
    scores = np.abs([ndimage.uniform_filter(each, 3).ravel() for each in t])
    expected = (scores.max(axis=1)[:, None] >= scores[0]).mean(axis=0)
    np.testing.assert_array_equal(result.values("p_fwe_local"), expected)
    assert f"{(expected <= 0.05).sum()} voxels survive" in str(result)
    assert "Local mean FWE" in str(result) and len(result.clusters()) == 1
    result.save(tmp_path / "out")
    saved = nib.load(tmp_path / "out/c1_p_fwe_local.nii.gz").get_fdata()
    np.testing.assert_allclose(saved.ravel(), expected, rtol=1e-6)
    fb.report([fb.load(tmp_path / "out")], tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "Local mean FWE" in page and "averaged over a cube" in page


def test_statistics_with_their_own_settings_share_one_pass():
    model = study()[1]
    extent = Clusters(threshold=2, connectivity=26, measures=("extent",))
    mass = Clusters(threshold=3, connectivity=18, measures=("mass",))
    together = fb.permute(model, statistics=[Voxel(), extent, mass, Tfce(e=1)], n_resamples=50)
    for name, options in {
        "null_extent": {"cluster_threshold": 2, "connectivity": 26},
        "null_mass": {"cluster_threshold": 3, "connectivity": 18},
        "null_tfce": {"tfce_e": 1},
    }.items():
        alone = fb.permute(model, n_resamples=50, **options)
        np.testing.assert_allclose(together.values(name), alone.values(name), rtol=1e-5)
