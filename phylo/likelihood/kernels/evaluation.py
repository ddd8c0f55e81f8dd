"""From the partials on both sides of an edge to the log-likelihood."""

from phylo.compiled import inlined, inner, kernel
from phylo.compiled.float_lanes import (
    LOG_TWO,
    WIDTH,
    at,
    larger,
    load,
    log,
    power_of_two,
    smaller,
    spread,
    store,
    total,
)
from phylo.likelihood.kernels.memory import Memory
from phylo.likelihood.kernels.pruning import (
    TINY,
    exponents_of,
    four_rows,
    locate,
    matrix_of,
    move_root,
)


@inner
def align_exponents(m: Memory, first: int, second: int, third: int) -> None:
    """Fill `m.factors` and `m.shifts` for the product of three slots. A tip stands for none."""
    for p in range(m.parts.shape[0]):
        part = m.parts[p]
        factors = at(m.factors, part.first_exponent)
        for block in range(part.n_blocks):
            # The term for invariable sites is not scaled, so where it is above 0, nothing shifts.
            invariable = load(at(m.invariable, part.first_pattern), block)
            shift = smaller(invariable * 1e300 - 1e15, 0.0)
            rows = range(block * part.n_rates, (block + 1) * part.n_rates)
            for row in rows:
                power = exponents_of(m, first, p, row) + exponents_of(m, second, p, row)
                store(factors, row, power + exponents_of(m, third, p, row))
                shift = larger(shift, load(factors, row))
            for row in rows:
                store(factors, row, power_of_two(larger(load(factors, row) - shift, -1000.0)))
            store(at(m.shifts, part.first_pattern), block, shift)


@inner
def sum_logs(m: Memory, scaled: bool) -> float:
    """The log-likelihood from the patterns' likelihoods in `m.sums`.

    With only variable characters, each site's likelihood is divided by the chance of varying.
    The part's first pattern turns into that chance, and its weight is minus the number of sites.
    """
    score = 0.0
    for p in range(m.parts.shape[0]):
        part = m.parts[p]
        first = part.first_pattern
        for order in range(3 if part.n_excluded else 0):
            chance = 1.0 if order == 0 else 0.0
            for i in range(first + 1, first + part.n_excluded):
                chance -= m.sums[order, i] * (2.0 ** m.shifts[i] if scaled else 1.0)
            m.sums[order, first] = chance
        if part.n_excluded:
            m.shifts[first] = 0.0
        sums, shifts, weights = at(m.sums, first), at(m.shifts, first), at(m.weights, first)
        out, summed = at(m.pattern_scores, first), spread(0.0)
        for block in range(part.n_blocks):
            logs = log(larger(load(sums, block), TINY))
            if scaled:
                logs += load(shifts, block) * LOG_TWO
            store(out, block, logs)
            summed += logs * load(weights, block)
        m.part_scores[p] = total(summed)
        score += m.part_scores[p]
    return score


@inlined
def _sum_states(m: Memory, p: int, n: int, near: int, far: int, matrix: int, scaled: bool) -> None:
    part = m.parts[p]
    n_rates, weights = part.n_rates, at(m.category_weights, p * m.category_weights.shape[1])
    x, x_block, x_rate = locate(m, near, p)
    y, y_block, y_rate = locate(m, far, p)
    py = at(m.matrices, matrix * m.matrices.shape[1] + part.first_matrix)
    pi, factors = at(m.frequencies, p * m.frequencies.shape[1]), at(m.factors, part.first_exponent)
    out, invariable = at(m.sums, part.first_pattern), at(m.invariable, part.first_pattern)
    for block in range(part.n_blocks):
        summed = spread(0.0)
        for c in range(n_rates):
            for quad in range(n // 4):
                i = 4 * quad
                u = at(x, (c * x_rate + i) * WIDTH)
                v = four_rows(at(py, (c * n + i) * n), at(y, c * y_rate * WIDTH), n)
                term = (pi[i] * load(u, 0) * v[0] + pi[i + 1] * load(u, 1) * v[1]) + (
                    pi[i + 2] * load(u, 2) * v[2] + pi[i + 3] * load(u, 3) * v[3]
                )
                summed += weights[c] * (
                    term * load(factors, block * n_rates + c) if scaled else term
                )
        store(out, block, summed + load(invariable, block))
        x, y = at(x, x_block * WIDTH), at(y, y_block * WIDTH)


@inner
def score_between(m: Memory, near: int, far: int, matrix: int) -> float:
    """The log-likelihood of the tree that joins two slots through a matrix."""
    scaled = m.scaled[near] or m.scaled[far]
    if scaled:
        align_exponents(m, near, far, 0)
    for p in range(m.parts.shape[0]):
        if m.parts[p].n_rows == 4:
            _sum_states(m, p, 4, near, far, matrix, scaled)
        else:
            _sum_states(m, p, m.parts[p].n_rows, near, far, matrix, scaled)
    return sum_logs(m, scaled)


@inlined
def _sum_around(
    m: Memory, p: int, n: int, slots: tuple[int, int, int], matrix: int, scaled: bool
) -> None:
    part = m.parts[p]
    n_rates, z = part.n_rates, locate(m, slots[0], p)[0]
    x, x_block, x_rate = locate(m, slots[1], p)
    y, y_block, y_rate = locate(m, slots[2], p)
    both = at(m.matrices, matrix * m.matrices.shape[1] + part.first_matrix)
    out, invariable = at(m.sums, part.first_pattern), at(m.invariable, part.first_pattern)
    for block in range(part.n_blocks):
        summed = load(invariable, block)
        for c in range(n_rates):
            for quad in range(n // 4):
                rows = at(both, (c * n + 4 * quad) * n)
                u = four_rows(rows, at(x, c * x_rate * WIDTH), n)
                v = four_rows(rows, at(y, c * y_rate * WIDTH), n)
                term = (load(z, 0) * u[0] * v[0] + load(z, 1) * u[1] * v[1]) + (
                    load(z, 2) * u[2] * v[2] + load(z, 3) * u[3] * v[3]
                )
                if scaled:
                    term *= load(at(m.factors, part.first_exponent), block * n_rates + c)
                summed, z = summed + term, at(z, 4 * WIDTH)
        store(out, block, summed)
        x, y = at(x, x_block * WIDTH), at(y, y_block * WIDTH)


@inner
def score_around(m: Memory, carried: int, left: int, right: int, matrix: int) -> float:
    """The log-likelihood at a node that has a slot from `carry`, and two more through a matrix."""
    scaled = m.scaled[carried] or m.scaled[left] or m.scaled[right]
    if scaled:
        align_exponents(m, carried, left, right)
    for p in range(m.parts.shape[0]):
        if m.parts[p].n_rows == 4:
            _sum_around(m, p, 4, (carried, left, right), matrix, scaled)
        else:
            _sum_around(m, p, m.parts[p].n_rows, (carried, left, right), matrix, scaled)
    return sum_logs(m, scaled)


@inner
def score_across(m: Memory, edge: int) -> float:
    """The tree's log-likelihood. The virtual root moves to `edge`."""
    move_root(m, edge)
    return score_between(m, m.ends[edge, 0], m.ends[edge, 1], matrix_of(m, edge))


@kernel
def score_at(m: Memory, edge: int) -> float:
    return score_across(m, edge)
