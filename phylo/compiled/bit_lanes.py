"""Four 64-bit words as one value in a kernel."""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from phylo.compiled.vectors import Vector, accessors, define, intrinsic, operation

LANES = 4

_WORD = ir.IntType(64)
_WORDS = Vector(_WORD, LANES)


def _llvm(builder: Any, name: str, result: Any, words: Any) -> Any:
    kind, name = ir.FunctionType(result, [_WORDS.llvm]), f"llvm.{name}.v{LANES}i64"
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [words])


def _weighted_bits(builder: Any, bits: Any, weights: Any) -> Any:
    low = builder.and_(weights, _WORDS.llvm([2**32 - 1] * LANES))  # Allows a 32-bit multiply.
    return builder.mul(_llvm(builder, "ctpop", _WORDS.llvm, bits), low)


def _any_bit(builder: Any, words: Any) -> Any:
    return builder.icmp_unsigned("!=", _llvm(builder, "vector.reduce.or", _WORD, words), _WORD(0))


def _split_mix(builder: Any, number: Any) -> Any:
    bits = builder.mul(number, _WORD(0x9E3779B97F4A7C15))
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        bits = builder.mul(builder.xor(bits, builder.lshr(bits, _WORD(shift))), _WORD(factor))
    return bits


def weighted_bits(bits: Any, weights: Any) -> Any:
    """Each lane's number of set bits times its weight, below 2**32. Only kernels can call it."""


@intrinsic
def zeros(typing: Any) -> Any:
    return _WORDS(), lambda *_: _WORDS.llvm(None)


define(operator.and_, _WORDS, (_WORDS, _WORDS), ir.IRBuilder.and_)
define(operator.or_, _WORDS, (_WORDS, _WORDS), ir.IRBuilder.or_)
define(operator.xor, _WORDS, (_WORDS, _WORDS), ir.IRBuilder.xor)
define(operator.add, _WORDS, (_WORDS, _WORDS), ir.IRBuilder.add)
define(operator.invert, _WORDS, (_WORDS,), ir.IRBuilder.not_)
define(weighted_bits, _WORDS, (_WORDS, _WORDS), _weighted_bits)

load, store = accessors(_WORDS)
total = operation(types.int64, lambda b, words: _llvm(b, "vector.reduce.add", _WORD, words))
any_bit = operation(types.boolean, _any_bit)
scrambled = operation(types.int64, _split_mix)  # 64 bits that look random, for each number.
