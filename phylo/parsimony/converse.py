"""A converse constraint: one split that the tree must lack.

No weighted character can stand for that, so a move that would be made is first tried on the bare
topology. `tally` holds 1 for each taxon of the split and more than their number for the others, so
only the split itself adds up to `forbidden`, its size.
"""

from phylo.compiled import inner
from phylo.parsimony.fitch import link, list_nodes
from phylo.parsimony.workspace import Workspace


@inner
def has_forbidden(s: Workspace) -> bool:
    for i in range(list_nodes(s) - 1, -1, -1):
        half = s.order[i]
        s.tally[half] = s.tally[s.back[s.next[half]]] + s.tally[s.back[s.next[s.next[half]]]]
        if s.tally[half] == s.forbidden:
            return True
    return False


@inner
def forms_forbidden(s: Workspace, half: int, near: int, far: int) -> bool:
    """Whether the tree would have the split after `reconnect` with these arguments."""
    for each in range(4 * s.n_taxa - 6):
        s.untouched[each] = s.back[each]
    for _ in range(2):
        if near >= 0:
            second = s.next[half]
            link(s.back, s.back[second], s.back[s.next[second]])
            link(s.back, s.next[second], s.back[near])
            link(s.back, second, near)
        half, near = s.back[half], far
    found = has_forbidden(s)
    for each in range(4 * s.n_taxa - 6):
        s.back[each] = s.untouched[each]
    return found
