import gzip

import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from scipy import ndimage, stats

import fwerbayes as fb
from fwerbayes.cli import main
from tests import naive

VOLUMES = naive.smooth_noise(8).astype(np.float32) + 0.5
T = stats.ttest_1samp(VOLUMES.astype(float), 0, axis=3).statistic


def t_map(data, **options):
    model = fb.fit(data, **options)
    return model.study.space.image(model.estimate(0).stat).get_fdata()


def saved(tmp_path, volumes=VOLUMES, kind=nib.Nifti1Image, suffix=".nii.gz"):
    paths = [tmp_path / f"s{i}{suffix}" for i in range(volumes.shape[3])]
    for position, path in enumerate(paths):
        kind(volumes[..., position], naive.AFFINE).to_filename(path)
    return paths


def test_bad_voxels_are_left_out_and_change_nothing_else():
    volumes, good = VOLUMES.copy(), np.ones(T.shape, bool)
    volumes[1, 1, 1, 0], volumes[2, 2, 2, 3], volumes[3, 3, 3] = np.nan, np.inf, 7
    volumes[4, 4, 4] = np.repeat([1, 2], 4)
    good[range(1, 5), range(1, 5), range(1, 5)] = False
    design = np.repeat(np.eye(2), 4, axis=0), [1, -1]
    found = fb.permute(fb.fit(naive.image(volumes), *design))
    expected = fb.permute(fb.fit(naive.image(VOLUMES), *design, mask=good))
    assert "2 NaN or infinite, 1 constant, 1 without residual variance" in str(found)
    for name in ("p_fwe_voxel", "p_fwe_tfce"):
        np.testing.assert_array_equal(found.img(name).get_fdata(), expected.img(name).get_fdata())
        assert found.img(name).get_fdata()[1, 1, 1] == 1


def test_zeros_joined_to_the_background_are_missing():
    volumes = np.pad(VOLUMES, [(2, 2)] * 3 + [(0, 0)])
    volumes[2:4, :, :, 0] = 0
    volumes[7, 6, 5, 1] = 0
    result = fb.permute(fb.fit(naive.image(volumes)), statistics="voxel")
    assert result.space.n_elements == 7 * 8 * 7
    assert "112 voxels (22.2%): 112 not covered" in str(result)
    assert result.img("coverage").get_fdata()[[0, 2, 7], 6, 5].tolist() == [0, 7, 8]
    count = lambda data, **options: fb.fit(data, **options).study.space.n_elements  # noqa: E731
    assert count(naive.image(volumes), zeros="data") == 9 * 8 * 7
    assert count(naive.image(volumes), zeros="missing") == 7 * 8 * 7 - 1
    lesions = (volumes > 0.5).astype(np.uint8)
    varying = int((lesions.std(axis=3) > 0).sum())
    assert count(naive.image(lesions)) == varying
    assert count(volumes.reshape(-1, 8).T) == 9 * 8 * 7


@pytest.mark.parametrize(("scale", "offset"), [(1, 10_000), (1e-12, 0), (1e20, 0)])
def test_units_and_offsets_change_no_p_value(scale, offset):
    design = np.repeat(np.eye(2), 4, axis=0), [1, -1]
    found, expected = (
        fb.permute(
            fb.fit(naive.image(values), *design),
            statistics=("voxel", "cluster", "tfce"),
            cluster_p=0.05,
        )
        for values in (VOLUMES.astype(float) * scale + offset, VOLUMES)
    )
    for name in expected.decisions:
        np.testing.assert_array_equal(found.values(name), expected.values(name))


def test_shapes():
    mixed = [naive.image(VOLUMES[..., i : i + 1] if i % 2 else VOLUMES[..., i]) for i in range(8)]
    np.testing.assert_allclose(t_map(mixed), T)
    np.testing.assert_allclose(t_map(naive.image(VOLUMES[:, :, :, None])), T)
    np.testing.assert_allclose(
        t_map([naive.image(VOLUMES[:, :, 0, i]) for i in range(8)]), T[:, :, :1]
    )
    assert fb.permute(fb.fit(naive.image(VOLUMES[:, :, :1]))).img("tfce").shape == (9, 8, 1)


@pytest.mark.parametrize(
    ("kind", "suffix"),
    [
        (nib.Nifti2Image, ".nii"),
        (nib.MGHImage, ".mgz"),
        (nib.Nifti1Pair, ".img"),
        (nib.AnalyzeImage, ".hdr"),
    ],
)
def test_formats(tmp_path, kind, suffix):
    paths = saved(tmp_path, kind=kind, suffix=suffix)
    result = fb.permute(fb.fit(paths), statistics="voxel")
    np.testing.assert_allclose(result.img("stat").get_fdata(), T)
    np.testing.assert_allclose(result.img("stat").affine, nib.load(paths[0]).affine)


