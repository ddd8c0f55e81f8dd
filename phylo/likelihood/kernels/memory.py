"""Everything that the kernels read and write, and how it is laid out.

The tree is unrooted and binary. Nodes below `n_taxa` are tips. Each inner node holds one set of
conditional likelihoods, its *partials*, for the subtree that it sees with its back to the edge
that it is `facing`. All nodes face one edge, the virtual root, so a change there outdates nothing.

Partials are stored by (slot, part, block of patterns, rate category, state, pattern in block).
A node's slot is its number; spare slots follow. A tip's partials have no category axis.
"""

from dataclasses import dataclass

import numpy as np

from phylo.compiled import Struct, Variable

MIN_LENGTH = 1e-8
MAX_LENGTH = 10.0
MAX_RADIUS = 12

# Spare slots, counted from `Memory.spare`. The steps of a walk take those from PATH on.
JOINED, CARRIED, PATH = range(3)
N_SPARE_SLOTS = PATH + MAX_RADIUS + 1

# Each edge has a transition matrix; these follow, counted from `Memory.n_edges`.
EIGENVECTORS, MERGED, NEAR = range(3)
N_SPARE_MATRICES = 3

# Columns of `Memory.values`. Frequencies start at FREQUENCIES, and exchangeabilities follow them,
# and then the weight and rate of each free category.
RATE, SHAPE, INVARIANT_ODDS, FREQUENCIES = range(4)

PART = np.dtype(
    [
        (name, np.int64)
        for name in (
            "n_states",
            "n_rows",  # States, padded to a multiple of four.
            "n_rates",
            "n_blocks",
            "n_excluded",  # Leading patterns for Mkv: a spare one, and then the constant ones.
            "n_free",
            "first_category",  # The column of `values` where free rates start; 0 under the gamma.
            "first_pattern",
            "first_partial",
            "first_tip",
            "first_exponent",
            "first_matrix",
            "first_gamma",
        )
    ]
)


@dataclass(eq=False)
class Memory(Struct):
    constrained = Variable()  # Whether the constraint is in force.
    rapid = Variable()  # Whether no move crosses a branch whose deficit is large.

    n_taxa: int
    n_edges: int
    spare: int
    parts: np.ndarray

    # The tree.
    ends: np.ndarray  # (edge, 2) nodes
    edges: np.ndarray  # (node, 3) edges; a tip has only the first
    lengths: np.ndarray
    fixed: np.ndarray  # edges whose length is not optimised
    facing: np.ndarray  # -1 where the partials are out of date
    untried: np.ndarray  # (edge, 3): pruning at either end, and interchange, may now gain
    deficits: np.ndarray  # (edge): how far its better interchange was behind; 0 if not known
    order: np.ndarray  # edges, each close to the one before
    queue: np.ndarray
    trail: np.ndarray  # the stack of a walk: (node, edge in, edge out, depth)
    candidates: np.ndarray  # places to regraft: (first edge of the way, edge, its near end)
    candidate_scores: np.ndarray
    ring: np.ndarray  # the edges two away from one, and their lengths before a trial
    ring_lengths: np.ndarray

    # Sets of taxa, as rows of bits.
    members: np.ndarray  # (slot, word): the taxa behind each slot; no words without a constraint
    clades: np.ndarray  # (clade, word), as in a `Constraint`
    listed: np.ndarray  # (word)
    forbidden: np.ndarray  # (side, word): both sides of the split that no branch may have

    # The data.
    weights: np.ndarray  # (pattern)
    tips: np.ndarray  # (taxon, ...); a last row holds the states that all taxa share

    # The model of each part.
    coordinates: np.ndarray  # (part, free parameter): logarithms; the first is the part's rate
    sources: np.ndarray  # (part, column): the coordinate that sets a value, or -1
    values: np.ndarray  # (part, column)
    gamma_table: np.ndarray
    frequencies: np.ndarray  # (part, state)
    rates: np.ndarray  # (part, category)
    category_weights: np.ndarray  # (part, category)
    eigenvalues: np.ndarray  # (part, state)
    eigenvectors: np.ndarray  # (part, row * row)
    projectors: np.ndarray  # (part, state * row * row)
    symmetric: np.ndarray  # scratch for the eigenproblem
    invariable: np.ndarray  # (pattern): the likelihood that invariable sites contribute

    # Intermediate results.
    matrices: np.ndarray  # (matrix, ...)
    matrix_lengths: np.ndarray  # the length that each matrix is for, or -1
    partials: np.ndarray  # (slot - n_taxa, ...)
    scaled: np.ndarray  # slots whose partials must be multiplied by 2 ** exponents
    exponents: np.ndarray  # (slot - n_taxa, ...), one for each pattern and category
    factors: np.ndarray  # bring the categories of a pattern to one exponent,
    shifts: np.ndarray  # which is this
    decays: np.ndarray  # scratch: exp(eigenvalue * rate * length) and its two derivatives
    sums: np.ndarray  # (3, pattern): likelihoods and their two derivatives
    pattern_scores: np.ndarray
    part_scores: np.ndarray
