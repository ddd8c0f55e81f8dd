import nibabel as nib
import numpy as np
import pytest
from scipy import stats

import fwerbayes as fb
from fwerbayes.cli import main


def test_cifti_from_the_command_line_to_its_files(brain, tmp_path):
    data = np.random.default_rng(0).normal(size=(9, len(brain.axis)))
    data[:, brain.axis.volume_mask] += 5
    brain.cifti(data).to_filename(tmp_path / "all.dscalar.nii")
    arguments = "permute", tmp_path / "all.dscalar.nii", "-o", tmp_path / "out"
    with pytest.raises(SystemExit, match="0"):
        main([*map(str, (*arguments, "--mesh", brain.left, "--mesh", brain.right))])
    t, p = (nib.load(tmp_path / "out" / f"c1_{n}.dscalar.nii") for n in ("stat", "p_fwe_tfce"))
    assert p.header.get_axis(1) == brain.axis
    np.testing.assert_allclose(t.get_fdata()[0], stats.ttest_1samp(data, 0).statistic, atol=1e-4)
    np.testing.assert_array_equal(p.get_fdata()[0] <= 0.05, brain.axis.volume_mask)
    (cluster,) = fb.load(tmp_path / "out").clusters().itertuples()
    assert (cluster.structure, cluster.volume_mm3) == ("ThalamusLeft", pytest.approx(216))


def test_extent_is_area_whatever_the_meshs_size(brain):
    points, triangles = brain.meshes["CortexLeft"]
    data = brain.smooth(8) + 2 * (points[:, 2] > 15)
    small, large = (
        fb.permute(fb.fit(data, mesh=(scale * points, triangles)), cluster_p=0.01)
        for scale in (1, 2)
    )
    np.testing.assert_allclose(large.values("null_extent"), 4 * small.values("null_extent"))
    np.testing.assert_array_equal(large.values("p_fwe_tfce"), small.values("p_fwe_tfce"))
    assert small.clusters("p_fwe_extent")["area_mm2"][0] == pytest.approx(
        2 * np.pi * 30 * 15, rel=0.25
    )
    assert isinstance(small.img("p_fwe_extent"), nib.GiftiImage)


def test_a_fitted_nilearn_surface_model_is_read(brain):
    import pandas as pd
    from nilearn.glm.second_level import SecondLevelModel
    from nilearn.surface import SurfaceImage

    maps = brain.smooth(6)
    images = [SurfaceImage({"left": brain.left}, {"left": row}) for row in maps]
    model = SecondLevelModel().fit(images, design_matrix=pd.DataFrame({"mean": np.ones(6)}))
    t = fb.correct(fb.fit(model)).img("stat").data.parts["left"]
    np.testing.assert_allclose(t, stats.ttest_1samp(maps, 0).statistic, atol=1e-4)


def test_a_skeleton_holds_together_only_through_corners():
    rng, line = np.random.default_rng(0), np.arange(12)
    volumes = np.zeros((12, 12, 12, 8), np.float32)
    volumes[line, line, line] = rng.normal(3, 0.5, (12, 8))
    model = fb.fit(nib.Nifti1Image(volumes, np.eye(4)))
    for connectivity, sizes in (26, [12]), (6, [1] * 12):
        result = fb.permute(model, statistics="tfce", tfce_e=1, connectivity=connectivity)
        assert result.clusters()["size"].tolist() == sizes


@pytest.mark.parametrize("prior", ["mixture", "nonstationary"])
def test_posteriors_on_a_cifti(brain, prior):
    maps = np.random.default_rng(0).normal(size=(14, len(brain.axis)))
    truth = np.where((np.arange(maps.shape[1]) + 10) % maps.shape[1] < 30, 3, 0)
    model = fb.fit(brain.cifti(maps + truth), mesh=[brain.left, brain.right])
    result = fb.posterior(model, prior=prior, n_resamples=100)
    mean, effect = (result.img(name).get_fdata()[0] for name in ("posterior_mean", "effect"))
    assert (result.thresholded().get_fdata()[0] != 0).tolist() == (truth > 0).tolist()
    assert np.mean((mean - truth) ** 2) < 0.5 * np.mean((effect - truth) ** 2)