def test_scaled_integers_give_float_outputs_with_the_same_space_codes(tmp_path):
    image = naive.image(VOLUMES)
    image.set_data_dtype(np.int16)
    image.set_qform(naive.AFFINE, 1)
    image.set_sform(naive.AFFINE, 4)
    image.to_filename(tmp_path / "all.nii.gz")
    fb.permute(fb.fit(tmp_path / "all.nii.gz"), statistics="voxel").save(tmp_path / "out")
    written = nib.load(tmp_path / "out/c1_stat.nii.gz")
    np.testing.assert_allclose(written.get_fdata(), T, atol=2e-3)
    assert written.get_data_dtype().kind == "f"
    assert (written.header["qform_code"], written.header["sform_code"]) == (1, 4)


@pytest.mark.parametrize(
    "name", ["example4d+orig.HEAD", "example_nifti2.nii.gz", "functional.nii", "test.mgz"]
)
def test_real_files(reference, name):
    path = reference / "neuro/formats" / name
    model, values = fb.fit(path, zeros="data"), nib.load(path).get_fdata()
    np.testing.assert_allclose(
        model.estimate(0).effect, values[model.study.space.mask].mean(axis=1), atol=1e-9
    )


def test_a_file_that_nibabel_cannot_open(reference):
    with pytest.raises(fb.InputError, match="ARzs"):
        fb.fit(reference / "neuro/formats/ARzs_CW_avvr.DEL+orig.HEAD")


def test_grids(tmp_path):
    paths, shifted = saved(tmp_path), naive.AFFINE.copy()
    shifted[0, 3] = 1e-6
    naive.image(VOLUMES[..., 3], shifted).to_filename(paths[3])
    np.testing.assert_allclose(t_map(paths), T)
    with pytest.raises(fb.InputError, match="the mask has the shape"):
        fb.fit(paths, mask=naive.image(np.ones((4, 4, 4))))
    for affine in (naive.AFFINE + np.eye(4, k=3), naive.AFFINE * [-1, 1, 1, 1]):
        naive.image(VOLUMES[..., 3], affine).to_filename(paths[3])
        with pytest.raises(fb.InputError, match=r"s3\.nii\.gz is not on the grid"):
            fb.fit(paths)


def test_bad_files(tmp_path):
    paths = saved(tmp_path)
    with pytest.raises(fb.InputError, match=r"twice.*s0\.nii"):
        fb.fit([*paths, tmp_path / "." / "s0.nii.gz"])
    with pytest.raises(fb.InputError, match=r"no file.*absent"):
        fb.fit([*paths, tmp_path / "absent.nii"])
    paths[2].write_bytes(paths[2].read_bytes()[:-300])
    with pytest.raises(fb.InputError, match=r"s2\.nii\.gz.*truncated"):
        fb.fit(paths)


@pytest.mark.parametrize("shape", [(30_000, 30_000, 300), (600, 600, 600, 1200), (640, 640, 640)])
@pytest.mark.parametrize("suffix", [".nii", ".nii.gz"])
def test_a_header_that_claims_a_terabyte(tmp_path, shape, suffix):
    header = nib.Nifti1Header()
    header.set_data_shape(shape)
    with nib.openers.Opener(tmp_path / f"huge{suffix}", "wb") as file:
        file.write(header.binaryblock + bytes(1000))
    with pytest.raises(fb.InputError, match=r"huge\.nii.*claims"):
        fb.fit(tmp_path / f"huge{suffix}")


def test_a_nilearn_model():
    from nilearn.glm.second_level import SecondLevelModel

    design = pd.DataFrame({"intercept": 1.0, "age": np.arange(8.0) ** 2})
    theirs = SecondLevelModel(mask_img=naive.image(np.ones(T.shape)), smoothing_fwhm=4)
    theirs.fit([naive.image(VOLUMES[..., i]) for i in range(8)], design_matrix=design)
    expected = theirs.compute_contrast("age", output_type="stat").get_fdata()
    np.testing.assert_allclose(t_map(theirs, contrasts="age"), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("kind", "suffix", "stacked"),
    [
        (nib.Nifti1Image, ".nii.gz", False),
        (nib.MGHImage, ".mgz", False),
        (nib.Nifti1Image, ".nii.gz", True),
    ],
)
def test_overwritten_bytes_fail_the_checksum(tmp_path, kind, suffix, stacked):
    paths = saved(tmp_path, VOLUMES, kind, suffix)
    if stacked:
        naive.image(VOLUMES).to_filename(paths[3])
    # Stored, not deflated, so that nothing but the checksum can tell.
    packed = bytearray(gzip.compress(gzip.decompress(paths[3].read_bytes()), 0))
    packed[1000:1004] = b"\0\0\x80\x3f"
    paths[3].write_bytes(packed)
    for options in {"data": paths[3] if stacked else paths}, {"data": paths[:3], "mask": paths[3]}:
        with pytest.raises(fb.InputError, match=f"s3{suffix}( has 8 vol|.*(checksum|CRC))"):
            fb.fit(**options)


