"""Draws of a character's states at the nodes, and of its changes along the branches."""

import math

import numpy as np

from fwerbayes.devices import compiled
from phylo.compiled.float_lanes import WIDTH


@compiled(inline="always")
def _choose(weights: np.ndarray, rng: np.random.Generator) -> int:
    total = 0.0
    for weight in weights:
        total += weight
    point, chosen = rng.random() * total, 0
    for item in range(weights.size):
        if weights[item] > 0 and point >= 0:
            chosen, point = item, point - weights[item]
    return chosen


@compiled
def draw_nodes(
    parents: np.ndarray,
    transitions: np.ndarray,
    tips: np.ndarray,
    partials: np.ndarray,
    places: np.ndarray,
    categories: np.ndarray,
    states: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Fill in `states` (node, site) below the root, given the partials that face it.

    `tips` are by (taxon, block, state, lane), and `partials` have a category after the block.
    Sites of a category beyond those of `transitions` are invariable.
    """
    n_taxa, n_rates, n = tips.shape[0], transitions.shape[1], transitions.shape[2]
    weights = np.empty(n)
    for node in range(parents.size - 2, -1, -1):
        for site in range(places.size):
            above, c = states[parents[node], site], categories[site]
            block, lane = places[site] // WIDTH, places[site] % WIDTH
            if c == n_rates:
                states[node, site] = above
                continue
            for i in range(n):
                if node < n_taxa:
                    weights[i] = transitions[node, c, above, i] * tips[node, block, i, lane]
                else:
                    below = partials[node - n_taxa, block, c, i, lane]
                    weights[i] = transitions[node, c, above, i] * below
            states[node, site] = _choose(weights, rng)


@compiled
def draw_changes(
    parents: np.ndarray,
    transitions: np.ndarray,
    means: np.ndarray,
    powers: np.ndarray,
    categories: np.ndarray,
    states: np.ndarray,
    rng: np.random.Generator,
    out: np.ndarray,
) -> int:
    """Paths between given ends, by uniformisation (Hobolth and Stone 2009).

    Jumps, which may leave the state as it is, come at `means` (node, category) for each branch, and
    `powers` are those of their transition matrix. Rows of `out` get (site, node, share of the way
    down the branch, from, to). Returns the number of changes, even if there is no room for all.
    """
    n, count = powers.shape[1], 0
    weights = np.empty(n)
    for site in range(categories.size):
        c = categories[site]
        for node in range(parents.size - 1 if c < means.shape[1] else 0):
            state, end, mean = states[parents[node], site], states[node, site], means[node, c]
            left, jumps, log_chance = rng.random() * transitions[node, c, state, end], 0, -mean
            while True:
                left -= math.exp(log_chance) * powers[jumps, state, end]
                if (left <= 0 and powers[jumps, state, end] > 0) or jumps == len(powers) - 1:
                    break
                jumps += 1
                log_chance += math.log(mean / jumps)
            remaining = 1.0
            for later in range(jumps - 1, -1, -1):
                remaining *= rng.random() ** (1 / (later + 1))
                for i in range(n):
                    weights[i] = powers[1, state, i] * powers[later, i, end]
                before, state = state, _choose(weights, rng)
                if state != before and count < len(out):
                    out[count, 0], out[count, 1], out[count, 2] = site, node, 1 - remaining
                    out[count, 3], out[count, 4] = before, state
                count += state != before
    return count
