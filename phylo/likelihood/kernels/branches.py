"""The likelihood as a function of one branch length, and Newton's method on it."""

import math

from phylo.compiled import inlined, inner, kernel
from phylo.compiled.float_lanes import WIDTH, at, larger, load, spread, store, total
from phylo.likelihood.kernels.evaluation import align_exponents, sum_logs
from phylo.likelihood.kernels.memory import EIGENVECTORS, JOINED, MAX_LENGTH, MIN_LENGTH, Memory
from phylo.likelihood.kernels.pruning import TINY, across, join, locate, move_root, other_edges

_MAX_STEPS = 30


@inner
def fill_sum_table(m: Memory, edge: int) -> None:
    """Write each pattern's likelihood as a sum of exponentials in the length of `edge`."""
    move_root(m, edge)
    slot, basis = m.spare + JOINED, m.n_edges + EIGENVECTORS
    join(m, slot, m.ends[edge, 0], basis, m.ends[edge, 1], basis)
    if m.scaled[slot]:
        align_exponents(m, slot, 0, 0)
        for p in range(m.parts.shape[0]):
            part = m.parts[p]
            terms, factors = locate(m, slot, p)[0], at(m.factors, part.first_exponent)
            for row in range(part.n_blocks * part.n_rates):
                for i in range(row * part.n_rows, (row + 1) * part.n_rows):
                    store(terms, i, load(terms, i) * load(factors, row))


@inner
def score_and_derivatives(m: Memory, length: float) -> tuple[float, float, float]:
    """The log-likelihood and its two derivatives, at a length of the sum table's edge."""
    decays, n_patterns = at(m.decays, 0), m.sums.shape[1]
    for p in range(m.parts.shape[0]):
        part = m.parts[p]
        n_terms = part.n_rates * part.n_rows
        for c in range(part.n_rates):
            for k in range(part.n_rows):
                rate, i = m.eigenvalues[p, k] * m.rates[p, c], 3 * (c * part.n_rows + k)
                decays[i] = m.category_weights[p, c] * math.exp(rate * length)
                decays[i + 1] = decays[i] * rate
                decays[i + 2] = decays[i + 1] * rate
        terms, out = locate(m, m.spare + JOINED, p)[0], at(m.sums, part.first_pattern)
        invariable = at(m.invariable, part.first_pattern)
        for block in range(part.n_blocks):
            value, first, second = load(invariable, block), spread(0.0), spread(0.0)
            for i in range(n_terms):
                term = load(terms, i)
                value += term * decays[3 * i]
                first += term * decays[3 * i + 1]
                second += term * decays[3 * i + 2]
            store(out, block, value)
            store(at(out, n_patterns), block, first)
            store(at(out, 2 * n_patterns), block, second)
            terms = at(terms, n_terms * WIDTH)
    score = sum_logs(m, m.scaled[m.spare + JOINED])
    sums, weights = at(m.sums, 0), at(m.weights, 0)
    slope, curvature = spread(0.0), spread(0.0)
    for block in range(n_patterns // WIDTH):
        inverse = 1.0 / larger(load(sums, block), TINY)
        first = load(at(sums, n_patterns), block) * inverse
        second = load(at(sums, 2 * n_patterns), block) * inverse
        slope += load(weights, block) * first
        curvature += load(weights, block) * second - load(weights, block) * first * first
    return score, total(slope), total(curvature)


@inlined
def _next_length(length: float, slope: float, curvature: float) -> float:
    """Newton's step, but exact for k log(length) - n length, the usual shape, where that fits."""
    if not curvature < 0:
        return 3 * length + 1e-3 if slope > 0 else (length / 3 if length > 1e-3 else 0.0)
    plain = length - slope / curvature
    if slope + length * curvature >= 0 or (plain < 0 and length * length * curvature > -0.5):
        return plain
    return min(length * length * curvature / (slope + length * curvature), max(4 * plain, 0.01))


@inner
def optimize_edge(m: Memory, edge: int, tolerance: float) -> float:
    """Give `edge` its best length, to within `tolerance` of log-likelihood, which is returned."""
    fill_sum_table(m, edge)
    length = m.lengths[edge]
    score, slope, curvature = score_and_derivatives(m, length)
    reach = 1.0
    flat = not m.fixed[edge] and abs(slope) + abs(curvature) < 1e-9
    # With no data there is no branch to speak of.
    if flat and score_and_derivatives(m, MIN_LENGTH)[0] > score - 1e-9:
        length = MIN_LENGTH
    for _ in range(0 if m.fixed[edge] else _MAX_STEPS):
        target = min(max(_next_length(length, slope, curvature), MIN_LENGTH), MAX_LENGTH)
        step = (target - length) * reach
        if step == 0 or not abs(slope) > 1e-9:
            break
        if slope * step < 2 * tolerance and abs(step) < 0.2 * length:
            length, score = length + step, score + slope * step / 2
            break
        trial = score_and_derivatives(m, max(length + step, MIN_LENGTH))
        if trial[0] >= score - 1e-9:
            length, reach = max(length + step, MIN_LENGTH), 1.0
            score, slope, curvature = trial
        elif slope * step < tolerance:
            break
        else:
            reach /= 3
    m.lengths[edge] = length
    return score


@kernel
def order_edges(m: Memory, first: int) -> None:
    """List the edges depth first from `first`, so that the virtual root has little way to go."""
    m.order[0], count = first, 1
    for end in range(2):
        m.trail[0, 0], m.trail[0, 1], height = m.ends[first, end], first, 1
        while height:
            height -= 1
            node, edge = m.trail[height, 0], m.trail[height, 1]
            if edge != first:
                m.order[count] = edge
                count += 1
            if node >= m.n_taxa:
                for below in other_edges(m, node, edge):
                    m.trail[height, 0], m.trail[height, 1] = across(m, below, node), below
                    height += 1


@kernel
def smooth(m: Memory, start: int, stop: int, tolerance: float) -> float:
    """Optimise the lengths of a stretch of `m.order`."""
    score = 0.0
    for place in range(start, stop):
        score = optimize_edge(m, m.order[place], tolerance)
    return score
