"""How well a thresholded map agrees with a known truth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from fwerbayes.distributions import SIGNED_KINDS
from fwerbayes.topology import label_clusters

if TYPE_CHECKING:
    from fwerbayes.results import Result


@dataclass(frozen=True)
class Score:
    """How well survivors agree with a known truth.

    Attributes
    ----------
    found : float
        The share of the true effects that survive.
    false_elements : int
        The survivors that have no effect, or an effect of the other sign.
    false_clusters : int
        The connected sets of survivors without one true member. This is the error that cluster
        inference controls.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> from fwerbayes.simulation import Score
    >>> study = fb.simulate_study(20, resolution=10, effect=3)
    >>> result = fb.correct(fb.fit(study.images, mask=study.mask))
    >>> Score.of(result, "p_fwe_peak", study.effects).found > 0
    True
    """

    found: float
    false_elements: int
    false_clusters: int

    @classmethod
    def of(cls, result: "Result", name: str, truth: np.ndarray, contrast: int = 0) -> Self:
        """Score one correction.

        Parameters
        ----------
        result : Result
            Of a simulated study.
        name : str
            The correction, such as "p_fwe_tfce".
        truth : numpy.ndarray
            The true effect of each of the result's elements.
        contrast : int
            The contrast's position.

        Returns
        -------
        Score

        Examples
        --------
        >>> import fwerbayes as fb
        >>> from fwerbayes.simulation import Score
        >>> study = fb.simulate_study(20, resolution=10, effect=3)
        >>> result = fb.correct(fb.fit(study.images, mask=study.mask))
        >>> Score.of(result, "p_fwe_peak", study.effects).false_elements
        0
        """
        signs = np.sign(result.values("stat", contrast)) * result.survivors(name, contrast)
        is_signed = result.kind(contrast) in SIGNED_KINDS
        right = signs * (truth if is_signed else np.abs(truth)) > 0
        labels = label_clusters(signs, result.neighbours)
        return cls(
            float(right.sum() / max(np.count_nonzero(truth), 1)),
            int(np.count_nonzero(signs) - right.sum()),
            int(labels.max() - np.unique(labels[right]).size),
        )
