"""Felsenstein's pruning, eight patterns at a time."""

from phylo.likelihood.kernels.lanes import (
    LOG_TWO,
    WIDTH,
    Lanes,
    Pointer,
    at,
    exponent,
    larger,
    least,
    load,
    log,
    power_of_two,
    smaller,
    spread,
    store,
    total,
)
from phylo.likelihood.kernels.linking import inlined, inner, kernel
from phylo.likelihood.kernels.memory import Memory
from phylo.likelihood.kernels.substitution import transition

TINY = 2.0**-1000
# Partials are rescaled below this, early enough that the product of three cannot underflow.
_SMALL = 2.0**-200


@inlined
def locate(m: Memory, slot: int, p: int) -> tuple[Pointer, int, int]:
    """Where a part's partials start, and the rows from one block, and one category, to the next."""
    part = m.parts[p]
    if slot < m.n_taxa:
        return at(m.tips, slot * m.tips.shape[1] + part.first_tip), part.n_rows, 0
    start = (slot - m.n_taxa) * m.partials.shape[1] + part.first_partial
    return at(m.partials, start), part.n_rows * part.n_rates, part.n_rows


@inlined
def _exponents(m: Memory, slot: int, p: int, row: int) -> Lanes:
    if not m.scaled[slot]:
        return spread(0.0)
    start = (slot - m.n_taxa) * m.exponents.shape[1] + m.parts[p].first_exponent
    return load(at(m.exponents, start), row)


