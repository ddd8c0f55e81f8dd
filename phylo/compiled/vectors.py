"""Short vectors and bare pointers for Numba kernels.

Numba does not vectorise loops over a few hundred values well. LLVM turns a value of these types
into whatever vector instructions the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types

# Callers omit the first argument, which its type hints do not say.
intrinsic: Callable[..., Any] = extending.intrinsic


class Vector(types.Type):
    """The Numba type of `width` values of an LLVM type, such as ``ir.DoubleType()``."""

    def __init__(self, element: Any, width: int) -> None:
        self.llvm = ir.VectorType(element, width)
        super().__init__(f"Vector({element}, {width})")


@extending.register_model(Vector)
class _VectorModel(extending.models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, vector.llvm)


@intrinsic
def pointer(typing: Any, items: Any, start: Any) -> Any:
    """``items[start:]`` of a contiguous array or a pointer, with no length or reference count."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = args[0]
        if isinstance(items, types.Array):
            first = context.make_array(items)(context, builder, first).data
        return builder.gep(first, [args[1]])

    return types.CPointer(items.dtype)(items, types.intp), emit


def accessors(vector: Vector, step: int = 1) -> tuple[Any, Any]:
    """``load(pointer, i)`` and ``store(pointer, i, value)``, for the items from ``i * step``."""

    def address(builder: Any, items: Any, index: Any) -> Any:
        first = builder.gep(items, [builder.mul(index, index.type(step))])
        return builder.bitcast(first, vector.llvm.as_pointer())

    def load(typing: Any, items: Any, index: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            return builder.load(address(builder, *args), align=8)

        return vector(items, types.intp), emit

    def store(typing: Any, items: Any, index: Any, value: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
            builder.store(args[2], address(builder, args[0], args[1]), align=8)

        return types.none(items, types.intp, vector), emit

    return intrinsic(load), intrinsic(store)


def operation(result: Any, emit: Callable[..., Any]) -> Any:
    """A function of one argument for kernels; ``emit(builder, value)`` writes its instructions."""

    def typed(typing: Any, value: Any) -> Any:
        return result(value), lambda context, builder, signature, args: emit(builder, args[0])

    return intrinsic(typed)


def define(
    function: Any, result: Any, arguments: tuple[Any, ...], emit: Callable[..., Any]
) -> None:
    """Let kernels apply an operator or function to one or two arguments of these types."""

    def unary(a: Any) -> Any:
        return result if (a,) == arguments else None

    def binary(a: Any, b: Any) -> Any:
        return result if (a, b) == arguments else None

    extending.type_callable(function)(lambda typing: binary if arguments[1:] else unary)
    lower = extending.lower_builtin(function, *arguments)
    lower(lambda context, builder, signature, args: emit(builder, *args))
