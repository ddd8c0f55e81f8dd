"""The checked inputs that every analysis starts from."""

import math
from collections.abc import Collection
from itertools import compress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.errors import InputError, listing
from phylo.alignment import Alignment
from phylo.builder import TreeBuilder
from phylo.constraints import Constraint
from phylo.criterion import Criterion
from phylo.formats import as_tree, read_alignment
from phylo.parsimony import Parsimony


def as_criterion(criterion: Any) -> Criterion:
    """Parsimony for None, and a `TreeBuilder` for a function."""
    if criterion is None:
        return Parsimony()
    if isinstance(criterion, type) and hasattr(criterion, "prepare"):
        criterion = criterion()
    if isinstance(criterion, Criterion):
        return criterion
    if callable(criterion):
        return TreeBuilder(criterion)
    shown = repr(criterion) if isinstance(criterion, str) else f"<{type(criterion).__name__}>"
    raise InputError(
        f"criterion={shown} is not allowed. Give Parsimony(), Likelihood(model), "
        "Distance(model), or a function that builds a tree from an alignment and site weights."
    )


def analysable(alignment: Any, partitions: Any = None, *, allow_empty: bool = False) -> Alignment:
    """Whatever a user gave as an alignment, checked, with its taxa sorted by name.

    A taxon with no data fits anywhere, so no branch could have support. That is refused unless
    the tree is given, which `allow_empty` says.
    """
    data = read_alignment(alignment, partitions)
    if data.unsupported:
        raise InputError(
            f"The alignment's file asks for {'; '.join(data.unsupported)}, which no analysis here "
            "can honour. Remove that from the file."
        )
    if data.n_taxa < 3:
        raise InputError(f"The alignment has {data.n_taxa} taxa. A tree needs at least 3.")
    if not data.weights.any():
        raise InputError("Every site of the alignment is excluded. Include some.")
    empty = data.empty_taxa
    if empty.any() and not (empty.all() or allow_empty):
        raise InputError(
            f"These taxa have no data at any included site: {listing(compress(data.taxa, empty))}. "
            "They fit anywhere in a tree. Leave them out with alignment.without_empty_taxa()."
        )
    return data.sorted_by_name()


def as_constraint(constraint: Any, taxa: tuple[str, ...], without: Any = None) -> Constraint | None:
    """From a tree of some or all taxa, a clade's names, or a list of clades."""
    if constraint is None and without is None:
        return None
    if isinstance(constraint, Collection | None) and not isinstance(constraint, str):
        items = [] if constraint is None else list(constraint)
        one = constraint is not None and all(isinstance(item, str) for item in items)
        found = Constraint.of_clades([items] if one else items, taxa)
    else:
        found = Constraint.of_backbone(as_tree(constraint), taxa)
    return found if without is None else found.lacking(without, taxa)


def site_weights(alignment: Alignment, weights: ArrayLike | None) -> np.ndarray:
    """A user's weights, times the alignment's own."""
    if weights is None:
        return alignment.weights
    try:
        values = np.asarray(weights, np.float64)
    except (TypeError, ValueError):
        values = np.array(math.nan)
    if values.shape != (alignment.n_sites,) or not (np.isfinite(values) & (values >= 0)).all():
        raise InputError(
            f"weights must be {alignment.n_sites} finite numbers of at least 0, one for each site."
        )
    return np.asarray(values * alignment.weights)
