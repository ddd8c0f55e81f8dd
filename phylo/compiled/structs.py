"""Hand many arrays to kernels as one pointer.

Numba passes a tuple of arrays field by field and counts references at every call, which costs
more time, at compilation and in short calls, than the likelihood of a small tree.
"""

import ctypes
import math
from typing import Annotated, Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array

_WORDS = 3  # For each field: a whole number, or an array's address and its one or two lengths.
_CACHE_LINE = 64
_NOTHING: Any = ctypes.c_char * 0

# An array that kernels see with no length, which spares them the test for a negative index.
Pointer = Annotated[Any, "pointer"]


def _address_of(array: np.ndarray) -> int:
    """``array.ctypes.data`` takes four times as long, which a short search notices."""
    return ctypes.addressof(_NOTHING.from_buffer(array))


def aligned(shape: tuple[int, ...], dtype: Any = np.float64, make: Any = np.zeros) -> np.ndarray:
    """An array that starts on a cache line, as then does every set of lanes in it."""
    size = math.prod(shape)
    buffer = make(size + _CACHE_LINE, dtype)
    start = -_address_of(buffer) % _CACHE_LINE // buffer.itemsize
    return buffer[start : start + size].reshape(shape)


class Variable:
    """A whole number in a `Struct` that both kernels and Python may change. It starts at 0."""

    def __set_name__(self, owner: Any, name: str) -> None:
        self.word = _WORDS * len(owner._variables)
        owner._variables = (*owner._variables, name)

    def __get__(self, struct: Any, owner: Any = None) -> int:
        return struct._table.item(self.word)

    def __set__(self, struct: Any, value: int) -> None:
        struct._table[self.word] = value


class _StructType(types.Type):
    def __init__(self, name: str, members: dict[str, Any], n_variables: int) -> None:
        self.members, self.n_variables = members, n_variables
        super().__init__(name)

    @property
    def key(self) -> tuple:
        return self.name, tuple(self.members.items())


register_model(_StructType)(models.OpaqueModel)


class Struct:
    """A base for dataclasses of whole numbers and contiguous arrays, which kernels read by name.

    Kernels hold addresses, so write into the arrays and never replace them.
    """

    _numba_type_: _StructType
    _variables: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        kind, words = type(self), [0] * (_WORDS * len(self._variables))
        if "_numba_type_" not in vars(kind):
            members: dict[str, Any] = dict.fromkeys(self._variables, types.int64)
            for name, value in vars(self).items():
                own, bare = numba.typeof(value), kind.__annotations__[name] is Pointer
                members[name] = types.CPointer(own.dtype) if bare else own
            kind._numba_type_ = _StructType(kind.__name__, members, len(self._variables))
        for value in vars(self).values():
            is_array = isinstance(value, np.ndarray)
            words += (
                (_address_of(value), len(value), value.shape[-1]) if is_array else (value, 0, 0)
            )
        table = np.array(words, np.intp)
        vars(self).update(_table=table, _address=_address_of(table))

    def __reduce__(self) -> Any:
        raise TypeError(f"{type(self).__name__} holds addresses, so it cannot be copied")


@unbox(_StructType)
def _unbox(struct: _StructType, value: Any, c: Any) -> NativeValue:
    address = c.pyapi.object_getattr_string(value, "_address")
    pointer = c.pyapi.long_as_voidptr(address)
    c.pyapi.decref(address)
    return NativeValue(pointer)


@infer_getattr
class _Members(AttributeTemplate):
    key = _StructType

    def generic_resolve(self, struct: _StructType, name: str) -> Any:  # type: ignore[override]
        return struct.members.get(name)


def _address(builder: Any, struct: _StructType, value: Any, name: str, word: int = 0) -> Any:
    table = builder.bitcast(value, cgutils.intp_t.as_pointer())
    return builder.gep(table, [cgutils.intp_t(_WORDS * list(struct.members).index(name) + word)])


@lower_setattr_generic(_StructType)
def _set_variable(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    builder.store(args[1], _address(builder, signature.args[0], args[0], name))


@lower_getattr_generic(_StructType)
def _member(context: Any, builder: Any, struct: _StructType, value: Any, name: str) -> Any:
    member = struct.members[name]

    def word(number: int) -> Any:
        loaded = builder.load(_address(builder, struct, value, name, number))
        if list(struct.members).index(name) >= struct.n_variables:
            # Without this LLVM reads the table again after each store to an array.
            loaded.set_metadata("invariant.load", builder.module.add_metadata([]))
        return loaded

    if isinstance(member, types.CPointer):
        return builder.inttoptr(word(0), context.get_value_type(member))
    if not isinstance(member, types.Array):
        return word(0)
    array = context.make_array(member)(context, builder)
    size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(member.dtype)))
    shape = [word(1 + axis) for axis in range(member.ndim)]
    strides = [builder.mul(length, size) for length in shape[1:]] + [size]
    populate_array(array, builder.inttoptr(word(0), array.data.type), shape, strides, size, None)
    return array._getvalue()
