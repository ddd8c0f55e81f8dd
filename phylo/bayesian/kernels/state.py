"""What a chain keeps beside the likelihood's memory, and its random numbers."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from phylo.compiled import Struct, inlined, inner
from phylo.compiled.vectors import intrinsic

# Places in `Chain.numbers`. Branch lengths with the sum T have a prior density in proportion to
# T ** LENGTH_POWER * exp(-LENGTH_RATE * T), and the gamma shape's is exponential with SHAPE_RATE.
LENGTH_RATE, LENGTH_POWER, SHAPE_RATE, SCORE, TREE_LENGTH = range(5)

MOVES = ("branch length", "NNI", "SPR", "model, walk", "model, independent", "model, one value")
LENGTH, NNI, SPR, WALK, INDEPENDENT, SINGLE = range(len(MOVES))


@dataclass(eq=False)
class Chain(Struct):
    next_double: int  # The address of a NumPy bit generator's function,
    generator: int  # and of its state.
    first_free: int  # The first coordinate that moves: 1 if the parts' rates are fixed.
    numbers: np.ndarray
    place: np.ndarray  # of the tour: a node, and one of its sides
    counts: np.ndarray  # (move, 2): tried and accepted
    kinds: np.ndarray  # (part, coordinate)
    shares: np.ndarray  # of the sites, for each part

    # Each part's proposals. The first coordinate is that of the tree length times the part's rate.
    centres: np.ndarray  # (part, coordinate)
    roots: np.ndarray  # (part, coordinate * coordinate): the Cholesky factor of a covariance
    scales: np.ndarray  # (part): of a random walk's steps

    # Scratch.
    saved: np.ndarray  # (part, coordinate)
    whitened: np.ndarray  # (coordinate)
    ratios: np.ndarray  # (part): logarithms of acceptance ratios
    scores: np.ndarray  # (part)


@intrinsic
def _call_generator(typing: Any, function: Any, state: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = ir.FunctionType(ir.DoubleType(), [cgutils.voidptr_t]).as_pointer()
        arguments = [builder.inttoptr(args[1], cgutils.voidptr_t)]
        return builder.call(builder.inttoptr(args[0], pointer), arguments)

    return types.float64(types.intp, types.intp), emit


@inlined
def uniform(c: Chain) -> float:
    """From [0, 1)."""
    return _call_generator(c.next_double, c.generator)


@inner
def normal(c: Chain) -> float:
    return math.sqrt(-2 * math.log(1 - uniform(c))) * math.cos(2 * math.pi * uniform(c))


@inner
def gamma(c: Chain, shape: float) -> float:
    """For a shape of at least 1, by the method of Marsaglia and Tsang (2000)."""
    d = shape - 1 / 3
    while True:
        z = normal(c)
        v = (1 + z / math.sqrt(9 * d)) ** 3
        if v > 0 and math.log(1 - uniform(c)) < z * z / 2 + d * (1 - v + math.log(v)):
            return d * v


@inner
def accepts(c: Chain, move: int, log_ratio: float) -> bool:
    """The Metropolis-Hastings decision. A ratio that is NaN is refused."""
    accepted = math.log(1 - uniform(c)) <= log_ratio
    c.counts[move, 0] += 1
    c.counts[move, 1] += accepted
    return accepted
