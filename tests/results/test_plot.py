import matplotlib.pyplot as plt
import nibabel as nib
import numpy as np
import pandas as pd
import pytest
from matplotlib.text import Text
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

import fwerbayes as fb


def drawn(result, *arguments):
    """The figure's texts, and where its red and its blue lie, as shares of its width."""
    plt.switch_backend("agg")
    figure = result.plot(*arguments)
    figure.set_dpi(100)
    figure.canvas.draw()
    pixels = np.asarray(figure.canvas.buffer_rgba()).astype(int)[:-42]  # Without the colour bar.
    shown = [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]
    assert figure.get_figwidth() == 3.5 and min(text.get_size() for text in shown) >= 7
    plt.close(figure)
    warmth = pixels[..., 0] - pixels[..., 2]
    red, blue = (np.nonzero(sign * warmth > 60)[1] / 350 for sign in (1, -1))
    return [text.get_text() for text in shown], red, blue


def test_slices_go_through_the_peaks_with_left_on_the_left():
    z = np.full((12, 12, 12), 0.1)
    z[9:11, 5:7, 2], z[1:3, 5:7, 9] = 7, -6
    affine = nib.affines.from_matvec(np.diag([-4, 4, 4]), (22, -22, -20))
    texts, red, blue = drawn(fb.correct(nib.Nifti1Image(z, affine), kind="z"))
    assert {"z = \N{MINUS SIGN}12", "z = 16", "Peak FWE, alpha 0.05: 8 voxels"} <= set(texts)
    assert red.min() < 0.25 < blue.min() and red.max() < 0.85 < blue.max()
    texts, red, blue = drawn(fb.correct(nib.Nifti1Image(z / 9, affine), kind="z"), "p_fdr_bh")
    assert "FDR (Benjamini-Hochberg), alpha 0.05: nothing survives" in texts
    assert not red.size and not blue.size


def test_a_surface_is_seen_from_both_sides():
    points = np.random.default_rng(0).normal(size=(300, 3))
    points *= 30 / np.linalg.norm(points, axis=1)[:, None]
    z = 0.1 + 7 * (points[:, 0] < -20) - 7 * (points[:, 0] > 20)
    texts, red, blue = drawn(
        fb.correct(z, kind="z", mesh={"left": (points, ConvexHull(points).simplices)})
    )
    assert {"left lateral", "left medial"} <= set(texts)
    assert red.max() < 0.5 < blue.min()


@pytest.mark.parametrize("count", [3, 200])
def test_measures_are_a_matrix_whose_names_stay_text(count):
    z = pd.Series([9.0, *[0.1] * (count - 1)], [f"$\\a{i}$" for i in range(count)])
    texts, red, blue = drawn(fb.correct(z, kind="z"))
    assert red.size and not blue.size and ("$\\a0$" in texts) == (count == 3)


def test_an_oblique_grid_keeps_a_peak_of_one_voxel():
    z = np.full((16, 14, 8), 0.1)
    z[13, 11, 6] = 9
    turned = Rotation.from_euler("xz", [20, 25], degrees=True).as_matrix() * [-2, 2.5, 5]
    affine = nib.affines.from_matvec(turned, (20, -10, -15))
    figure = fb.correct(nib.Nifti1Image(z, affine), kind="z").plot()
    drawn = [image.get_array() for axes in figure.axes for image in axes.images]
    assert sum(np.ma.filled(values, 0).max() == 9 for values in drawn) == 3
    assert "z = 22.6" in [text.get_text() for text in figure.texts]
