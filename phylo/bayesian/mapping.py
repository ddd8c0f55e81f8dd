"""Histories of characters on one tree, given the states at the tips (Nielsen 2002)."""

import math

import numpy as np

from fwerbayes.errors import InputError
from phylo.bayesian.kernels.paths import draw_changes, draw_nodes
from phylo.compiled.float_lanes import WIDTH
from phylo.likelihood.kernels.evaluation import score_at
from phylo.likelihood.workspace import Workspace
from phylo.tree import Tree

_MAX_JUMPS = 100_000


def _powers(jump: np.ndarray, mean: float) -> np.ndarray:
    """As many powers of the matrix as a Poisson count with this mean can call for."""
    if mean > _MAX_JUMPS:
        raise InputError(
            f"A branch expects over {_MAX_JUMPS:,} changes at a site, too many to draw. "
            "Check the branch lengths and the model."
        )
    powers = np.array([np.eye(len(jump)), jump])
    while len(powers) < mean + 10 * math.sqrt(mean) + 20:
        powers = np.concatenate([powers, powers @ (powers[-1] @ jump)])
    return powers


class PartMapper:
    """Draws histories of part `p`. `space` holds a fixed model and the unrooted binary `tree`."""

    def __init__(self, space: Workspace, tree: Tree, p: int, transitions: np.ndarray) -> None:
        self.space, self.p, self.parents, self.places = space, p, tree.parents, space.site_rows(p)
        m, part = space.memory, space.memory.parts[p]
        n, rows, n_rates = part["n_states"], part["n_rows"], part["n_rates"]
        child = int(np.argmax(tree.parents == tree.n_nodes - 1))
        score_at(m, child)
        self.transitions = np.ascontiguousarray(transitions)
        self.tips = self._by_lane(m.tips, "first_tip", rows)
        self.partials = self._by_lane(m.partials[: m.n_taxa - 2], "first_partial", n_rates, rows)
        self.roots = self._root_chances(child).reshape(self.places.size, -1).cumsum(axis=1)
        projectors = m.projectors[p, : rows**3].reshape(rows, rows, rows)[:n, :n, :n]
        rates = np.tensordot(m.eigenvalues[p, :n], projectors, 1)
        pace = -1.01 * rates.diagonal().min()
        self.means = pace * np.outer(m.lengths, m.rates[p, :n_rates])
        self.powers = _powers(np.maximum(np.eye(n) + rates / pace, 0), self.means.max())
        self.room = int(1.5 * self.places.size * self.means.mean(axis=1).sum()) + 100

    def _by_lane(self, array: np.ndarray, first: str, *shape: int) -> np.ndarray:
        part = self.space.memory.parts[self.p]
        own = array[:, part[first] :][:, : part["n_blocks"] * math.prod(shape) * WIDTH]
        return np.ascontiguousarray(own.reshape(len(array), -1, *shape, WIDTH))

    def _root_chances(self, child: int) -> np.ndarray:
        """By (site, category, state), with invariable sites last. The root faces `child`."""
        m, (_, n_rates, n, _) = self.space.memory, self.transitions.shape
        blocks, lanes = np.divmod(self.places, WIDTH)
        if child < m.n_taxa:
            below = self.tips[child, blocks, :n, lanes][:, None]
        else:
            below = self.partials[child - m.n_taxa, blocks, :, :n, lanes]
        carried = (below.swapaxes(0, 1) @ self.transitions[child].mT).swapaxes(0, 1)
        varying = self.partials[-1, blocks, :, :n, lanes] * carried
        varying *= m.category_weights[self.p, :n_rates, None]
        invariant = self.space.parts[self.p].model.invariant or 0
        still = invariant * self.tips[-1, blocks, :n, lanes][:, None]
        with np.errstate(divide="ignore"):
            logs = np.log2(np.concatenate([varying, still], axis=1) * m.frequencies[self.p, :n])
        for node in child, self.parents.size - 1:
            if m.scaled[node]:
                exponents = self._by_lane(m.exponents[[node - m.n_taxa]], "first_exponent", n_rates)
                logs[:, :-1] += exponents[0, blocks, :, lanes][..., None]
        return np.asarray(np.exp2(logs - logs.max(axis=(1, 2), keepdims=True)))

    def draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """States by (node, site), and the rows of `draw_changes`."""
        tree, n_sites = (self.parents, self.transitions), self.places.size
        states = np.empty((self.parents.size, n_sites), np.int8)
        picked = (self.roots <= rng.random((n_sites, 1)) * self.roots[:, -1:]).sum(axis=1)
        categories, states[-1] = np.divmod(picked, self.powers.shape[1])
        draw_nodes(*tree, self.tips[:-1], self.partials, self.places, categories, states, rng)
        start, out = rng.bit_generator.state, np.empty((self.room, 5))
        arguments = *tree, self.means, self.powers, categories, states, rng
        count = draw_changes(*arguments, out)
        if count > len(out):  # The same draws again, with room for them.
            rng.bit_generator.state, out = start, np.empty((count, 5))
            draw_changes(*arguments, out)
        return states, out[:count]
