"""Eight float64 values as one Numba value, which LLVM maps to the processor's vector registers.

Lanes take + - * / with each other and with plain numbers. The pruning loops are too short for
automatic vectorisation, which also takes much longer to compile.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from phylo.compiled.linking import inlined
from phylo.compiled.vectors import Vector, accessors, define, operation, pointer

WIDTH = 8
LOG_TWO = math.log(2)
_ROOT_TWO = math.sqrt(2)
_LANES = Vector(ir.DoubleType(), WIDTH)
_FLOATS = _LANES.llvm
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
# The low bits of this number plus a small whole number are that whole number.
_SHIFTER = float(2**_MANTISSA_BITS)

Lanes = Any


def _as_lanes(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _binary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    def on_lanes(builder: Any, *values: Any) -> Any:
        return emit(builder, *(_as_lanes(builder, value) for value in values))

    for pair in (_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES):
        define(function, _LANES, pair, on_lanes)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    # "contract" allows fused multiply-adds, and nothing else of fast maths.
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"])


def _choice(comparison: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(comparison, a, b), a, b)


def larger(a: Lanes, b: Lanes) -> Lanes:
    """The larger value in each lane. Only kernels can call it."""


def smaller(a: Lanes, b: Lanes) -> Lanes:
    """The smaller value in each lane. Only kernels can call it."""


_binary(operator.add, _arithmetic("fadd"))
_binary(operator.iadd, _arithmetic("fadd"))
_binary(operator.sub, _arithmetic("fsub"))
_binary(operator.mul, _arithmetic("fmul"))
_binary(operator.imul, _arithmetic("fmul"))
_binary(operator.truediv, _arithmetic("fdiv"))
_binary(larger, _choice(">"))
_binary(smaller, _choice("<"))


def _reduction(emit: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(builder: Any, value: Any) -> Any:
        for step in (4, 2, 1):
            swapped = _INDICES([lane ^ step for lane in range(WIDTH)])
            value = emit(builder, value, builder.shuffle_vector(value, value, swapped))
        return builder.extract_element(value, cgutils.int32_t(0))

    return reduce


def _exponent(builder: Any, value: Any) -> Any:
    biased = builder.lshr(builder.bitcast(value, _BITS), _BITS([_MANTISSA_BITS] * WIDTH))
    shifted = builder.or_(biased, builder.bitcast(_FLOATS([_SHIFTER] * WIDTH), _BITS))
    offset = _FLOATS([_SHIFTER + _EXPONENT_BIAS] * WIDTH)
    return builder.fsub(builder.bitcast(shifted, _FLOATS), offset)


def _power_of_two(builder: Any, value: Any) -> Any:
    shifted = builder.fadd(value, _FLOATS([_SHIFTER + _EXPONENT_BIAS] * WIDTH))
    bits = builder.shl(builder.bitcast(shifted, _BITS), _BITS([_MANTISSA_BITS] * WIDTH))
    return builder.bitcast(bits, _FLOATS)


spread = operation(_LANES, _as_lanes)
total = operation(types.float64, _reduction(_arithmetic("fadd")))
least = operation(types.float64, _reduction(_choice("<")))
exponent = operation(_LANES, _exponent)  # floor(log2(x)), for x above 0.
power_of_two = operation(_LANES, _power_of_two)  # For whole numbers from -1022 to 1023.
load, store = accessors(_LANES, WIDTH)  # They count in rows of lanes.
at = pointer  # Short, for the sake of the index arithmetic.


@inlined
def log(value: Lanes) -> Lanes:
    """The natural logarithm of positive numbers, to rounding error, by the series for atanh."""
    power = exponent(value * _ROOT_TWO)
    near_one = value * power_of_two(0.0 - power)
    z = (near_one - 1.0) / (near_one + 1.0)
    z2 = z * z
    z4 = z2 * z2
    even = (((z4 * (2 / 17) + 2 / 13) * z4 + 2 / 9) * z4 + 2 / 5) * z4 + 2.0
    odd = (((z4 * (2 / 19) + 2 / 15) * z4 + 2 / 11) * z4 + 2 / 7) * z4 + 2 / 3
    return z * (odd * z2 + even) + power * LOG_TWO
