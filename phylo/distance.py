"""Distances between sequences, as a criterion."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from fwerbayes.errors import InputError, check_choice, listing
from phylo.alignment import Alignment, unique_columns
from phylo.criterion import Effort, Problem, SearchResult
from phylo.inputs import analysable
from phylo.neighbour_joining import balanced_length, joined_tree
from phylo.tree import Tree

MAX_TAXA = 10_000
_MODELS = {"P": "p", "JC": "JC", "JC69": "JC", "K2P": "K2P", "K80": "K2P"}
_CELLS_AT_ONCE = 2**21
_PURINES = 0b0101


@dataclass(frozen=True, repr=False)
class Distance:
    """Neighbour joining. A tree's score is the sum of its branch lengths.

    A pair is compared at the sites where each has one certain state, and is refused if there is
    none. A resample that has lost those sites keeps the pair's distance in the whole data. A pair
    too different for the correction is put at twice the largest other distance.

    Parameters
    ----------
    model : {"JC", "p", "K2P"}
        Corrected for equal rates among all states; the share of sites that differ; or for DNA with
        transitions and transversions apart.

    References
    ----------
    Saitou and Nei (1987). The neighbor-joining method. Molecular Biology and Evolution 4: 406-425.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> phylo.search(alignment, phylo.Distance("K2P")).tree.has_clade(["Ash", "Birch"])
    True
    """

    model: str = "JC"

    def __post_init__(self) -> None:
        object.__setattr__(self, "model", _MODELS.get(str(self.model).upper(), self.model))
        check_choice("model", self.model, ("p", "JC", "K2P"))

    @property
    def higher_is_better(self) -> bool:
        """False: a shorter tree is better."""
        return False

    def prepare(self, alignment: Alignment) -> "DistanceProblem":
        faults = {
            "ordered characters. Use Parsimony()": alignment.ordered[alignment.weights > 0].any(),
            f"more than {MAX_TAXA:,} taxa. Use Parsimony()": alignment.n_taxa > MAX_TAXA,
            "mixed datatypes. Use Distance('p')": self.model != "p" and alignment.alphabets[1:],
            f"{alignment.datatype} data. Use Distance('JC')": self.model == "K2P"
            and alignment.alphabets[0].symbols != "ACGT",
        }
        for fault, found in faults.items():
            if found:
                raise InputError(f"{self!r} cannot honour {fault}.")
        certain = np.where(np.bitwise_count(alignment.states) == 1, alignment.states, 0)
        first, kinds = unique_columns(certain)
        problem = DistanceProblem(alignment, self.model, certain[:, first], kinds)
        problem.require_shared_sites()
        return problem

    def matrix(self, alignment: Any) -> Any:
        """The distance between each two taxa.

        Parameters
        ----------
        alignment : Alignment, path or dict
            Anything that `read_alignment` takes.

        Returns
        -------
        pandas.DataFrame
            By name.

        Examples
        --------
        >>> import phylo
        >>> phylo.Distance("p").matrix({"A": "AAAA", "B": "AAAC", "C": "ACCC"})["A"].tolist()
        [0.0, 0.25, 0.75]
        """
        import pandas as pd

        data = analysable(alignment)
        return pd.DataFrame(self.prepare(data).distances(data.weights), data.taxa, data.taxa)

    def __repr__(self) -> str:
        return f"Distance({self.model!r})"


@dataclass(frozen=True)
class DistanceProblem(Problem):
    """`patterns` is (taxa, patterns), with 0 for an uncertain cell. `kinds` numbers each site's."""

    alignment: Alignment
    model: str
    patterns: np.ndarray
    kinds: np.ndarray
    additive: ClassVar[bool] = False

    def _both_in(self, sets: list[int], weights: np.ndarray, effort: Effort | None) -> np.ndarray:
        """For each pair, the weight of the patterns at which both have states in the same set."""
        n, used = self.alignment.n_taxa, np.flatnonzero(weights)
        sums = np.zeros((n, n))
        for some in np.array_split(used, used.size * n // _CELLS_AT_ONCE + 1):
            cells, roots = self.patterns.take(some, axis=1), np.sqrt(weights[some])
            for states in sets:
                if effort:
                    effort.check()
                inside = (cells & states != 0) * roots
                sums += inside @ inside.T
        return sums

    def _compared(self, weights: np.ndarray, effort: Effort | None = None) -> np.ndarray:
        return self._both_in([2**32 - 1], weights, effort)

    def require_shared_sites(self) -> None:
        """Other taxa cannot tell if two with no site in common are sisters, or how far apart."""
        weights, taxa = np.bincount(self.kinds, self.alignment.weights), self.alignment.taxa
        if self.patterns[:, weights > 0].all(axis=0).any() or not self.patterns.any():
            return
        pairs = np.argwhere(np.triu(self._compared(weights) == 0, 1))
        if pairs.size:
            raise InputError(
                "These pairs of taxa have no site in common, and so no distance: "
                f"{listing((f'{taxa[a]} and {taxa[b]}' for a, b in pairs), 4)}. Leave out one of "
                "each, or use Parsimony() or Likelihood()."
            )

    def distances(self, site_weights: np.ndarray, effort: Effort | None = None) -> np.ndarray:
        distances, compared = self._corrected(site_weights, effort)
        if not compared.all():  # A resample can lose the few sites that a pair has in common.
            whole = self._corrected(self.alignment.weights, effort)[0]
            distances = np.where(compared > 0, distances, whole)
        known = np.isfinite(distances)
        distances[~known] = 2 * distances[known].max(initial=0) or 1
        np.fill_diagonal(distances, 0)
        return np.abs(distances)

    def _corrected(
        self, site_weights: np.ndarray, effort: Effort | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each pair's distance, not finite if it is saturated, and the weight of its sites."""
        weights = np.bincount(self.kinds, site_weights)
        k = max(alphabet.n_states for alphabet in self.alignment.alphabets)
        compared = self._compared(weights, effort)
        with np.errstate(divide="ignore", invalid="ignore"):

            def differing(sets: list[int]) -> np.ndarray:
                # Rounding lets identical rows be exactly alike, and a saturated pair be just that.
                return np.round(1 - self._both_in(sets, weights, effort) / compared, 13) + 0.0

            p = distances = differing([1 << state for state in range(k)])
            if self.model == "JC":
                distances = -(1 - 1 / k) * np.log(np.round(1 - p / (1 - 1 / k), 12))
            elif self.model == "K2P":
                q = differing([_PURINES, _PURINES << 1])
                distances = -np.log(np.round(1 - 2 * p + q, 12)) / 2 - np.log(1 - 2 * q) / 4
        return distances, compared

    def search(self, weights: np.ndarray, effort: Effort) -> SearchResult:
        if effort.constraint is not None:
            raise InputError("Neighbour joining cannot honour a constraint. Use Parsimony().")
        order = effort.rng.permutation(self.alignment.n_taxa)  # Ties go to the first pair.
        distances = self.distances(weights, effort)
        tree, length = joined_tree(self.alignment.taxa, distances, order, effort.check)
        shown = effort.thorough and effort.ties  # Then it must be that of the collapsed tree.
        return SearchResult((tree,), self.score(tree, weights) if shown else length)

    def score(self, tree: Tree, weights: np.ndarray) -> float:
        return balanced_length(tree.unrooted(), self.distances(weights))
