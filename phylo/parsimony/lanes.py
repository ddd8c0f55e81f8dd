"""Four 64-bit words as one Numba value, and bare pointers.

Numba does not vectorise loops as short as those over a few hundred sites. LLVM turns these types
into whatever vector instructions the processor has.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from fwerbayes.devices import compiled

LANES = 4

_WORD = ir.IntType(64)
_VECTOR = ir.VectorType(_WORD, LANES)

intrinsic: Callable[..., Any] = extending.intrinsic  # Callers omit the first argument.
entry = compiled(no_cfunc_wrapper=True)


def inner(function: Callable[..., Any], **options: Any) -> Any:
    """A kernel that only kernels call. It compiles once, not again for each constant argument."""
    kernel = compiled(function, no_cpython_wrapper=True, no_cfunc_wrapper=True, **options)
    template = kernel.get_call_template
    kernel.get_call_template = lambda args, kws: template([*map(types.unliteral, args)], kws)
    return kernel


def inlined(function: Callable[..., Any]) -> Any:
    return inner(function, forceinline=True)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


def _define(operation: Any, instruction: str, arity: int) -> None:
    @type_callable(operation)
    def typed(context: Any) -> Any:
        def unary(a: Any) -> Any:
            return _lanes if a == _lanes else None

        def binary(a: Any, b: Any) -> Any:
            return _lanes if a == b == _lanes else None

        return unary if arity == 1 else binary

    @lower_builtin(operation, *[_LanesType] * arity)
    def lowered(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return getattr(builder, instruction)(*args)


_define(operator.and_, "and_", 2)
_define(operator.or_, "or_", 2)
_define(operator.xor, "xor", 2)
_define(operator.add, "add", 2)
_define(operator.invert, "not_", 1)


def _call(builder: Any, name: str, result: Any, value: Any) -> Any:
    kind = ir.FunctionType(result, [_VECTOR])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [value])


def _address(builder: Any, words: Any, index: Any) -> Any:
    return builder.bitcast(builder.gep(words, [index]), _VECTOR.as_pointer())


@intrinsic
def pointer(typing: Any, array: Any, start: Any) -> Any:
    """``array[start:]`` of a flat array, with no length and no count of references."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])

    return types.CPointer(array.dtype)(array, types.int64), build


@intrinsic
def zeros(typing: Any) -> Any:
    return _lanes(), lambda *_: ir.Constant(_VECTOR, None)


@intrinsic
def load(typing: Any, words: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(builder, *args), align=8)

    return _lanes(words, types.int64), build


@intrinsic
def store(typing: Any, words: Any, index: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        builder.store(args[2], _address(builder, *args[:2]), align=8)

    return types.void(words, types.int64, _lanes), build


@intrinsic
def weighted_bits(typing: Any, bits: Any, weights: Any) -> Any:
    """Each lane's number of set bits times its weight, which is below 2**32."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        low = builder.and_(args[1], ir.Constant(_VECTOR, [2**32 - 1] * LANES))
        return builder.mul(_call(builder, f"llvm.ctpop.v{LANES}i64", _VECTOR, args[0]), low)

    return _lanes(_lanes, _lanes), build


@intrinsic
def total(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, f"llvm.vector.reduce.add.v{LANES}i64", _WORD, args[0])

    return types.int64(_lanes), build


@intrinsic
def any_bit(typing: Any, value: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = _call(builder, f"llvm.vector.reduce.or.v{LANES}i64", _WORD, args[0])
        return builder.icmp_unsigned("!=", bits, _WORD(0))

    return types.boolean(_lanes), build


@intrinsic
def scrambled(typing: Any, number: Any) -> Any:
    """SplitMix64's mixing function: 64 bits that look random, for each number."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.mul(args[0], _WORD(0x9E3779B97F4A7C15))
        for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
            bits = builder.mul(builder.xor(bits, builder.lshr(bits, _WORD(shift))), _WORD(factor))
        return bits

    return types.int64(types.int64), build
