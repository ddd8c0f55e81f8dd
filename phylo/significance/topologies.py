"""The KH, SH and AU tests of candidate trees, from resampled site log-likelihoods."""

import os
from typing import Any, Unpack

import numpy as np

from fwerbayes.errors import InputError, check_count
from fwerbayes.resampling import (
    Draws,
    Job,
    NullDistribution,
    RunKeywords,
    RunOptions,
    Streams,
    run,
)
from phylo.formats import as_trees
from phylo.formats.site_likelihoods import as_site_scores
from phylo.inputs import analysable
from phylo.likelihood.criterion import as_likelihood
from phylo.likelihood.site_scores import fit_site_scores
from phylo.significance.rell import (
    BLOCK_SIZE,
    MIXES,
    TENTHS,
    TIE,
    Rell,
)
from phylo.significance.result import TestResult

_FEWEST_EVENTS = 50
_MAX_VALUES = 2**28


def _approximately_unbiased(wins: np.ndarray, count: int, scales: np.ndarray) -> float:
    """Fit P(win) = Phi(-d sqrt(r) - c / sqrt(r)) and return Phi(c - d) (Shimodaira 2002)."""
    from scipy.special import ndtr, ndtri

    mixed = (wins > 0) & (wins < count)
    events = min(wins.sum(), (count - wins).sum())
    if np.unique(scales[mixed]).size < 3 or events < _FEWEST_EVENTS:
        return float(wins.mean() / count)
    design, shares = np.column_stack([scales**0.5, scales**-0.5]), wins / count
    z = ndtri((wins + 0.5) / (count + 1))
    for _ in range(50):  # Fisher scoring for a probit regression.
        z = np.clip(z, -7, 7)
        density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
        root = density / np.sqrt(ndtr(z) * ndtr(-z))
        working = z + (shares - ndtr(z)) / density
        fitted = np.linalg.lstsq(design * root[:, None], working * root, rcond=None)[0]
        z, before = design @ fitted, z
        if np.abs(np.clip(z, -7, 7) - before).max() < 1e-6:
            break
    return float(ndtr(fitted[0] - fitted[1]))


