"""Pruning and regrafting, shared by the search and the sampler.

The inner node `hub` leaves with the subtree beyond its edge `stem`. Of its other two edges, `kept`
closes the gap and `moved` travels with it. An interchange of neighbours is a move by one edge.
"""

from phylo.compiled import inlined, inner
from phylo.likelihood.kernels.evaluation import score_around
from phylo.likelihood.kernels.memory import CARRIED, MERGED, NEAR, PATH, Memory
from phylo.likelihood.kernels.pruning import across, join, matrix_of, update_partials
from phylo.likelihood.kernels.substitution import transition


@inlined
def surround(m: Memory, hub: int) -> None:
    """Make every other node face `hub`."""
    for side in range(3):
        update_partials(m, across(m, m.edges[hub, side], hub), m.edges[hub, side])


@inlined
def third_edge(m: Memory, node: int, first: int, second: int) -> int:
    return m.edges[node, 0] + m.edges[node, 1] + m.edges[node, 2] - first - second


@inner
def _swap_edge(m: Memory, node: int, old: int, new: int) -> None:
    for side in range(3):
        if m.edges[node, side] == old:
            m.edges[node, side] = new
    m.facing[node] = new if m.facing[node] == old else -1


@inner
def move(m: Memory, hub: int, kept: int, moved: int, target: int, node: int) -> int:
    """Put `hub` on the edge `target`, with `moved` between it and that edge's end `node`.

    Lengths stay with their edges. The nodes between the old and the new place are left out of
    date, so the lengths of their edges may be set next. Returns the node at which
    ``move(hub, target, moved, kept)`` undoes this.
    """
    surround(m, hub)
    left, behind = across(m, moved, hub), across(m, kept, hub)
    beyond = across(m, target, node)
    between = beyond if m.facing[node] == target or node < m.n_taxa else node
    while between != hub:
        onward, m.facing[between] = m.facing[between], -1
        between = across(m, onward, between)
    _swap_edge(m, left, moved, kept)
    _swap_edge(m, node, target, moved)
    _swap_edge(m, hub, kept, target)
    m.facing[hub] = -1
    m.ends[kept, 0], m.ends[kept, 1] = behind, left
    m.ends[moved, 0], m.ends[moved, 1] = hub, node
    m.ends[target, 0], m.ends[target, 1] = hub, beyond
    return left


@inner
def advance(m: Memory, hub: int, stem: int, node: int, entry: int, onward: int, depth: int) -> None:
    """Step `depth` of a walk away from a surrounded `hub`, in at `entry` and out at `onward`.

    It finds the partials that `node` would have, facing `onward`, in the pruned tree.
    """
    if depth == 0:
        kept = third_edge(m, hub, stem, entry)
        behind = across(m, kept, hub)
        matrix = transition(m, m.n_edges + MERGED, m.lengths[kept] + m.lengths[entry])
    else:
        behind, matrix = m.spare + PATH + depth - 1, matrix_of(m, entry)
    aside = third_edge(m, node, entry, onward)
    join(m, m.spare + PATH + depth, behind, matrix, across(m, aside, node), matrix_of(m, aside))


@inner
def score_regraft(m: Memory, beyond: int, depth: int, half: float) -> float:
    """The log-likelihood with the CARRIED subtree halfway from a walk's last step to `beyond`."""
    matrix = transition(m, m.n_edges + NEAR, half)
    return score_around(m, m.spare + CARRIED, m.spare + PATH + depth, beyond, matrix)
