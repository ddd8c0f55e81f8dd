"""Hand many arrays to kernels as one pointer.

Numba passes a tuple of arrays field by field and counts references at every call, which costs
more time, at compilation and in short calls, than the likelihood of a small tree.
"""

from typing import Any

import numba
import numpy as np
from numba.core import cgutils, types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    unbox,
)
from numba.np.arrayobj import populate_array

_WORDS = 3  # For each field: a whole number, or an array's address and its one or two lengths.


class _StructType(types.Type):
    def __init__(self, name: str, members: dict[str, Any]) -> None:
        self.members = members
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

    def __post_init__(self) -> None:
        fields = dict(vars(self))
        if "_numba_type_" not in vars(type(self)):
            members = {name: numba.typeof(value) for name, value in fields.items()}
            type(self)._numba_type_ = _StructType(type(self).__name__, members)
        rows = [
            (value.ctypes.data, value.shape[0], value.shape[-1])
            if isinstance(value, np.ndarray)
            else (value, 0, 0)
            for value in fields.values()
        ]
        table = np.array(rows, np.intp)
        vars(self).update(_table=table, _address=table.ctypes.data)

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


@lower_getattr_generic(_StructType)
def _member(context: Any, builder: Any, struct: _StructType, value: Any, name: str) -> Any:
    member, first = struct.members[name], _WORDS * list(struct.members).index(name)
    table = builder.bitcast(value, cgutils.intp_t.as_pointer())

    def word(number: int) -> Any:
        return builder.load(builder.gep(table, [cgutils.intp_t(first + number)]))

    if not isinstance(member, types.Array):
        return word(0)
    array = context.make_array(member)(context, builder)
    size = cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(member.dtype)))
    shape = [word(1 + axis) for axis in range(member.ndim)]
    strides = [builder.mul(length, size) for length in shape[1:]] + [size]
    populate_array(array, builder.inttoptr(word(0), array.data.type), shape, strides, size, None)
    return array._getvalue()
