"""The units that are resampled, and the search of one replicate."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from fwerbayes.errors import InputError, check_choice
from fwerbayes.resampling import (
    Arrays,
    Block,
)
from phylo.alignment import Alignment
from phylo.constraints import Constraint
from phylo.criterion import Effort, Problem
from phylo.support.samples import tree_arrays
from phylo.tree import Tree


@dataclass(frozen=True)
class Units:
    """What is resampled. `of_site` numbers each site's unit, and `strata` each unit's partition."""

    of_site: np.ndarray
    strata: np.ndarray
    site_weights: np.ndarray

    @classmethod
    def of(cls, data: Alignment, by: str = "sites") -> "Units":
        check_choice("by", by, ("sites", "genes"))
        included, parts = data.weights > 0, data.part_numbers()
        if by == "sites":
            return cls(np.cumsum(included) - 1, parts[included], data.weights)
        genes = np.unique(parts[included])
        if genes.size < 2 or genes[-1] == len(data.partition):
            raise InputError(
                "Resampling by genes needs at least two, and every site in one. Give them as "
                "partitions=, and drop other sites with alignment.select_sites."
            )
        of_site = np.searchsorted(genes, parts) * included
        return cls(of_site, np.zeros(genes.size, np.intp), data.weights)

    @property
    def count(self) -> int:
        return self.strata.size

    def weights(self, draw: np.ndarray) -> np.ndarray:
        """The weight of each site, from that of each unit."""
        return np.asarray(draw[self.of_site] * self.site_weights)


@dataclass(frozen=True)
class Replicates:
    """Searches of reweighted sites."""

    problem: Problem
    units: Units
    ties: str = "strict"
    constraint: Constraint | None = None

    def __post_init__(self) -> None:
        check_choice("ties", self.ties, ("strict", "fractional"))

    def trees(self, draw: np.ndarray, rng: np.random.Generator, block: Block) -> Iterable[Tree]:
        """The trees that share one replicate."""
        block.stop_if_cancelled()
        each = self.ties == "fractional"
        effort = Effort(
            rng,
            constraint=self.constraint,
            check=block.stop_if_cancelled,
            each_tie=each,
            scored=False,
        )
        found = self.problem.search(self.units.weights(draw), effort)
        return found.trees if each else [found.consensus()]

    def __call__(self, block: Block) -> Arrays:
        numbered = enumerate(block.draws, block.start)
        return tree_arrays([*self.trees(draw, block.stream(i), block)] for i, draw in numbered)
