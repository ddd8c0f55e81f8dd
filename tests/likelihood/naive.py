"""Likelihoods by definition, sharing no code with the kernels."""

import itertools

import numpy as np
from scipy import stats
from scipy.linalg import expm
from scipy.special import logsumexp

import phylo
from phylo.likelihood.model_strings import as_model

MODELS = [
    "JC",
    "K80{4}+G{0.5}",
    "F81+F{0.1,0.2,0.3,0.4}+I{0.3}",
    "HKY{0.5}+F{0.4,0.1,0.3,0.2}+G8{2}",
    "GTR{1,5,0.3,2,9}+F{0.3,0.2,0.1,0.4}+I{0.2}+G{0.3}",
    "K80{2}+G{1}+ASC",
    "TIM2{2,5,9}+F{0.3,0.2,0.1,0.4}+R3{0.5,0.2,0.3,1,0.2,3}",
    "TVMe{2,5,0.5,3}+I{0.2}+R2{0.75,0.5,0.25,2.5}",
    "Mk2",
    "Mkv3+G{0.7}",
    "Mkv5+ORD",
]


def random_tree(n_taxa, rng, mean_length=0.2):
    """Unrooted and binary, by joining random pairs."""
    parents, loose = np.full(2 * n_taxa - 2, 2 * n_taxa - 3), list(range(n_taxa))
    for node in range(n_taxa, 2 * n_taxa - 3):
        for _ in range(2):
            parents[loose.pop(rng.integers(len(loose)))] = node
        loose.append(node)
    parents[-1] = -1
    lengths = np.append(rng.exponential(mean_length, parents.size - 1) + 1e-4, np.nan)
    return phylo.Tree(tuple(f"t{i:04d}" for i in range(n_taxa)), parents, lengths)


def all_topologies(taxa):
    """Every binary tree of four or five taxa."""
    rest = range(1, len(taxa))
    splits = [
        sum(1 << i for i in c)
        for k in range(2, len(taxa) - 1)
        for c in itertools.combinations(rest, k)
    ]
    groups = itertools.combinations(splits, len(taxa) - 3)
    fitting = (g for g in groups if all(a & b in (0, a, b) for a in g for b in g))
    return [phylo.Tree.from_splits(taxa, group) for group in fitting]


def process(text):
    """The frequencies, the rate matrix, and each category's rate and weight."""
    model = as_model(text)
    n = {"dna": 4, "protein": 20}.get(model.datatype, model.n_states)
    pi, q = model.stationary(n), np.zeros((n, n))
    q[np.triu_indices(n, 1)] = model.pair_rates(n)
    q = (q + q.T) * pi
    q -= np.diag(q.sum(axis=1))
    k, shape, invariant = model.n_rates, model.shape, model.invariant
    cuts = stats.gamma.ppf(np.arange(k + 1) / k, shape)
    rates = k * np.diff(stats.gamma.cdf(cuts, shape + 1)) / (1 - invariant)
    weights = np.append(np.full(k, (1 - invariant) / k), invariant)
    if model.free_rates:
        rates = np.array(model.free_rates[1::2]) / (1 - invariant)
        weights[:-1] = np.array(model.free_rates[::2]) * (1 - invariant)
    return pi, q / -(pi @ q.diagonal()), np.append(rates, 0), weights


def joint(tree, text):
    """Every assignment of states to all nodes, and its probability in each category."""
    pi, q, rates, weights = process(text)
    states = np.array(list(itertools.product(range(pi.size), repeat=tree.n_nodes)))
    chances = np.outer(weights, pi[states[:, -1]])
    for row, rate in zip(chances, rates, strict=True):
        for node, parent in enumerate(tree.parents[:-1]):
            row *= expm(q * rate * tree.lengths[node])[states[:, parent], states[:, node]]
    return states, chances


def agrees(states, column):
    """Which assignments fit a column of sets of states."""
    return (column >> states[:, : column.size] & 1).all(axis=1)


def summed_site_scores(alignment, tree, text):
    """By a sum over all states at all nodes."""
    states, chances = joint(tree, text)
    chances, tips = chances.sum(axis=0), states[:, : tree.n_taxa]
    scores = np.log([chances[agrees(states, column)].sum() for column in alignment.states.T])
    if not as_model(text).variable_only:
        return scores
    varying = chances[(tips != tips[:, :1]).any(axis=1)].sum()
    return np.where(np.bitwise_and.reduce(alignment.states), 0, scores - np.log(varying))


def _pruned(sets, tree, text):
    pi, q, rates, weights = process(text)
    by_category = []
    for rate in rates[weights > 0]:
        partials = np.ones((tree.n_nodes, sets.shape[1], pi.size))
        partials[: tree.n_taxa] = sets[..., None] >> np.arange(pi.size) & 1
        logs = np.zeros(sets.shape[1])
        for node, parent in enumerate(tree.parents[:-1]):
            partials[parent] *= partials[node] @ expm(q * rate * tree.lengths[node]).T
            size = np.maximum(partials[parent].max(axis=1), 1e-300)
            partials[parent] /= size[:, None]
            logs += np.log(size)
        with np.errstate(divide="ignore"):
            by_category.append(logs + np.log(partials[-1] @ pi))
    return logsumexp(by_category, b=weights[weights > 0, None], axis=0)


def pruned_score(alignment, tree, text):
    """By pruning with a rescaling at every node, for trees too large to sum over."""
    if not as_model(text).variable_only:
        return _pruned(alignment.states, tree, text).sum()
    constant = np.tile(1 << np.arange(process(text)[0].size), (tree.n_taxa, 1))
    varying = 1 - np.exp(_pruned(constant, tree, text)).sum()
    variable = alignment.states[:, np.bitwise_and.reduce(alignment.states) == 0]
    return (_pruned(variable, tree, text) - np.log(varying)).sum()


def with_ambiguities(alignment, rng, share=0.15):
    extra = rng.integers(alignment.all_states + 1, size=alignment.states.shape, dtype=np.uint32)
    return alignment.with_states(alignment.states | extra * (rng.random(extra.shape) < share))
