"""How well a thresholded map agrees with a known truth."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np

from fwerbayes.topology import label_clusters

if TYPE_CHECKING:
    from fwerbayes.results import Result


@dataclass(frozen=True)
class Score:
    """A survivor is false where there is no effect, or where the effect has the other sign.

    `found` is the share of the true effects that survive. A false cluster is a connected set of
    survivors without one true member, which is the error that cluster inference controls.
    """

    found: float
    false_elements: int
    false_clusters: int

    @classmethod
    def of(cls, result: "Result", name: str, truth: np.ndarray, contrast: int = 0) -> Self:
        """Score the map `name`; `truth` has the true effect of each of the result's elements."""
        signs = np.sign(result.values("stat", contrast)) * result.survivors(name, contrast)
        is_signed = result.dataset["kind"][contrast].item() in ("t", "z")
        right = signs * (truth if is_signed else np.abs(truth)) > 0
        labels = label_clusters(
            signs, result.space.neighbours(result.options.get("connectivity", 6))
        )
        return cls(
            float(right.sum() / max(np.count_nonzero(truth), 1)),
            int(np.count_nonzero(signs) - right.sum()),
            int(labels.max() - np.unique(labels[right]).size),
        )
