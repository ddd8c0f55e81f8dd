"""Site log-likelihoods as IQ-TREE, RAxML, TREE-PUZZLE and PAML write them."""

import os
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, read_text
from phylo.alignment import MAX_CELLS


def _puzzle(words: list[str], n_trees: int, n_sites: int) -> np.ndarray:
    """A name and then a value for each site, for each tree."""
    return np.array(words).reshape(n_trees, n_sites + 1)[:, 1:].astype(np.float64)


def _paml(lines: list[list[str]], n_trees: int, n_sites: int, n_patterns: int) -> np.ndarray:
    """For each tree, lines of a pattern's number, count and log-likelihood."""
    rows = np.array([line[1:3] for line in lines if len(line) > 2], np.float64)
    counts, scores = rows.reshape(n_trees, n_patterns, 2).transpose(2, 0, 1)
    if counts[0].sum() != n_sites or n_trees * n_sites > MAX_CELLS:
        raise ValueError("the counts do not add up")
    return np.repeat(scores, counts[0].astype(np.intp), axis=1)


def _read(path: str | os.PathLike[str]) -> np.ndarray:
    lines = [line.split() for line in read_text(path).splitlines() if line.strip()]
    try:
        sizes = [int(word) for word in lines[0]]
        if len(sizes) == 3:
            return _paml(lines[1:], *sizes)
        n_trees, n_sites = sizes
        return _puzzle([word for line in lines[1:] for word in line], n_trees, n_sites)
    except (ValueError, IndexError):
        raise InputError(
            f"{path} is not a whole file of site log-likelihoods from IQ-TREE, RAxML, TREE-PUZZLE "
            "or PAML. If it is an alignment, give the trees to compare too."
        ) from None


def as_site_scores(source: Any) -> np.ndarray:
    """Log-likelihoods by (tree, site), from an array or a file."""
    try:
        table = np.asarray(
            _read(source) if isinstance(source, str | os.PathLike) else source, float
        )
    except (TypeError, ValueError) as error:
        if isinstance(error, InputError):
            raise
        table = np.empty(0)
    if table.ndim != 2 or not table.size or not np.isfinite(table).all():
        raise InputError(
            "Site log-likelihoods must be finite numbers, with a row for each tree and a column "
            "for each site. With an alignment, give the trees to compare too."
        )
    return table
