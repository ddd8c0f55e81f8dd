"""Posterior samples from the .p and .t files of MrBayes."""

import os
import re
from collections.abc import Iterable
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from fwerbayes.errors import InputError, listing, read_text
from phylo.bayesian.sample import Posterior
from phylo.formats import as_trees, read_trees
from phylo.formats.scanner import located
from phylo.likelihood.assignment import checked_models
from phylo.tree import Tree

_SUFFIXES = (".p", ".t")


def _paths(sources: Iterable[Any]) -> list[Path]:
    paths = []
    for source in sources:
        if isinstance(source, list | tuple):
            paths += _paths(source)
        elif isinstance(source, str | os.PathLike) and Path(source).name:
            paths.append(Path(source))
        else:
            raise InputError(f"{source!r} is not a file's name. Give MrBayes's .p or .t files.")
    return paths


def _runs_under(prefix: Path) -> list[Path]:
    """The .p files that MrBayes writes for an analysis of this name."""
    pattern = re.compile(re.escape(prefix.name) + r"(?:\.run(\d+))?\.p")
    try:
        matches = [pattern.fullmatch(file.name) for file in prefix.parent.iterdir()]
    except OSError:
        matches = []
    numbered = sorted((int(match[1] or 0), match[0]) for match in matches if match)
    if not numbered:
        raise InputError(
            f"There is no {prefix}.p or {prefix}.run1.p. Give MrBayes's .p or .t files, or the "
            "name that they start with."
        )
    return [prefix.with_name(name) for _, name in numbered]


def _pairs(sources: Iterable[Any]) -> list[tuple[Path, Path]]:
    """Each run's two files: in the order given if there are as many of each, or else by name."""
    files: list[Path] = []
    for path in _paths(sources):
        files += [path] if path.suffix in _SUFFIXES else _runs_under(path)
    if not files:
        raise InputError("There is no file to read. Give MrBayes's .p or .t files.")
    tables, trees = ([f for f in dict.fromkeys(files) if f.suffix == s] for s in _SUFFIXES)
    if len(tables) == len(trees) and not {f.with_suffix(".p") for f in trees} & set(tables):
        return list(zip(tables, trees, strict=True))
    return list(dict.fromkeys((f.with_suffix(".p"), f.with_suffix(".t")) for f in files))


def _read_table(path: Path) -> dict[str, np.ndarray]:
    lines = [line.split() for line in read_text(path).splitlines()]
    rows = [words for words in lines if words and not words[0].startswith("[")]
    if not rows or rows[0][0].lower() != "gen":
        raise InputError(f"{path} has no header that starts with 'Gen'. Give a .p file of MrBayes.")
    header, *rows = rows
    if rows and len(rows[-1]) < len(header):  # A run that is still writing.
        rows.pop()
    try:
        table = np.array(rows, np.float64).reshape(len(rows), len(header))
    except ValueError:
        table = np.array([[np.nan]])
    if not np.isfinite(table).all():
        raise InputError(
            f"{path} does not have {len(header)} numbers in each row. Give it as MrBayes wrote it."
        )
    return dict(zip(header[1:], table.T[1:], strict=True))


def _binary(tree: Tree, path: Path) -> Tree:
    tree = tree.unrooted()
    if tree.n_nodes != 2 * tree.n_taxa - 2 or tree.lengths is None:
        raise InputError(
            f"{path} has a tree with a polytomy or without branch lengths. Give the sampled trees."
        )
    return tree


def read_posterior(*files: Any, model: Any = None, burn_in: float = 0.25) -> Posterior:
    """Read the runs of a MrBayes analysis as chains.

    Before the sample is used on an alignment, its last log-likelihood is computed again, and a
    wrong alignment, partition or model is refused. That includes runs on morphology whose
    characters differ in their number of states.

    Parameters
    ----------
    *files : path
        .p or .t files, each of which brings its partner; or the name that they all start with.
    model : str or dict, optional
        Needed only for what the .p files do not show, such as WAG or a fixed value.
    burn_in : float
        The share of each run that is dropped. Runs are then cut to the shortest one's length.

    Returns
    -------
    Posterior
        With a chain for each run.

    Examples
    --------
    >>> import phylo
    >>> from pathlib import Path
    >>> _ = Path("run.p").write_text("Gen LnL TL\\n0 -9 0.4\\n1 -8 0.3\\n")
    >>> _ = Path("run.t").write_text("(A:.1,B:.1,C:.2); (A:.1,B:.1,C:.1);")
    >>> phylo.read_posterior("run.p", burn_in=0).n_samples
    2
    """
    if isinstance(burn_in, bool) or not isinstance(burn_in, Real) or not 0 <= float(burn_in) < 1:
        raise InputError(f"burn_in={burn_in!r} is not allowed. Give a share from 0 to below 1.")
    tables: list[dict[str, np.ndarray]] = []
    runs: list[list[Tree]] = []
    for table_path, tree_path in _pairs(files):
        table = _read_table(table_path)
        trees = read_trees(tree_path)
        with located(str(tree_path)):
            trees = as_trees(trees, runs[0][0].taxa if runs else sorted(trees[0].taxa))
        count = min(map(len, table.values()), default=0)
        if abs(count - len(trees)) > 1 or (tables and list(table) != list(tables[0])):
            raise InputError(
                f"{table_path} ({count} rows of {listing(table, 4)}) does not go with {tree_path} "
                f"({len(trees)} trees) or with the other runs. Give the files of one analysis."
            )
        count = min(count, len(trees))
        kept = slice(int(count * burn_in), count)
        if len(trees[kept]) < 2:
            raise InputError(f"{table_path} has under 2 samples after the burn-in. Run for longer.")
        tables.append({name: column[kept] for name, column in table.items()})
        runs.append([_binary(tree, tree_path) for tree in trees[kept]])
    last = slice(-min(map(len, runs)), None)
    return Posterior(
        runs[0][0].taxa,
        np.array([[tree.parents for tree in trees[last]] for trees in runs]),
        np.array([[tree.lengths for tree in trees[last]] for trees in runs]),
        {name: np.array([table[name][last] for table in tables]) for name in tables[0]},
        checked_models(model),
    )