@inlined
def _four_rows(matrix: Pointer, vectors: Pointer, n: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
    """The first four rows of an n by n matrix, times a vector for each lane."""
    x = load(vectors, 0)
    a, b, c, d = matrix[0] * x, matrix[n] * x, matrix[2 * n] * x, matrix[3 * n] * x
    for j in range(1, n):
        x = load(vectors, j)
        a += matrix[j] * x
        b += matrix[n + j] * x
        c += matrix[2 * n + j] * x
        d += matrix[3 * n + j] * x
    return a, b, c, d


@inlined
def _multiply(
    m: Memory, p: int, n: int, slot: int, left: int, left_matrix: int, right: int, right_matrix: int
) -> float:
    """Returns the smallest value that any pattern and category has for its likeliest state."""
    part = m.parts[p]
    n_rates, out = part.n_rates, locate(m, slot, p)[0]
    x, x_block, x_rate = locate(m, left, p)
    y, y_block, y_rate = locate(m, right, p)
    px = at(m.matrices, left_matrix * m.matrices.shape[1] + part.first_matrix)
    py = at(m.matrices, right_matrix * m.matrices.shape[1] + part.first_matrix)
    lowest = spread(1.0)
    for _ in range(part.n_blocks):
        for c in range(n_rates):
            highest = spread(0.0)
            for quad in range(n // 4):
                start = (c * n + 4 * quad) * n
                u = _four_rows(at(px, start), at(x, c * x_rate * WIDTH), n)
                v = _four_rows(at(py, start), at(y, c * y_rate * WIDTH), n)
                w0, w1, w2, w3 = u[0] * v[0], u[1] * v[1], u[2] * v[2], u[3] * v[3]
                store(out, 0, w0)
                store(out, 1, w1)
                store(out, 2, w2)
                store(out, 3, w3)
                highest = larger(highest, larger(larger(w0, w1), larger(w2, w3)))
                out = at(out, 4 * WIDTH)
            lowest = smaller(lowest, highest)
        x, y = at(x, x_block * WIDTH), at(y, y_block * WIDTH)
    return least(lowest)


@inner
def _rescale(m: Memory, slot: int, left: int, right: int, small: bool) -> None:
    """Each category has its own exponent: one that is negligible here may dominate at the root."""
    for p in range(m.parts.shape[0]):
        part = m.parts[p]
        n, out = part.n_rows, locate(m, slot, p)[0]
        exponents = at(m.exponents, (slot - m.n_taxa) * m.exponents.shape[1] + part.first_exponent)
        for row in range(part.n_blocks * part.n_rates):
            power = _exponents(m, left, p, row) + _exponents(m, right, p, row)
            if small:
                highest = spread(TINY)
                for i in range(row * n, row * n + n):
                    highest = larger(highest, load(out, i))
                power += exponent(highest)
                factor = power_of_two(0.0 - exponent(highest))
                for i in range(row * n, row * n + n):
                    store(out, i, load(out, i) * factor)
            store(exponents, row, power)


@inner
def join(m: Memory, slot: int, left: int, left_matrix: int, right: int, right_matrix: int) -> None:
    """Fill `slot` with the partials of two slots, each carried through a matrix."""
    lowest = 1.0
    for p in range(m.parts.shape[0]):
        n = m.parts[p].n_rows
        if n == 4:  # With a constant, the compiler unrolls the loops over states.
            lowest = min(lowest, _multiply(m, p, 4, slot, left, left_matrix, right, right_matrix))
        else:
            lowest = min(lowest, _multiply(m, p, n, slot, left, left_matrix, right, right_matrix))
    m.scaled[slot] = lowest < _SMALL or m.scaled[left] or m.scaled[right]
    if m.scaled[slot]:
        _rescale(m, slot, left, right, lowest < _SMALL)
    for word in range(m.members.shape[1]):
        m.members[slot, word] = m.members[left, word] | m.members[right, word]


@inlined
def across(m: Memory, edge: int, node: int) -> int:
    return m.ends[edge, 0] + m.ends[edge, 1] - node


@inlined
def other_edges(m: Memory, node: int, edge: int) -> tuple[int, int]:
    a, b, c = m.edges[node, 0], m.edges[node, 1], m.edges[node, 2]
    return (b if a == edge else a), (b if c == edge else c)


@inlined
def matrix_of(m: Memory, edge: int) -> int:
    return transition(m, edge, m.lengths[edge])


@inner
def turn(m: Memory, node: int, edge: int) -> None:
    """Bring the partials of `node` up to date, facing `edge`."""
    if node < m.n_taxa or m.facing[node] == edge:
        return
    m.facing[node], m.queue[0] = edge, node
    done, count = 0, 1
    while done < count:
        node = m.queue[done]
        done += 1
        for below in other_edges(m, node, m.facing[node]):
            child = across(m, below, node)
            if child >= m.n_taxa and m.facing[child] != below:
                m.facing[child], m.queue[count] = below, child
                count += 1
    while count:
        count -= 1
        node = m.queue[count]
        a, b = other_edges(m, node, m.facing[node])
        join(m, node, across(m, a, node), matrix_of(m, a), across(m, b, node), matrix_of(m, b))


@inlined
def focus(m: Memory, edge: int) -> None:
    for end in range(2):
        turn(m, m.ends[edge, end], edge)


@inner
def align(m: Memory, first: int, second: int) -> None:
    """Fill `m.factors` and `m.shifts` for the product of two slots."""
    for p in range(m.parts.shape[0]):
        part = m.parts[p]
        factors = at(m.factors, part.first_exponent)
        for block in range(part.n_blocks):
            # The term for invariable sites is not scaled, so where it is above 0, nothing shifts.
            invariable = load(at(m.invariable, part.first_pattern), block)
            shift = smaller(invariable * 1e300 - 1e15, 0.0)
            rows = range(block * part.n_rates, (block + 1) * part.n_rates)
            for row in rows:
                store(factors, row, _exponents(m, first, p, row) + _exponents(m, second, p, row))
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
    n_rates, weight = part.n_rates, m.category_weights[p]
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
                v = _four_rows(at(py, (c * n + i) * n), at(y, c * y_rate * WIDTH), n)
                term = (pi[i] * load(u, 0) * v[0] + pi[i + 1] * load(u, 1) * v[1]) + (
                    pi[i + 2] * load(u, 2) * v[2] + pi[i + 3] * load(u, 3) * v[3]
                )
                summed += term * load(factors, block * n_rates + c) if scaled else term
        store(out, block, summed * weight + load(invariable, block))
        x, y = at(x, x_block * WIDTH), at(y, y_block * WIDTH)


@inner
def score_between(m: Memory, near: int, far: int, matrix: int) -> float:
    """The log-likelihood of the tree that joins two slots through a matrix."""
    scaled = m.scaled[near] or m.scaled[far]
    if scaled:
        align(m, near, far)
    for p in range(m.parts.shape[0]):
        if m.parts[p].n_rows == 4:
            _sum_states(m, p, 4, near, far, matrix, scaled)
        else:
            _sum_states(m, p, m.parts[p].n_rows, near, far, matrix, scaled)
    return sum_logs(m, scaled)


@inner
def score_across(m: Memory, edge: int) -> float:
    """The tree's log-likelihood. The focus moves to `edge`."""
    focus(m, edge)
    return score_between(m, m.ends[edge, 0], m.ends[edge, 1], matrix_of(m, edge))


@kernel
def score_at(m: Memory, edge: int) -> float:
    return score_across(m, edge)
