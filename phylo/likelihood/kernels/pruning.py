"""Felsenstein's pruning, eight patterns at a time."""

from phylo.compiled import Pointer, inlined, inner
from phylo.compiled.float_lanes import (
    WIDTH,
    Lanes,
    at,
    exponent,
    larger,
    least,
    load,
    power_of_two,
    smaller,
    spread,
    store,
)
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
def exponents_of(m: Memory, slot: int, p: int, row: int) -> Lanes:
    if not m.scaled[slot]:
        return spread(0.0)
    start = (slot - m.n_taxa) * m.exponents.shape[1] + m.parts[p].first_exponent
    return load(at(m.exponents, start), row)


@inlined
def four_rows(matrix: Pointer, vectors: Pointer, n: int) -> tuple[Lanes, Lanes, Lanes, Lanes]:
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
                u = four_rows(at(px, start), at(x, c * x_rate * WIDTH), n)
                v = four_rows(at(py, start), at(y, c * y_rate * WIDTH), n)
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
            power = exponents_of(m, left, p, row) + exponents_of(m, right, p, row)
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


@inner
def carry(m: Memory, slot: int, source: int, matrix: int) -> None:
    """Fill `slot` with another's partials at the far end of a branch, times each state's chance."""
    for p in range(m.parts.shape[0]):
        part = m.parts[p]
        n, out = part.n_rows, locate(m, slot, p)[0]
        x, x_block, x_rate = locate(m, source, p)
        px = at(m.matrices, matrix * m.matrices.shape[1] + part.first_matrix)
        for block in range(part.n_blocks):
            for c in range(part.n_rates):
                for i in range(0, n, 4):
                    u = four_rows(
                        at(px, (c * n + i) * n), at(x, (block * x_block + c * x_rate) * WIDTH), n
                    )
                    for j in range(4):
                        store(out, j, u[j] * (m.frequencies[p, i + j] * m.category_weights[p, c]))
                    out = at(out, 4 * WIDTH)
    m.scaled[slot] = m.scaled[source]
    if m.scaled[slot]:
        _rescale(m, slot, source, 0, False)  # A tip is never scaled.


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
def update_partials(m: Memory, node: int, edge: int) -> None:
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
def move_root(m: Memory, edge: int) -> None:
    for end in range(2):
        update_partials(m, m.ends[edge, end], edge)
