"""Steps of the integer screen that Numba does not vectorise well, as LLVM's instructions.

Any processor can run them. The arrays must be contiguous, and are read as flat.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

# Elements that are taken at once: one for each bit of a word.
LANES = 64
# Rows whose sums, with the values that they are multiplied by, just fill the registers.
ROWS = 6
# Products are divided by two to this power.
SHIFT = 14

_SHORT, _INT = ir.IntType(16), ir.IntType(32)
# Callers omit the first argument, which its type hints do not say.
_intrinsic: Callable[..., Any] = extending.intrinsic


def _arrays(context: Any, builder: Any, signature: Any, args: Any) -> list[Any]:
    pairs = zip(signature.args, args, strict=True)
    return [context.make_array(kind)(context, builder, each) for kind, each in pairs]


def _at(builder: Any, items: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(builder.gep(items, [index]), kind.as_pointer())


def _shuffled(builder: Any, vector: Any, places: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT, len(places))(list(places)))


def _repeated(builder: Any, value: Any, count: int) -> Any:
    one = builder.insert_element(ir.VectorType(value.type, 1)(None), value, _INT(0))
    return _shuffled(builder, one, [0] * count)


def _pair_sums(builder: Any, first: Any, second: Any) -> Any:
    """Each int32 is a pair of int16. LLVM knows these steps as x86's one instruction pmaddwd."""
    count = 2 * first.type.count
    halves = (builder.bitcast(each, ir.VectorType(_SHORT, count)) for each in (first, second))
    products = builder.mul(*(builder.sext(each, ir.VectorType(_INT, count)) for each in halves))
    return builder.add(*(_shuffled(builder, products, range(odd, count, 2)) for odd in (0, 1)))


def _lanes(builder: Any, items: Any, start: Any) -> Any:
    return builder.load(_at(builder, items, start, ir.VectorType(_SHORT, LANES)), align=2)


def _flags(builder: Any, values: Any, first: Any, count: Any) -> Any:
    low, span = (_repeated(builder, builder.trunc(each, _SHORT), LANES) for each in (first, count))
    is_beyond = builder.icmp_unsigned(">=", builder.sub(values, low), span)
    return builder.bitcast(is_beyond, ir.IntType(LANES))


@_intrinsic
def beyond(typing: Any, sums: Any, start: Any, first: Any, count: Any) -> Any:
    """A bit for each of `LANES` int16, set unless it is one of the `count` numbers from `first`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = context.make_array(sums)(context, builder, args[0]).data
        return _flags(builder, _lanes(builder, items, args[1]), *args[2:])

    return types.uint64(sums, types.intp, types.int32, types.int32), emit


@_intrinsic
def sum_beyond(typing: Any, table: Any, places: Any, first: Any, count: Any) -> Any:
    """As `beyond`, for the sum of the table's lanes that start at the uint32 `places`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        items = context.make_array(table)(context, builder, args[0]).data
        starts = context.make_array(places)(context, builder, args[1])
        total = cgutils.alloca_once_value(builder, ir.VectorType(_SHORT, LANES)(None))
        with cgutils.for_range(builder, starts.nitems) as loop:
            start = builder.load(builder.gep(starts.data, [loop.index]))
            values = _lanes(builder, items, builder.zext(start, loop.index.type))
            builder.store(builder.add(builder.load(total), values), total)
        return _flags(builder, builder.load(total), *args[2:])

    return types.uint64(table, places, types.int32, types.int32), emit


@_intrinsic
def dot_of_eights(typing: Any, first: Any, second: Any) -> Any:
    """The float64 product of two rows, up to their last whole eight values.

    Numba's own loop leaves up to 31 values to be added one after another.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        rows = _arrays(context, builder, signature, args)
        size, doubles = rows[0].nitems, ir.VectorType(ir.DoubleType(), 8)
        total = cgutils.alloca_once_value(builder, doubles(None))
        with cgutils.for_range(builder, builder.lshr(size, size.type(3))) as loop:
            start, factors = builder.shl(loop.index, size.type(3)), []
            for row, kind in zip(rows, signature.args, strict=True):
                eight = ir.VectorType(context.get_value_type(kind.dtype), 8)
                values = builder.load(_at(builder, row.data, start, eight), align=4)
                factors.append(values if eight == doubles else builder.fpext(values, doubles))
            builder.store(builder.fadd(builder.load(total), builder.fmul(*factors)), total)
        sums = builder.load(total)
        for half in 4, 2, 1:
            parts = (_shuffled(builder, sums, range(at, at + half)) for at in (0, half))
            sums = builder.fadd(*parts)
        return builder.extract_element(sums, _INT(0))

    return types.float64(first, second), emit


@_intrinsic
def multiply(typing: Any, rows: Any, tile: Any, sums: Any) -> Any:
    """(`ROWS` x pairs) times (pairs x `LANES`) into int16 `sums`; each int32 holds two int16."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        left, right, out = _arrays(context, builder, signature, args)
        n_pairs = builder.extract_value(left.shape, 1)
        number = n_pairs.type
        # AVX-512 has twice the registers, of twice the size.
        width, across = (16, 4) if "+avx512bw" in context.codegen().magic_tuple()[2] else (8, 2)
        words, shorts = ir.VectorType(_INT, width), ir.VectorType(_SHORT, width)
        totals = {
            (row, part * width): cgutils.alloca_once(builder, words)
            for row in range(ROWS)
            for part in range(across)
        }
        for first in range(0, LANES, width * across):
            for total in totals.values():
                builder.store(words(None), total)
            with cgutils.for_range(builder, n_pairs) as loop:
                for (row, lane), total in totals.items():  # LLVM loads each value only once.
                    own = builder.add(builder.mul(n_pairs, number(row)), loop.index)
                    weights = _repeated(builder, builder.load(builder.gep(left.data, [own])), width)
                    place = builder.mul(loop.index, number(LANES))
                    place = builder.add(place, number(first + lane))
                    values = builder.load(_at(builder, right.data, place, words), align=4)
                    added = builder.add(builder.load(total), _pair_sums(builder, weights, values))
                    builder.store(added, total)
            for (row, lane), total in totals.items():
                scaled = builder.ashr(builder.load(total), words([SHIFT] * width))
                target = _at(builder, out.data, number(row * LANES + first + lane), shorts)
                builder.store(builder.trunc(scaled, shorts), target, align=2)

    return types.none(rows, tile, sums), emit
