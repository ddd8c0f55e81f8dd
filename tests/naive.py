"""The statistics by their definitions, slowly, and small studies to try them on."""

import nibabel as nib
import numpy as np
from scipy import ndimage

AFFINE = np.diag([2.0, 2.0, 2.0, 1.0])


def image(values, affine=AFFINE):
    return nib.Nifti1Image(np.asarray(values), affine)


def smooth_noise(n, shape=(9, 8, 7), seed=0, sigma=1.0):
    """(x, y, z, n), with variance near 1."""
    noise = np.random.default_rng(seed).standard_normal((*shape, n))
    noise = ndimage.gaussian_filter(noise, (sigma, sigma, sigma, 0), mode="wrap")
    return noise / noise.std()


def ols(data, design, contrast):
    """t for a vector and F for a matrix."""
    rows = np.atleast_2d(contrast)
    inverse = np.linalg.pinv(design)
    beta = inverse @ data
    df = len(design) - np.linalg.matrix_rank(design)
    variance = ((data - design @ beta) ** 2).sum(axis=0) / df
    effect, covariance = rows @ beta, rows @ inverse @ inverse.T @ rows.T
    if np.ndim(contrast) == 1:
        return effect[0] / np.sqrt(covariance[0, 0] * variance)
    quadratic = (effect * (np.linalg.pinv(covariance) @ effect)).sum(axis=0)
    return quadratic / np.linalg.matrix_rank(rows) / variance


def welch(data, design, contrast, groups):
    """Winkler et al. 2014, equation 3: v for a vector and G for a matrix."""
    rows, values = np.atleast_2d(contrast), []
    maker = np.eye(len(design)) - design @ np.linalg.pinv(design)
    members = [groups == group for group in np.unique(groups)]
    for y in data.T:
        effect, residual = rows @ np.linalg.pinv(design) @ y, maker @ y
        weights = sum(m * np.diag(maker)[m].sum() / (residual[m] ** 2).sum() for m in members)
        covariance = rows @ np.linalg.pinv(design.T * weights @ design) @ rows.T
        spread = sum(
            (1 - weights[m].sum() / weights.sum()) ** 2 / np.diag(maker)[m].sum() for m in members
        )
        s = len(rows)
        g = effect @ np.linalg.solve(covariance, effect) / (s + 2 * (s - 1) / (s + 2) * spread)
        values.append(np.sign(effect[0]) * np.sqrt(g) if np.ndim(contrast) == 1 else g)
    return np.array(values)


def freedman_lane(data, design, contrast, draws, statistic=ols):
    """The statistic after each shuffle of the nuisance model's residuals."""
    rows = np.atleast_2d(contrast)
    nuisance = design @ (np.eye(design.shape[1]) - np.linalg.pinv(rows) @ rows)
    fitted = (
        nuisance @ np.linalg.pinv(nuisance, rtol=1e-10) @ data
        if np.abs(nuisance).max() > 1e-9
        else 0
    )
    residuals, maps = data - fitted, []
    for draw in draws:
        flips = np.all(np.abs(draw) == 1)
        # A draw rearranges the design's rows, so the data move the opposite way.
        shuffled = residuals * draw[:, None] if flips else residuals[np.argsort(draw)]
        maps.append(statistic(shuffled + fitted, design, contrast))
    return np.array(maps)


def components(volume, connectivity):
    structure = ndimage.generate_binary_structure(3, {6: 1, 18: 2, 26: 3}[connectivity])
    return ndimage.label(volume, structure)[0]


def cluster_maps(volume, threshold, connectivity=6):
    """The extent and the mass of each voxel's cluster, each sign apart."""
    extent, mass = np.zeros(volume.shape), np.zeros(volume.shape)
    for side in (volume, -volume):
        labels = components(side >= threshold, connectivity)
        extent += np.bincount(labels.ravel())[labels] * (labels > 0)
        mass += np.bincount(labels.ravel(), side.ravel())[labels] * (labels > 0)
    return extent, mass


def tfce(volume, connectivity=6, e=0.5, h=2.0):
    """The size of the integral, taken between each pair of successive heights."""
    scores = np.zeros(volume.shape)
    for side in (volume, -volume):
        heights = np.unique(side[side > 0])
        for low, high in zip([0, *heights], heights, strict=False):
            labels = components(side >= high, connectivity)
            extent = np.bincount(labels.ravel())[labels]
            scores += (labels > 0) * extent**e * (high ** (h + 1) - low ** (h + 1)) / (h + 1)
    return scores
