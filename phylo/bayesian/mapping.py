"""One history of each character on one tree, given the states at the tips (Nielsen 2002)."""

import math
from dataclasses import dataclass

import numpy as np

from fwerbayes.errors import InputError
from phylo.bayesian.kernels.paths import draw_changes, draw_nodes
from phylo.likelihood.kernels.lanes import WIDTH
from phylo.likelihood.kernels.pruning import score_at
from phylo.likelihood.workspace import Workspace
from phylo.tree import Tree

_MAX_JUMPS = 100_000


@dataclass(frozen=True)
class PartMapper:
    """`space` holds the binary `tree`, drawn from a node with three children, and a fixed model."""

    space: Workspace
    tree: Tree
    p: int

    def _by_lane(self, array: np.ndarray, first: str, *shape: int) -> np.ndarray:
        part = self.space.memory.parts[self.p]
        own = array[:, part[first] :][:, : part["n_blocks"] * math.prod(shape) * WIDTH]
        return own.reshape(len(array), -1, *shape, WIDTH)

    def _rate_matrix(self) -> np.ndarray:
        m, part = self.space.memory, self.space.memory.parts[self.p]
        n, rows = part["n_states"], part["n_rows"]
        projectors = m.projectors[self.p, : rows**3].reshape(rows, rows, rows)
        return np.tensordot(m.eigenvalues[self.p, :n], projectors[:n, :n, :n], 1)

    def _root_chances(
        self, tips: np.ndarray, partials: np.ndarray, first_step: np.ndarray, places: np.ndarray
    ) -> np.ndarray:
        """By (site, category, state), with invariable sites last."""
        m, (n_rates, n, _) = self.space.memory, first_step.shape
        blocks, lanes = np.divmod(places, WIDTH)
        child, root = self._child(), self.tree.n_nodes - 1
        if child < m.n_taxa:
            below = tips[child, blocks, None, :n, lanes].reshape(-1, 1, n)
        else:
            below = partials[child - m.n_taxa, blocks, :, :n, lanes]
        chances = partials[-1, blocks, :, :n, lanes] * (first_step @ below[..., None])[..., 0]
        exponents = self._by_lane(m.exponents, "first_exponent", n_rates)
        powers = np.zeros((places.size, n_rates + 1, 1))
        for node in child, root:
            if m.scaled[node]:
                powers[:, :-1, 0] += exponents[node - m.n_taxa, blocks, :, lanes]
        invariant = self.space.parts[self.p].model.invariant or 0
        still = invariant * tips[-1, blocks, :n, lanes][:, None]
        chances = np.concatenate([chances * m.category_weights[self.p], still], axis=1)
        with np.errstate(divide="ignore"):
            logs = np.log2(chances * m.frequencies[self.p, :n]) + powers
        return np.asarray(np.exp2(logs - logs.max(axis=(1, 2), keepdims=True)))

    def _child(self) -> int:
        return int(np.argmax(self.tree.parents == self.tree.n_nodes - 1))

    def draw(self, places: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """States by (node, site) and the rows of `draw_changes`, for patterns at these places."""
        m, part, parents = self.space.memory, self.space.memory.parts[self.p], self.tree.parents
        score_at(m, self._child())
        transitions = np.ascontiguousarray(self.space.transitions(m.lengths)[self.p])
        tips = self._by_lane(m.tips, "first_tip", part["n_rows"])
        partials = self._by_lane(m.partials, "first_partial", part["n_rates"], part["n_rows"])
        partials = partials[: m.n_taxa - 2]
        chances = self._root_chances(tips, partials, transitions[self._child()], places)
        states = np.empty((parents.size, places.size), np.int8)
        running = chances.reshape(places.size, -1).cumsum(axis=1)
        picked = (running <= rng.random((places.size, 1)) * running[:, -1:]).sum(axis=1)
        categories, states[-1] = np.divmod(picked, part["n_states"])
        tips, partials = np.ascontiguousarray(tips[:-1]), np.ascontiguousarray(partials)
        draw_nodes(parents, transitions, tips, partials, places, categories, states, rng)

        rates = self._rate_matrix()
        pace = -1.01 * rates.diagonal().min()
        means = pace * np.outer(m.lengths, m.rates[self.p, : part["n_rates"]])
        powers = _powers(np.maximum(np.eye(len(rates)) + rates / pace, 0), means.max())
        start, out = rng.bit_generator.state, np.empty((4 * places.size + 100, 5))
        arguments = parents, transitions, means, powers, categories, states, rng
        count = draw_changes(*arguments, out)
        if count > len(out):  # The same draws again, with room for them.
            rng.bit_generator.state, out = start, np.empty((count, 5))
            draw_changes(*arguments, out)
        return states, out[:count]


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