@pytest.mark.parametrize("shape", [(163_842, 1, 1), (27_307, 1, 6), (1, 642, 1)])
def test_an_overlay_in_nifti_is_vertices(shape):
    values = np.random.default_rng(0).normal(size=(*shape, 3)).astype(np.float32)
    space = fb.fit(nib.Nifti2Image(values, np.eye(4))).study.space
    assert (space.noun, space.neighbours(6)) == ("vertex", None)
    assert space.image(np.ones(space.n_elements)).shape == shape


def test_a_line_and_a_slice_are_voxels():
    for shape in (300, 1, 1), (107, 1, 60):
        values = np.random.default_rng(0).normal(size=(*shape, 3))
        assert fb.fit(naive.image(values)).study.space.noun == "voxel"


CUBE = np.pad(np.ones((3, 3, 3)), [(3, 3), (2, 3), (2, 2)])


@pytest.mark.parametrize(
    "values",
    [
        ndimage.shift(CUBE, 0.3, order=1),
        ndimage.shift(CUBE, 0.3, order=3),
        80 * ndimage.gaussian_filter(CUBE, 1),
        (255 * ndimage.shift(CUBE, (0.3, 0.2, 0.4), order=1)).round(),
    ],
    ids=range(4),
)
def test_an_interpolated_mask_is_refused(values):
    with pytest.raises(fb.InputError, match="are above 0, and"):
        fb.fit(naive.image(VOLUMES), mask=naive.image(values))
    with pytest.raises(fb.InputError, match="are above 0, and"):
        fb.correct(fb.fit(naive.image(VOLUMES)), roi=naive.image(values))


@pytest.mark.parametrize("values", [0.3 * CUBE, CUBE + 1e-12, CUBE * (4 + VOLUMES[..., 0].clip(0))])
def test_a_mask_may_hold_other_numbers(values):
    model = fb.fit(naive.image(VOLUMES), mask=naive.image(values))
    np.testing.assert_array_equal(model.study.space.mask, CUBE > 0)


@pytest.mark.parametrize("labels", [(1, 2, 3), (17, 17, 53), (1001.0, 2001.0, 0)])
def test_an_atlas_is_no_region(labels):
    atlas = naive.image(CUBE * np.resize(labels, 7))
    with pytest.raises(fb.InputError, match=f"holds the labels '{labels[0]:g}'"):
        fb.correct(fb.fit(naive.image(VOLUMES)), roi=atlas)
    assert fb.fit(naive.image(VOLUMES), mask=atlas).study.space.n_elements in (18, 27)


@pytest.mark.parametrize(("unit", "size"), [("micron", 200), ("meter", 2e-4), ("mm", 0.2)])
def test_units_are_kept(tmp_path, unit, size):
    affine = np.diag([size, size, size, 1])
    image = naive.image(VOLUMES, affine)
    image.header.set_xyzt_units(unit)
    model = fb.fit(image, mask=naive.image(CUBE, affine))
    np.testing.assert_allclose(model.study.space.voxel_sizes, 0.2)
    folder = fb.correct(model, roi=naive.image(CUBE, affine)).save(tmp_path / "out")
    for written in nib.load(folder / "c1_stat.nii.gz"), fb.load(folder).img("stat"):
        assert written.header.get_xyzt_units()[0] == unit
        np.testing.assert_allclose(written.affine, affine)


def test_randomise_keeps_microns(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FSLOUTPUTTYPE", "NIFTI2")
    volumes = naive.smooth_noise(6)
    for name, values in ("all", volumes), ("mask", np.ones(volumes.shape[:3])):
        image = nib.Nifti1Image(values, np.diag([50, 50, 50, 1]))
        image.header.set_xyzt_units("micron")
        image.to_filename(f"{name}.nii")
    with pytest.raises(SystemExit, match="0"):
        main(["randomise", "-i", "all", "-m", "mask", "-o", "out", "-1"])
    assert nib.load("out_tstat1.nii").header.get_xyzt_units()[0] == "micron"
