"""Less weight for the subjects whose maps are noisier.

A subject's noise level is the part of its map that the other subjects' maps cannot predict. No
change of signs alters that, so a test by flips stays exact. And it leaves out an effect that the
subjects share: in their plain mean squares, such an effect would favour the subjects whose noise
opposes it, and so bias the elements that have no effect.
"""

import numpy as np

_POWERS = np.array([0, 0.25, 0.5, 0.75, 1])
# A weighted fit costs a second pass over the data, which a smaller gain in variance does not repay.
_LEAST_GAIN = 0.03
# Around the median, so that a few quiet subjects cannot become the whole study.
_LEVELS = 0.25, 100.0
# Each half of the elements must far outnumber the subjects whose maps predict one another.
ELEMENTS_PER_SUBJECT = 10


def _levels(gram: np.ndarray) -> np.ndarray:
    sizes, vectors = np.linalg.eigh(gram)
    # The nuisance leaves empty directions, along which any map would seem perfectly predicted.
    sizes = np.where(
        sizes > 1e-5 * sizes.mean(), sizes, np.median(sizes[sizes > 1e-5 * sizes.mean()])
    )
    levels = 1 / (vectors**2 @ (1 / sizes))
    return np.clip(levels / np.median(levels), *_LEVELS)


def learn_weights(rows: np.ndarray, most_power: float) -> tuple[np.ndarray, float]:
    """Each subject's weight, and the power of 1 / noise level that it is; 0 for equal weights.

    `rows` is (elements x subjects) without the nuisance, each of length 1. The power is the one
    with which the levels in one half of the elements give the least variance in the other.
    """
    grams = [half.T @ half for half in np.array_split(rows.astype(np.float64), 2)]
    powers = _POWERS[most_power >= _POWERS]
    variances = np.zeros(powers.size)
    for learned, tried in (grams, grams[::-1]):
        weights = _levels(learned) ** -powers[:, None]
        variances += weights**2 @ np.diag(tried) / weights.sum(axis=1) ** 2
    power = powers[variances.argmin()] if variances.min() < (1 - _LEAST_GAIN) * variances[0] else 0
    weights = _levels(grams[0] + grams[1]) ** -power
    return weights / weights.mean(), float(power)
