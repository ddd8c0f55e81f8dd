"""Seven runs of FSL's randomise 2.9, repeated from their own command lines."""

import nibabel as nib
import numpy as np
import pytest

import fwerbayes as fb

EXHAUSTIVE = ["one_sample", "two_sample", "paired", "anova", "demean", "variance_smoothing"]


def read(path):
    return np.loadtxt(path) if path.suffix == ".txt" else nib.load(path).get_fdata()


@pytest.fixture
def repeat(reference, randomise, tmp_path, monkeypatch):
    def run(name):
        folder = reference / "neuro" / "randomise" / name
        monkeypatch.chdir(folder)
        # A repeated flag keeps its last value, so nothing is written beside the reference.
        assert randomise(f"{(folder / 'arguments.txt').read_text()} -o '{tmp_path}/out'") == 0
        names = sorted(path.name for path in folder.glob("out_*"))
        assert sorted(path.name for path in tmp_path.iterdir()) == names
        return {name: (read(tmp_path / name), read(folder / name)) for name in names}

    return run


def assert_same_scores(ours, theirs, name):
    """Rounding decides whether a value that lies on a TFCE step or a threshold passes it."""
    close = np.isclose(ours, theirs, rtol=1e-4, atol=1e-4)
    if name.startswith(("out_tfce", "out_cluster")):
        assert np.count_nonzero(~close) <= max(2, 0.02 * np.count_nonzero(theirs)), name
        np.testing.assert_allclose(ours, theirs, rtol=0.03, err_msg=name)
    else:
        assert close.all(), name


@pytest.mark.parametrize("run", EXHAUSTIVE)
def test_exhaustive_runs_give_fsls_numbers(repeat, run):
    files = repeat(run)
    n_shuffles = next(len(ours) for name, (ours, _) in files.items() if name.endswith(".txt"))
    for name, (ours, theirs) in files.items():
        assert ours.shape == theirs.shape, name
        if name.endswith(".txt"):
            assert ours[0] == pytest.approx(theirs[0], rel=0.03 if "tfce" in name else 1e-4)
            assert_same_scores(np.sort(ours), np.sort(theirs), name)
        elif "_corrp_" in name or "_p_" in name:
            shuffles_apart = np.rint(np.abs(ours - theirs) * n_shuffles)
            print(
                name,
                shuffles_apart.max(),
                np.count_nonzero(shuffles_apart),
                np.count_nonzero(theirs),
            )
            # The peak's last TFCE step can carry it past a few shuffles.
            assert shuffles_apart.max() <= (6 if "tfce" in name else 2 * ("vox" in name)), name
            assert np.count_nonzero(shuffles_apart) <= 0.04 * np.count_nonzero(theirs), name
        else:
            assert_same_scores(ours, theirs, name)


def test_the_covariate_runs_null_follows_from_its_shuffles(repeat):
    files = repeat("covariate")
    for number, weights in (1, [1, -1, 0]), (2, [0, 0, 1]):
        assert_same_scores(*files[f"out_tstat{number}.nii.gz"], "out_tstat")
        model = fb.fit("input.nii.gz", "design.mat", weights, mask="../mask.nii.gz", zeros="data")
        for side, rows in enumerate(files[f"out_perm_tstat{number}.txt"]):
            shared = {"shuffle": rows - 1, "alternative": "greater"}
            plain = fb.permute(model, tfce_steps=100, **shared)
            clusters = fb.permute(
                model, statistics="cluster", cluster_threshold=2.3, connectivity=26, **shared
            )
            nulls = {
                "vox": plain.values("null_voxel"),
                "tfce": plain.values("null_tfce") / plain.values("tfce_step_size"),
                "clustere": clusters.values("null_extent"),
            }
            for kind, null in nulls.items():
                name = f"out_{kind}_corrp_tstat{number}.txt"
                assert_same_scores(null, files[name][side], name)
