"""The command's exhaustive p-values against SciPy's, on simulated images with no outside data."""

import nibabel as nib
import numpy as np
import pytest
from scipy import ndimage, stats

FORMING = 2.3


def scores(*samples):
    """The maps of t, cluster extent and cluster mass by FSL's conventions, from SciPy alone."""
    test = stats.ttest_ind(*samples) if len(samples) > 1 else stats.ttest_1samp(*samples, 0)
    t = test.statistic
    labels, _ = ndimage.label(t > FORMING, np.ones((3, 3, 3)))
    sums = (np.bincount(labels.ravel(), weights) for weights in (None, t.ravel()))
    return np.stack([t, *(np.where(labels, total[labels], 0) for total in sums)])


@pytest.mark.parametrize("design", ["-1", "-d groups.mat -t groups.con"])
def test_exhaustive_p_values(randomise, tmp_path, design):
    data = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(9, 9, 8, 7)), [0, 1, 1, 1])
    data[:5, 2:5, 2:5, 2:5] += 0.3
    data = data.astype(np.float32).astype(float)
    nib.Nifti1Image(np.moveaxis(data, 0, -1), np.eye(4)).to_filename("all.nii.gz")
    head = "/NumWaves 2\n/NumPoints {}\n/Matrix\n"
    (tmp_path / "groups.mat").write_text(head.format(9) + "1 0\n" * 5 + "0 1\n" * 4)
    (tmp_path / "groups.con").write_text(head.format(1) + "1 -1\n")
    assert randomise(f"-i all.nii.gz -o out {design} -x -c {FORMING} -C {FORMING} -n 0") == 0

    # SciPy shuffles the subjects' numbers from 1, whose signs are the flips.
    def signed(numbers):
        return data[abs(numbers).astype(int) - 1] * np.sign(numbers)[:, None, None, None]

    nulls = []

    def largest_t(*groups):
        nulls.append(scores(*map(signed, groups)).max(axis=(1, 2, 3)))
        return nulls[-1][0]

    groups = np.split(np.arange(1.0, 10), [] if design == "-1" else [5])
    kind = "samples" if design == "-1" else "independent"
    test = stats.permutation_test(
        groups, largest_t, permutation_type=kind, n_resamples=np.inf, alternative="greater"
    )
    null = np.transpose(nulls[-len(test.null_distribution) :])
    assert null.shape == (3, 512 if design == "-1" else 126)

    observed = scores(*map(signed, groups))
    for name, values, largest in zip(["vox", "clustere", "clusterm"], observed, null, strict=True):
        p = np.mean(largest >= values[..., None] - 1e-9, axis=-1)
        assert p.min() < 0.5 and (name != "vox" or p.min() == pytest.approx(test.pvalue))
        ours = nib.load(f"out_{name}_corrp_tstat1.nii.gz").get_fdata()
        np.testing.assert_allclose(ours, 1 - p, atol=1e-6, err_msg=name)
