"""The ways in which a user can name sites, and divide them into parts."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, listing
from phylo.taxa import NameIndex

# Site numbers count from 0.
SiteSets = dict[str, np.ndarray]


def _charset(name: str, known: SiteSets) -> np.ndarray:
    number = NameIndex(known).find(name)
    if number is None:
        have = f"Use one of {listing(known, 20)}" if known else "The alignment has none"
        ranges = " For a range give slice(0, 300, 3), or read a partition file."
        raise InputError(f"There is no charset {name!r}. {have}.{ranges * name[:1].isdigit()}")
    return list(known.values())[number]


def site_numbers(which: Any, n_sites: int, known: SiteSets) -> np.ndarray:
    """From names of `known` sets, a slice, a mask, or numbers."""
    if isinstance(which, str):
        return _charset(which, known)
    if isinstance(which, slice):
        return np.arange(n_sites)[which]
    if isinstance(which, np.ndarray) and which.dtype.kind in "biu":
        items: Any = which.ravel()
        numbers = items if items.size else np.empty(0)
    else:
        items = list(which) if isinstance(which, Iterable) else [which]
        if items and all(isinstance(item, str) for item in items):
            return np.unique(np.concatenate([_charset(name, known) for name in items]))
        numbers = np.array([item if np.isscalar(item) else np.nan for item in items])
    if numbers.dtype == bool and numbers.size == n_sites:
        return np.flatnonzero(numbers)
    if numbers.dtype.kind not in "iu" or numbers.min() < 0 or numbers.max() >= n_sites:
        raise InputError(
            f"The sites {listing(items, 4) or '[]'} are not usable. Give a charset's name, or "
            f"whole numbers from 0 to {n_sites - 1}."
        )
    return numbers.astype(np.intp)


def _named_parts(partitions: Any, n_sites: int) -> list[tuple[str, Any]]:
    if isinstance(partitions, Mapping):
        return [(str(name), which) for name, which in partitions.items()]
    if not isinstance(partitions, Iterable):
        remedy = "Give it as criterion=" if hasattr(partitions, "prepare") else "Give charsets"
        raise InputError(f"partitions={partitions!r} is not allowed. {remedy} instead.")
    items = list(partitions)
    if len(items) == n_sites and all(map(np.isscalar, items)) and len(set(items)) < n_sites:
        labels = np.array(items, str)
        return [(label, labels == label) for label in dict.fromkeys(labels.tolist())]
    return [(x if isinstance(x, str) else f"part{n}", x) for n, x in enumerate(items, 1)]


def disjoint_parts(partitions: Any, n_sites: int, known: SiteSets) -> SiteSets:
    """From a list or dict of what `site_numbers` takes, or a label for each site."""
    parts, owner = list[tuple[str, np.ndarray]](), np.full(n_sites, -1)
    for name, which in _named_parts(partitions, n_sites):
        sites = np.unique(site_numbers(which, n_sites, known))
        shared = sites[owner[sites] >= 0]
        if shared.size:
            raise InputError(
                f"The partitions {parts[owner[shared[0]]][0]!r} and {name!r} overlap, first at "
                f"site {shared[0] + 1} (counting from 1). Put each site in only one."
            )
        owner[sites] = len(parts)
        parts.append((name, sites))
    return dict(parts)