def _kh_and_sh(scores: np.ndarray, totals: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each tree against the best other one (KH), and against the maximum over the others (SH)."""
    rows = np.vstack([scores, totals - scores])
    leaders = np.argsort(-rows, axis=1, kind="stable")[:, :2]
    leading = np.take_along_axis(rows, leaders, axis=1)
    kh, sh, nulls = [], [], []
    for tree, own in enumerate(rows.T):
        rival = leaders[0, int(leaders[0, 0] == tree)]
        kh.append(NullDistribution(rows[:, rival] - own, slack=TIE).pvalue)
        # The maximum over the other trees is always one of the two highest in the row.
        family = NullDistribution(
            np.where(leaders == tree, -np.inf, leading) - own[:, None], slack=TIE
        )
        sh.append(family.pvalue)
        nulls.append(family.values)
    return np.array(kh), np.array(sh), np.column_stack(nulls)


def _site_table(
    source: Any, trees: Any, criterion: Any, settings: RunOptions
) -> tuple[np.ndarray, np.ndarray]:
    """Weighted log-likelihoods by (tree, site), and each site's stratum."""
    if trees is None:
        if not isinstance(source, str | os.PathLike) and hasattr(source, "taxa"):
            raise InputError("There are no trees to compare. Give two or more after the alignment.")
        table = as_site_scores(source)
        return table, np.zeros(table.shape[1], np.intp)
    data = analysable(source)
    problem = as_likelihood(criterion).prepare(data)
    table = fit_site_scores(problem, as_trees(trees, data.taxa), settings) * data.weights
    used = table.any(axis=0)
    return table[:, used], data.part_numbers()[used]


def topology_test(
    alignment: Any,
    trees: Any = None,
    criterion: Any = None,
    *,
    n_resamples: int = 10_000,
    **options: Unpack[RunKeywords],
) -> TestResult:
    """Which of some candidate trees do the data reject? The KH, SH and AU tests.

    Parameters
    ----------
    alignment : Alignment, path or array
        An alignment. Or, without `trees`, site log-likelihoods: an array with a row for each tree,
        or a file from IQ-TREE, RAxML, TREE-PUZZLE or PAML.
    trees : path, str or list
        Anything that `read_trees` takes. Each gets its own fit.
    criterion : Likelihood or model, optional
        By default the partition file's models, or else GTR+G, LG+G or Mkv+G by datatype.
    n_resamples : int
        Resamples of the sites, within each partition.
    **options
        `rng` (the seed, 0 by default), `workers`, `executor`, `checkpoint`, `shard` and `progress`.
        Only `rng` changes the result.

    Returns
    -------
    TestResult
        `kh`, `sh` and `au` hold each tree's p-values, as `table` does; `pvalue` is `au`.
        `statistic` is how far each tree is behind the best other one, and `null_distribution` is
        that of the SH test.

    References
    ----------
    Kishino and Hasegawa (1989). Evaluation of the maximum likelihood estimate of the evolutionary
    tree topologies from DNA sequence data. Journal of Molecular Evolution 29: 170-179.

    Shimodaira and Hasegawa (1999). Multiple comparisons of log-likelihoods with applications to
    phylogenetic inference. Molecular Biology and Evolution 16: 1114-1116.

    Shimodaira (2002). An approximately unbiased test of phylogenetic tree selection. Systematic
    Biology 51: 492-508.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> model = phylo.Likelihood("K80")
    >>> trees = [phylo.search(alignment, model, without=c).tree for c in (None, ["Larch", "Maple"])]
    >>> bool(phylo.topology_test(alignment, trees, model, n_resamples=1000).au[1] < 0.05)
    True
    """
    import pandas as pd

    settings = RunOptions.of(**options)
    draws = Draws(Streams(), check_count("n_resamples", n_resamples, 2) - 1, settings.seed)
    table, strata = _site_table(alignment, trees, criterion, settings)
    if len(table) < 2:
        raise InputError(f"A topology test needs at least 2 trees, and there is {len(table)}.")
    if len(table) * draws.count > _MAX_VALUES:
        raise InputError(
            f"{len(table):,} trees by n_resamples={n_resamples:,} is more than the limit of "
            f"{_MAX_VALUES:,} values. Give fewer of either."
        )
    scores = table.sum(axis=1)
    relative = np.ascontiguousarray((table - table[0]).T[np.argsort(strata, kind="stable")])
    task = Rell(relative, np.append(0, np.cumsum(np.bincount(strata))))
    found = run(Job("site resampling", task, draws, BLOCK_SIZE, summed=["wins"]), settings)

    kh, sh, nulls = _kh_and_sh(relative.sum(axis=0), found["totals"])
    n_mixes = MIXES * draws.count
    scales = np.maximum(task.cuts.sum(axis=0)[TENTHS], 1) / max(len(relative), 1)
    au = np.array([_approximately_unbiased(wins, n_mixes, scales) for wins in found["wins"].T])
    columns = {
        "log_likelihood": scores,
        "delta": scores.max() - scores,
        "bp": found["wins"][10 - TENTHS[0]] / n_mixes,
        "kh": kh,
        "sh": sh,
        "au": np.maximum(au, 1 / len(nulls)),
    }
    return TestResult(
        "KH, SH and AU tests",
        "log-likelihood behind the best other tree",
        nulls[0],
        columns["au"],
        nulls,
        details=columns,
        tables={"table": pd.DataFrame(columns).rename_axis("tree")},
        notes=(
            "A small p rejects the tree. KH holds only for two trees chosen in advance; SH and AU "
            "allow for the choice of the best tree, and SH is the more conservative.",
        ),
    )
