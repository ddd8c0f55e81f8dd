"""What the residuals say of the noise's shape in space."""

from dataclasses import replace

import numpy as np
from scipy import special

from fwerbayes.bayes.fields.graph import Graph
from fwerbayes.bayes.protocol import Evidence
from fwerbayes.devices import CPU, Device
from fwerbayes.errors import InputError
from fwerbayes.spaces import Space
from fwerbayes.topology import SharedNodes

N_BANDS = 32
# More maps than this barely sharpen the noise's spectrum.
_NOISE_MAPS = 64
# A pattern counts if it has this many times the variance of the average direction.
_STANDS_OUT = 2.0
_MOST_PATTERNS = 4
# Half of the prior says that the effect has no part along a pattern, and half that it has one
# with this many times the noise's variance. So what noise can hardly explain is left in.
_EFFECT_VARIANCE = 9.0
# In standard errors: sharp effects must not pass for a pattern.
_LARGEST_SCORE = 4.0
# A filter's series must span the largest hub's eigenvalue, and every element pays for that.
_MOST_NEIGHBOURS = 64


def graph_of(space: Space, device: Device = CPU) -> Graph:
    neighbours = space.neighbours(6)
    if neighbours is None:
        raise InputError(
            f"A spatial prior needs to know which {space.nouns} are neighbours. Fit the model to "
            "images, or give it a mesh or an adjacency, or use prior='mixture'."
        )
    if space.is_graph and (
        isinstance(neighbours, SharedNodes) or np.diff(neighbours.starts).max() > _MOST_NEIGHBOURS
    ):
        raise InputError(
            f"A spatial prior takes graphs with up to {_MOST_NEIGHBOURS} neighbours for each "
            f"{space.noun}, and no connectomes. Use prior='mixture'."
        )
    return Graph.of(neighbours, device)


def _standardised_maps(evidence: Evidence) -> np.ndarray:
    """The residuals; of many observations, random sums of them."""
    residuals = evidence.residuals
    if residuals is None:
        raise InputError(
            "A spatial prior learns the noise's correlation from the residuals, and a map has "
            "none. Give the result of fb.fit, or use prior='mixture'."
        )
    count = residuals.shape[1]
    if count <= _NOISE_MAPS:
        return residuals
    signs = np.random.default_rng(0).choice(np.array([-1, 1], np.float32), (count, _NOISE_MAPS))
    # Dealt by each observation's size, so that the order of the rows does not matter.
    ranks = np.argsort(np.argsort(np.einsum("ij,ij->j", residuals, residuals, dtype=float)))
    return residuals @ signs[ranks] / np.float32(np.sqrt(_NOISE_MAPS))


def noise_maps(evidence: Evidence, unit: float) -> np.ndarray:
    """Columns whose squares add up to the estimates' variances, in multiples of `unit`."""
    errors = evidence.standard_error / unit
    return _standardised_maps(evidence) * errors[:, None].astype(np.float32)


def without_patterns(evidence: Evidence, centre: float) -> Evidence:
    """Take out the few patterns of noise that span the image.

    Much of real fMRI noise is a handful of broad patterns, which a smooth prior would take for an
    effect. The residuals show their shapes and typical sizes, and the map how much of each it has.
    """
    noise = _standardised_maps(evidence)
    if len(noise) < 10 * noise.shape[1]:
        return evidence  # Among few elements, some direction stands out by chance.
    variances, directions = np.linalg.eigh((noise.T @ noise).astype(np.float64))
    typical = variances.sum() / min(variances.size, evidence.df)
    shared = np.flatnonzero(variances > _STANDS_OUT * typical)[-_MOST_PATTERNS:]
    patterns = noise @ directions[:, shared].astype(np.float32)
    scores = np.clip(
        (evidence.effect - centre) / evidence.standard_error, -_LARGEST_SCORE, _LARGEST_SCORE
    )
    # In multiples of each pattern's standard deviation.
    sizes, kept = scores @ patterns / variances[shared], _EFFECT_VARIANCE / (1 + _EFFECT_VARIANCE)
    has_effect = special.expit((kept * sizes**2 + np.log1p(-kept)) / 2)
    removed = patterns @ (sizes * (1 - has_effect * kept))
    doubt = np.minimum(has_effect * kept * (1 + (1 - has_effect) * kept * sizes**2), 1)
    left = noise - (patterns * (1 - np.sqrt(doubt)) @ directions[:, shared].T).astype(np.float32)
    lengths, error = np.linalg.norm(left, axis=1), evidence.standard_error
    return replace(
        evidence,
        effect=evidence.effect - error * removed,
        standard_error=error * lengths / np.linalg.norm(noise, axis=1),
        residuals=left / lengths[:, None],
    )
