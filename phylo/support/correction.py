"""The correction of a bootstrap proportion by Efron, Halloran and Holmes (1996)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import check_count, listing
from fwerbayes.resampling import (
    MAX_RESAMPLES,
    Arrays,
    Block,
    Bootstrap,
    Draws,
    Job,
    RunKeywords,
    RunOptions,
    Streams,
    run,
)
from phylo.clades import inner_split_of
from phylo.inputs import analysable, as_criterion
from phylo.runs import block_size, for_replicates, thorough_effort
from phylo.support.replicates import Replicates, Units
from phylo.taxa import taxon_numbers
from phylo.tree import Tree

_BISECTIONS = 10
_NORMAL = NormalDist()


@dataclass(frozen=True, repr=False)
class CorrectedSupport:
    """A clade's bootstrap proportion and its correction, from `corrected_support`.

    Attributes
    ----------
    clade : tuple of str
        The names of its taxa.
    proportion, corrected : float
        The share of replicates that have the clade, and the confidence that it is real.
    z0 : float
        The curvature of the clade's boundary, as a normal quantile; 0 where it is flat.
    acceleration : float
        How fast the variance changes on the way to the boundary.
    error : float
        The Monte Carlo standard error of `corrected`. It is NaN, as are `z0` and `acceleration`,
        where there is no correction.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> sizes = {"n_resamples": 50, "n_boundary": 1, "n_second_level": 20}
    >>> phylo.corrected_support(alignment, ["Elm", "Fir"], **sizes).clade
    ('Elm', 'Fir')
    """

    clade: tuple[str, ...]
    proportion: float
    corrected: float
    z0: float = math.nan
    acceleration: float = math.nan
    error: float = math.nan

    def __float__(self) -> float:
        return self.corrected

    def __repr__(self) -> str:
        lines = [f"Clade {listing(self.clade)}", f"  bootstrap proportion  {self.proportion:.3f}"]
        if math.isnan(self.z0):
            return "\n".join([*lines, "No replicate crossed the boundary: there is no correction."])
        lines.append(f"  corrected confidence  {self.corrected:.3f} (error {self.error:.3f})")
        lines += [f"  z0                    {self.z0:.4f}"]
        return "\n".join([*lines, f"  acceleration          {self.acceleration:.4f}"])


def corrected_confidence(z: float, z0: float, acceleration: float) -> float:
    stretch = 1 + acceleration * (z - z0)
    return _NORMAL.cdf((z - z0) / stretch - z0) if stretch > 0 else float(z > z0)


@dataclass(frozen=True)
class _FirstLevel:
    """The share of each replicate's equally good trees that have the split."""

    replicates: Replicates
    split: int

    def share_of(self, trees: Iterable[Tree]) -> float:
        return float(np.mean([self.split in tree.splits() for tree in trees]))

    def share(self, draw: np.ndarray, rng: np.random.Generator, block: Block) -> float:
        return self.share_of(self.replicates.trees(draw, rng, block))

    def __call__(self, block: Block) -> Arrays:
        numbered = enumerate(block.draws, block.start)
        return {"share": np.array([self.share(d, block.stream(i), block) for i, d in numbered])}


@dataclass(frozen=True)
class _SecondLevel:
    """Draw i finds the boundary on the way to replicate `across[i]`, and resamples from there."""

    first: _FirstLevel
    draws: Draws
    across: np.ndarray
    has_clade: bool
    n_resamples: int

    def _boundary(self, far: np.ndarray, rng: np.random.Generator, block: Block) -> np.ndarray:
        low, high = 0.0, 1.0
        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            share = self.first.share(1 + middle * (far - 1), rng, block)
            low, high = (middle, high) if (share > 0.5) == self.has_clade else (low, middle)
        return np.asarray(1 + (low + high) / 2 * (far - 1))

    def __call__(self, block: Block) -> Arrays:
        rng, number = block.draws[0], int(self.across[block.start])
        centre = self._boundary(self.draws.between(number, number + 1)[0], rng, block)
        strata = self.first.replicates.units.strata
        groups = [np.flatnonzero(strata == stratum) for stratum in np.unique(strata)]
        draw, total = np.zeros(centre.size), 0.0
        for _ in range(self.n_resamples):
            for sites in groups:
                draw[sites] = rng.multinomial(sites.size, centre[sites] / centre[sites].sum())
            total += self.first.share(draw, rng, block)
        outwards = (centre - 1) * (1 if self.has_clade else -1)
        skew = (outwards**3).sum() / (6 * (outwards**2).sum() ** 1.5) if outwards.any() else 0.0
        return {"share": np.array([total / self.n_resamples]), "acceleration": np.array([skew])}


