"""Keeping one split out of the tree.

No weighted character can stand for that, so a move that would be made is first tried on the bare
topology. `tally` holds 1 for each taxon of the split and more than their number for the others, so
only the split itself adds up to `forbidden`, its size.
"""

from phylo.compiled import inner
from phylo.parsimony.fitch import link, list_nodes
from phylo.parsimony.workspace import Space


@inner
def has_forbidden(s: Space) -> bool:
    for i in range(list_nodes(s) - 1, -1, -1):
        half = s.order[i]
        s.tally[half] = s.tally[s.back[s.turn[half]]] + s.tally[s.back[s.turn[s.turn[half]]]]
        if s.tally[half] == s.forbidden:
            return True
    return False


@inner
def forms_forbidden(s: Space, half: int, near: int, far: int) -> bool:
    """Whether the tree would have the split after `reconnect` with these arguments."""
    for each in range(4 * s.n_taxa - 6):
        s.untouched[each] = s.back[each]
    for _ in range(2):
        if near >= 0:
            second = s.turn[half]
            link(s.back, s.back[second], s.back[s.turn[second]])
            link(s.back, s.turn[second], s.back[near])
            link(s.back, second, near)
        half, near = s.back[half], far
    found = has_forbidden(s)
    for each in range(4 * s.n_taxa - 6):
        s.back[each] = s.untouched[each]
    return found
