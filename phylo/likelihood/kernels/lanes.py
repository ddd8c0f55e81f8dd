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
from numba.extending import lower_builtin, models, register_model, type_callable

from phylo.likelihood.kernels.linking import inlined, intrinsic

WIDTH = 8
LOG_TWO = math.log(2)
_ROOT_TWO = math.sqrt(2)
_FLOATS = ir.VectorType(ir.DoubleType(), WIDTH)
_BITS = ir.VectorType(ir.IntType(64), WIDTH)
_INDICES = ir.VectorType(ir.IntType(32), WIDTH)
_MANTISSA_BITS, _EXPONENT_BIAS = 52, 1023
# The low bits of this number plus a small whole number are that whole number.
_SHIFTER = float(2**_MANTISSA_BITS)

Lanes = Any
Pointer = Any


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_LANES = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _LanesType) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _as_lanes(builder: Any, value: Any) -> Any:
    if value.type == _FLOATS:
        return value
    first = builder.insert_element(_FLOATS(ir.Undefined), value, cgutils.int32_t(0))
    return builder.shuffle_vector(first, first, _INDICES(None))


def _operation(result: Any, emit: Callable[..., Any]) -> Any:
    """A function of one argument for kernels; `emit` writes its instructions."""

    def typed(typing: Any, value: Any) -> Any:
        return result(value), lambda context, builder, signature, args: emit(builder, args[0])

    return intrinsic(typed)


def _binary(function: Callable[..., Any], emit: Callable[..., Any]) -> None:
    pairs = [(_LANES, _LANES), (_LANES, types.float64), (types.float64, _LANES)]
    type_callable(function)(lambda typing: lambda a, b: _LANES if (a, b) in pairs else None)
    for pair in pairs:
        lower_builtin(function, *pair)(
            lambda context, builder, signature, args: emit(
                builder, *(_as_lanes(builder, value) for value in args)
            )
        )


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


spread = _operation(_LANES, _as_lanes)
total = _operation(types.float64, _reduction(_arithmetic("fadd")))
least = _operation(types.float64, _reduction(_choice("<")))
exponent = _operation(_LANES, _exponent)  # floor(log2(x)), for x above 0.
power_of_two = _operation(_LANES, _power_of_two)  # For whole numbers from -1022 to 1023.


@intrinsic
def at(typing: Any, array: Any, offset: Any) -> Any:
    """A pointer to the item at `offset` in a contiguous float64 array, or from a pointer."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = args[0]
        if isinstance(array, types.Array):
            start = context.make_array(array)(context, builder, start).data
        return builder.gep(start, [args[1]])

    return types.CPointer(types.float64)(array, types.intp), emit


def _address(builder: Any, pointer: Any, row: Any) -> Any:
    return builder.gep(builder.bitcast(pointer, _FLOATS.as_pointer()), [row])


@intrinsic
def load(typing: Any, pointer: Any, row: Any) -> Any:
    """The values from `pointer[row * WIDTH]` on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, *args), align=8)

    return _LANES(pointer, types.intp), emit


@intrinsic
def store(typing: Any, pointer: Any, row: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(builder, args[0], args[1]), align=8)

    return types.none(pointer, types.intp, _LANES), emit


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
