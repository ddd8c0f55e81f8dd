"""What can be said of clusters: discovery bounds, and random field p-values on request."""

from dataclasses import dataclass

import numpy as np

from fwerbayes.classical.discoveries import true_discoveries
from fwerbayes.classical.elements import Tests, Variables
from fwerbayes.classical.fields import RandomField
from fwerbayes.errors import InputError
from fwerbayes.multiplicity import adjust
from fwerbayes.topology import Neighbours, label_clusters


@dataclass(frozen=True)
class Clusters:
    """The connected sets of one sign at or above the `forming` height, labelled from 1."""

    tests: Tests
    neighbours: Neighbours
    forming: float
    labels: np.ndarray

    @classmethod
    def form(cls, tests: Tests, neighbours: Neighbours, tail: float) -> "Clusters":
        forming = float(tests.height_at(tail))
        signs = np.where(tests.estimate.stat < 0, -1, 1) * (tests.height >= forming)
        return cls(tests, neighbours, forming, label_clusters(signs, neighbours))

    def _totals(self, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.labels, weights)[1:]

    def _spread(self, values: np.ndarray, background: float) -> np.ndarray:
        return np.append(background, values)[self.labels]

    def bounds(self, surviving: np.ndarray, alpha: float) -> Variables:
        shares = true_discoveries(self.tests.p, self.labels, alpha) / self._totals()
        return {
            "cluster": self.labels,
            "cluster_threshold": self.tests.statistic_at(self.forming),
            "n_surviving": self._spread(self._totals(surviving), 0),
            "true_discovery_share": self._spread(shares, 0),
        }

    def local_maxima(self) -> np.ndarray:
        """The members that no neighbour in the same cluster exceeds."""
        members = np.flatnonzero(self.labels)
        return self.neighbours.local_maxima(members, self.tests.height, self.labels)

    def p_values(self, field: RandomField, resel_size: float) -> Variables:
        if not field.has_clusters_at(self.forming):
            raise InputError(
                f"Random field theory has no cluster p-values at a height of {self.forming:.3g} "
                "with this mask and these degrees of freedom. Give a smaller cluster_p, such as "
                "0.001, or use permute."
            )
        extents = self._totals(self.neighbours.element_sizes) / resel_size
        uncorrected = field.extent_p(extents, self.forming)
        peaks, peak_fdr = self.local_maxima(), np.ones(self.labels.size)
        peak_fdr[peaks] = adjust(field.height_p(self.tests.height[peaks], self.forming), "bh")
        return {
            "p_uncorrected_cluster": self._spread(uncorrected, 1),
            "p_fwe_cluster": self._spread(field.cluster_p(extents, self.forming), 1),
            "p_fdr_cluster": self._spread(adjust(uncorrected, "bh"), 1),
            "p_fdr_peak": peak_fdr,
            "p_set": field.set_p(extents.size, self.forming),
        }
