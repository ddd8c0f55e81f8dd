import itertools

import nibabel as nib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, stats

import fwerbayes as fb
from fwerbayes.classical.discoveries import true_discoveries


def simes_rejects(p, alpha):
    return bool(np.any(np.sort(p) * len(p) <= alpha * np.arange(1, len(p) + 1)))


def closed_testing(p, members, alpha):
    """The members, less the most of them that lie in a set which Simes's test does not reject."""
    sets = (s for size in range(len(p) + 1) for s in itertools.combinations(range(len(p)), size))
    return len(members) - max(
        len(members & {*s}) for s in sets if not simes_rejects(p[[*s]], alpha)
    )


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2)), min_size=1, max_size=8))
def test_the_bounds_are_those_of_closed_testing(rows):
    # Binary fractions, so that ties with the critical values are exact.
    p, labels = np.array(rows).T[0] / 128, np.array(rows).T[1]
    sets = [set(np.flatnonzero(labels == label)) for label in range(1, labels.max() + 1)]
    assert true_discoveries(p, labels, 0.25).tolist() == [closed_testing(p, s, 0.25) for s in sets]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("cluster_p", "alpha"), [(None, 0.05), (0.01, 0.1)])
def test_the_bounds_equal_nilearns(cluster_p, alpha):
    from nilearn.glm import cluster_level_inference

    z = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(24, 24, 24)), 1.2)
    z /= z.std()
    z[3:10, 3:10, 3:10] += 3.5
    z[14:20, 12:22, 14:19] += 2.5
    image, mask = (nib.Nifti1Image(values, np.eye(4)) for values in (z, np.ones_like(z)))
    result = fb.correct(
        image, kind="z", alternative="greater", alpha=alpha, cluster_p=cluster_p, fwhm=2.8
    )
    expected = cluster_level_inference(image, mask, stats.norm.isf(cluster_p or 0.001), alpha)
    found = result.img("true_discovery_share").get_fdata()
    np.testing.assert_allclose(found, expected.get_fdata(), atol=1e-7)
    assert 0 < result.clusters()["true_discovery_share"][0] < 1
