"""Lay out the kernels' memory for some data."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from phylo.compiled import aligned
from phylo.compiled.float_lanes import WIDTH
from phylo.constraints import Constraint
from phylo.likelihood.kernels.directions import N_REMEMBERED, Fitter
from phylo.likelihood.kernels.memory import N_SPARE_MATRICES, N_SPARE_SLOTS, PART, Memory
from phylo.likelihood.parameters import RANGES, Layout, gamma_table
from phylo.likelihood.parts import Part

MAX_BYTES = 16 * 2**30
_N_CANDIDATES = 3


def _stacked(rows: Sequence[Any], fill: float) -> np.ndarray:
    table = np.full((len(rows), max(map(len, rows))), fill)
    for target, row in zip(table, rows, strict=True):
        target[: len(row)] = row
    return table


def bit_rows(sets: Sequence[int], n_words: int) -> np.ndarray:
    data = b"".join(taxa.to_bytes(8 * n_words, "little") for taxa in sets)
    return np.frombuffer(data, "<i8").reshape(len(sets), n_words).astype(np.int64)


def _table_of_parts(
    parts: Sequence[Part], columns: Sequence[np.ndarray], layouts: Sequence[Layout]
) -> tuple[np.ndarray, dict[str, int]]:
    """The rows of `Memory.parts`, and the total size of each kind of array."""
    totals = dict.fromkeys(["pattern", "partial", "tip", "exponent", "matrix", "gamma"], 0)
    records = []
    for part, table, layout in zip(parts, columns, layouts, strict=True):
        n_rows, n_rates = -(-part.n_states // 4) * 4, part.model.n_rates
        n_excluded = (1 + part.n_states) * part.model.variable_only
        n_blocks = max(-(-(n_excluded + table.shape[1]) // WIDTH), 1)
        counts = part.n_states, n_rows, n_rates, n_blocks, n_excluded, len(layout.kinds)
        first_category = (layout.values.size - 2 * n_rates) * (part.model.free_rates != ())
        records.append((*counts, first_category, *totals.values()))
        width = n_blocks * WIDTH
        totals["pattern"] += width
        totals["partial"] += width * n_rates * n_rows
        totals["tip"] += width * n_rows
        totals["exponent"] += width * n_rates
        totals["matrix"] += n_rates * n_rows**2
        totals["gamma"] += gamma_table(n_rates).size
    return np.array(records, PART), totals


def _fill_data(m: Memory, p: int, columns: np.ndarray, weights: np.ndarray) -> None:
    part = m.parts[p]
    n_blocks, n_rows, n_excluded = part["n_blocks"], part["n_rows"], part["n_excluded"]
    used = slice(n_excluded, n_excluded + weights.size)
    sets = np.full((m.n_taxa + 1, n_blocks * WIDTH), 2 ** int(part["n_states"]) - 1, columns.dtype)
    sets[:-1, 1:n_excluded] = 1 << np.arange(n_excluded - 1)
    sets[:-1, used] = columns
    sets[-1] = np.bitwise_and.reduce(sets[:-1])
    tips = m.tips[:, part["first_tip"] :][:, : n_blocks * n_rows * WIDTH]
    tips = tips.reshape(-1, n_blocks, n_rows, WIDTH)
    for state in range(part["n_states"]):
        tips[:, :, state] = (sets >> state & 1).reshape(-1, n_blocks, WIDTH)
    own = m.weights[part["first_pattern"] :]
    own[used] = weights
    if n_excluded:
        own[0] = -weights.sum()


def allocate(
    parts: Sequence[Part],
    columns: Sequence[np.ndarray],
    weights: Sequence[np.ndarray],
    layouts: Sequence[Layout],
    constraint: Constraint | None,
) -> Memory:
    """Memory with the data and starting models in place."""
    n_taxa, n_parts = len(columns[0]), len(parts)
    n_nodes, n_edges = 2 * n_taxa - 2, 2 * n_taxa - 3
    table, size = _table_of_parts(parts, columns, layouts)
    n_slots, n_matrices = n_nodes + N_SPARE_SLOTS, n_edges + N_SPARE_MATRICES
    needed = (n_slots - n_taxa) * (size["partial"] + size["exponent"]) + n_taxa * size["tip"]
    if (needed := 8 * (needed + n_matrices * size["matrix"])) > MAX_BYTES:
        raise InputError(
            f"The likelihood of {n_taxa:,} taxa and {size['pattern']:,} site patterns needs "
            f"{needed / 2**30:.0f} GiB for each worker, and the limit is {MAX_BYTES // 2**30}. "
            "Use fewer taxa, sites or rate categories."
        )
    n_rows, n_rates = int(table["n_rows"].max()), int(table["n_rates"].max())
    n_words = -(-n_taxa // 64) if constraint else 0
    rules = constraint or Constraint(0)
    forbidden = [rules.without, rules.without ^ 2**n_taxa - 1] if rules.without else []
    taxon_sets = [1 << taxon for taxon in range(n_taxa)] + [0] * (n_slots - n_taxa)
    m = Memory(
        n_taxa=n_taxa,
        n_edges=n_edges,
        spare=n_nodes,
        parts=table,
        ends=np.zeros((n_edges, 2), np.int64),
        edges=np.full((n_nodes, 3), -1),
        lengths=np.zeros(n_edges),
        fixed=np.zeros(n_edges, bool),
        facing=np.full(n_nodes, -1),
        untried=np.ones((n_edges, 3), bool),
        deficits=np.zeros(n_edges),
        order=np.arange(n_edges),
        queue=np.zeros(n_nodes, np.int64),
        trail=np.zeros((n_slots, 4), np.int64),
        candidates=np.zeros((_N_CANDIDATES, 3), np.int64),
        candidate_scores=np.zeros(_N_CANDIDATES),
        ring=np.zeros(8, np.int64),
        ring_lengths=np.zeros(8),
        members=bit_rows(taxon_sets if constraint else [0] * n_slots, n_words),
        clades=bit_rows(rules.clades, n_words),
        forbidden=bit_rows(forbidden, n_words),
        listed=bit_rows([rules.listed], n_words)[0],
        weights=aligned((size["pattern"],)),
        tips=aligned((n_taxa + 1, size["tip"])),
        coordinates=_stacked([layout.start() for layout in layouts], 0.0),
        sources=_stacked([layout.sources for layout in layouts], -1),
        values=_stacked([layout.values for layout in layouts], 0.0),
        gamma_table=np.concatenate([gamma_table(part.model.n_rates) for part in parts]),
        frequencies=np.zeros((n_parts, n_rows)),
        rates=np.zeros((n_parts, n_rates)),
        category_weights=np.zeros((n_parts, n_rates)),
        eigenvalues=np.zeros((n_parts, n_rows)),
        eigenvectors=np.zeros((n_parts, n_rows**2)),
        projectors=aligned((n_parts, n_rows**3)),
        symmetric=np.zeros(n_rows**2),
        invariable=aligned((size["pattern"],)),
        matrices=aligned((n_matrices, size["matrix"])),
        matrix_lengths=np.zeros(n_matrices),
        partials=aligned((n_slots - n_taxa, size["partial"])),
        scaled=np.zeros(n_slots, bool),
        exponents=aligned((n_slots - n_taxa, size["exponent"])),
        factors=aligned((size["exponent"],)),
        shifts=aligned((size["pattern"],)),
        decays=np.zeros(3 * n_rates * n_rows),
        sums=aligned((3, size["pattern"])),
        pattern_scores=aligned((size["pattern"],)),
        part_scores=np.zeros(n_parts),
    )
    m.constrained = constraint is not None
    for p in range(n_parts):
        _fill_data(m, p, columns[p], weights[p])
    return m


def allocate_fitter(m: Memory, layouts: Sequence[Layout], sizes: np.ndarray) -> Fitter:
    """`sizes` are the parts' numbers of sites."""
    n_parts, width = m.coordinates.shape
    return Fitter(
        kinds=_stacked([layout.kinds for layout in layouts], -1),
        ranges=RANGES,
        shares=sizes / sizes.sum() if sizes.any() else np.full(n_parts, 1 / n_parts),
        slopes=aligned((width, m.weights.size)),
        information=np.zeros((n_parts, width * width)),
        gradient=np.zeros((n_parts, width)),
        positions=np.zeros((n_parts, N_REMEMBERED * width)),
        gradients=np.zeros((n_parts, N_REMEMBERED * width)),
        scratch=np.zeros((3, width)),
        origin=np.zeros((n_parts, width)),
        steps=np.zeros((n_parts, width)),
        rises=np.zeros(n_parts),
        scores=np.zeros(n_parts),
        reach=np.zeros(n_parts),
        best=np.zeros(n_parts),
        best_reach=np.zeros(n_parts),
    )