def _quantile(shares: np.ndarray, count: int) -> tuple[float, float]:
    """The normal quantile of the mean of `count` replicates, and its standard error."""
    mean = float(np.clip(shares.mean(), 0.5 / count, 1 - 0.5 / count))
    z, variance = _NORMAL.inv_cdf(mean), max(shares.var() / shares.size, mean * (1 - mean) / count)
    return z, math.sqrt(variance) / _NORMAL.pdf(z)


def corrected_support(
    alignment: Any,
    clade: Iterable[str],
    criterion: Any = None,
    *,
    n_resamples: int = 2000,
    n_boundary: int = 40,
    n_second_level: int = 400,
    partitions: Any = None,
    ties: str = "fractional",
    **options: Unpack[RunKeywords],
) -> CorrectedSupport:
    """A clade's bootstrap proportion, corrected for the shape of the region where it is best.

    Replicates that disagree with the data about the clade each lead to a point on its boundary,
    from which more are drawn. The criterion must take fractional weights.

    Parameters
    ----------
    alignment : Alignment, path or dict
        Anything that `read_alignment` takes.
    clade : list of str
        The names of the taxa on one side of a branch.
    criterion : Parsimony, Likelihood, Distance or callable, optional
        How trees are judged; parsimony by default. A function is wrapped in `TreeBuilder`.
    n_resamples : int
        Replicates of the first level.
    n_boundary : int
        The most boundary points.
    n_second_level : int
        Replicates from each.
    partitions : optional
        In place of the alignment's own, as `read_alignment` takes them; ``[]`` for none.
    ties : {"fractional", "strict"}
        As for `bootstrap`. On the boundary ties are the rule, and counting each against the clade
        would pass for curvature and inflate the result.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    CorrectedSupport
        With `proportion`, `corrected` and its Monte Carlo `error`. A proportion of 0 or 1 has no
        correction.

    References
    ----------
    Efron, Halloran and Holmes (1996). Bootstrap confidence levels for phylogenetic trees. PNAS 93:
    13429-13434.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> sizes = {"n_resamples": 100, "n_boundary": 2, "n_second_level": 50}
    >>> 0 < phylo.corrected_support(alignment, ["Elm", "Fir"], **sizes).corrected <= 1
    True
    """
    settings, data = RunOptions.of(**options), analysable(alignment, partitions)
    n_boundary = check_count("n_boundary", n_boundary, 1, MAX_RESAMPLES)
    n_second_level = check_count("n_second_level", n_second_level, 2, MAX_RESAMPLES)
    names = tuple(data.taxa[number] for number in taxon_numbers(clade, data.taxa))
    split, units = inner_split_of(names, data.taxa), Units.of(data)
    draws = Draws(Bootstrap(units.count, units.strata), n_resamples, settings.seed)
    problem = as_criterion(criterion).prepare(data)
    first = _FirstLevel(Replicates(for_replicates(problem, settings), units, ties), split)
    # Every shard needs the whole first level, to know where the boundary lies.
    job = Job("first level", first, draws, block_size(data))
    shares = run(job, replace(settings, shard=None))["share"]
    best = problem.search(data.weights, thorough_effort(settings))
    has_clade = first.share_of(best.trees if ties == "fractional" else [best.consensus()]) > 0.5
    across = np.flatnonzero((shares > 0.5) != has_clade)[:n_boundary]
    proportion = float(shares.mean())
    if not across.size or proportion in (0, 1):
        return CorrectedSupport(names, proportion, proportion)

    second = _SecondLevel(first, draws, across, has_clade, n_second_level)
    streams = Draws(Streams(), across.size, settings.seed + 1)
    found = run(Job("second level", second, streams, 1), settings)
    z, z_error = _quantile(shares, shares.size)
    z0, z0_error = _quantile(found["share"], across.size * n_second_level)
    acceleration = float(found["acceleration"].mean())
    corrected = corrected_confidence(z, z0, acceleration)
    error = _NORMAL.pdf(z - 2 * z0) * math.hypot(z_error, 2 * z0_error)
    return CorrectedSupport(
        names, proportion, corrected, z0=z0, acceleration=acceleration, error=error
    )
