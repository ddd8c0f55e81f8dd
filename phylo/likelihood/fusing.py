"""Tree fusing (Goloboff 1999): take from another tree each region in which it is better.

Two good trees of many taxa differ in many small regions, each tree being better in some.
"""

from collections import defaultdict
from dataclasses import replace

import numpy as np

from phylo.likelihood.edges import edge_splits
from phylo.likelihood.kernels.branches import smooth
from phylo.likelihood.kernels.climbing import MIN_GAIN
from phylo.likelihood.workspace import State, Workspace
from phylo.tree import Tree

# A region that is this far behind before its lengths are fitted is given up.
_HOPELESS = 10.0
_TOLERANCE = 0.01

Lengths = dict[int, float]


def _regions(state: State, other: State) -> dict[int, Lengths]:
    """The splits that `other` lacks and those around them, by the shared split just above."""
    splits, above, downwards = edge_splits(state.ends)
    shared, lengths = set(edge_splits(other.ends)[0]), state.lengths.tolist()
    regions: dict[int, Lengths] = defaultdict(dict)
    top = list(range(len(splits)))
    for edge in downwards[1:]:
        owner = top[above[edge]]
        regions[splits[owner]] |= {splits[edge]: lengths[edge], splits[owner]: lengths[owner]}
        if splits[edge] not in shared:
            top[edge] = owner
    return {split: region for split, region in regions.items() if len(region) > 3}


def _set_lengths(space: Workspace, lengths: Lengths) -> list[int]:
    """Set the tree that has these splits, and return each edge's."""
    tree = Tree.from_splits([""] * space.memory.n_taxa, lengths)
    splits = tree.node_splits()[:-1]
    space.set_tree(replace(tree, lengths=np.array([*map(lengths.get, splits), np.nan])))
    return splits


def fuse(space: Workspace, donor: State, least_gain: float = MIN_GAIN) -> float:
    """Improve the tree with parts of the donor's, and return its score."""
    m, best, score = space.memory, space.state(), space.score()
    own = _regions(best, donor)
    lengths = dict(zip(edge_splits(best.ends)[0], best.lengths.tolist(), strict=True))
    for top, region in _regions(donor, best).items():
        space.check()
        kept = {split: length for split, length in lengths.items() if split not in own[top]}
        splits = _set_lengths(space, kept | region)
        edges = [edge for edge, split in enumerate(splits) if split in region]
        m.order[: len(edges)], m.order[-1] = edges, edges[0]
        reached = space.score()
        for _ in range(2):
            if reached > score - _HOPELESS:
                reached = smooth(m, 0, len(edges), _TOLERANCE)
        if reached > score + least_gain:
            best, score = space.state(), reached
            lengths = dict(zip(splits, m.lengths.tolist(), strict=True))
    space.restore(best)
    return score
