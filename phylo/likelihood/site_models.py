"""The models of all an alignment's parts, as results hold them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from phylo.likelihood.parts import Part


@dataclass(frozen=True, eq=False, repr=False)
class SiteModels:
    """A model for each part of an alignment. It can be given wherever a model can."""

    parts: tuple[Part, ...]
    n_sites: int

    @property
    def parameters(self) -> dict[str, float]:
        """The values that are set, under MrBayes's names. "m" is a part's relative rate."""
        return {
            qualified(name, p, self.parts): value
            for p in self.parts
            for name, value in (p.model.parameters(p.symbols) | {"m": p.model.rate}).items()
            if value is not None
        }

    def of_sites(self, kept: np.ndarray) -> "SiteModels":
        """The models of the alignment that is left when only the sites of a mask are kept."""
        numbers = np.cumsum(kept) - 1
        parts = (replace(p, sites=numbers[p.sites[kept[p.sites]]]) for p in self.parts)
        return SiteModels(tuple(p for p in parts if p.sites.size), int(kept.sum()))

    def __repr__(self) -> str:
        return describe(self.parts)


@dataclass(frozen=True, eq=False, repr=False)
class FittedModel(SiteModels):
    """Models with every value set.

    n_parameters: how many values were estimated, branch lengths included.
    site_log_likelihoods: unweighted; 0 for a site that was left out.
    n_left_out: how many sites Mkv or +ASC left out, because they are constant or may be.
    """

    n_parameters: int
    site_log_likelihoods: np.ndarray
    n_left_out: int

    def __repr__(self) -> str:
        remark = f" ({self.n_left_out:,} constant site{'s' * (self.n_left_out != 1)} left out)"
        return describe(self.parts) + remark * bool(self.n_left_out)


def describe(parts: Sequence[Part]) -> str:
    if len(parts) == 1:
        return str(parts[0].model)
    rates = (f" at rate {p.model.rate:.4g}" if p.model.rate else "" for p in parts)
    return "; ".join(f"{p.name}: {p.model}{rate}" for p, rate in zip(parts, rates, strict=True))


def qualified(name: str, part: Part, parts: Sequence[Part]) -> str:
    """With several parts, a parameter's name ends in its part's."""
    return f"{name}{{{part.name}}}" if len(parts) > 1 else name
