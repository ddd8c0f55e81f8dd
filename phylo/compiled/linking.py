"""Three ways to declare a kernel: called from Python, called by kernels, or part of its caller.

Numba copies each callee into every caller and optimises it there again. For kernels five calls
deep that takes over a minute. An `inner` kernel is compiled once, and callers find it by name.
"""

from collections.abc import Callable
from typing import Any

from llvmlite.binding import add_symbol
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock

from fwerbayes.devices import compiled
from phylo.compiled.vectors import intrinsic

_TYPES = {int: types.int64, float: types.float64, bool: types.boolean}
# Kernels allocate nothing, so they need not count references.
_OPTIONS = {"_nrt": False, "no_cfunc_wrapper": True}


def _link_callees(function: Callable[..., Any]) -> None:
    for name in function.__code__.co_names:
        link = getattr(function.__globals__.get(name), "link_kernel", None)
        if link is not None:
            link()


def kernel(function: Callable[..., Any], **options: Any) -> Any:
    """A kernel that Python calls. Its callees are loaded before it, also from the cache."""
    dispatcher = compiled(function, **_OPTIONS, **options)
    compile_alone = dispatcher.compile

    @global_compiler_lock
    def compile_linked(signature: Any) -> Any:
        _link_callees(function)
        return compile_alone(signature)

    dispatcher.compile = compile_linked
    dispatcher.link_kernel = lambda: _link_callees(function)
    return dispatcher


def inlined(function: Callable[..., Any]) -> Any:
    """A short kernel that becomes part of its callers."""
    return kernel(function, no_cpython_wrapper=True, forceinline=True)


def inner(function: Callable[..., Any]) -> Any:
    """A kernel that only kernels call, with arguments annotated int, float, bool or a `Struct`."""
    dispatcher = kernel(function, no_cpython_wrapper=True)
    symbol = f"{function.__module__}.{function.__name__}"
    kinds = [kind for name, kind in function.__annotations__.items() if name != "return"]

    def link() -> Any:
        if not dispatcher.overloads:
            dispatcher.compile(tuple(_TYPES.get(kind) or kind._numba_type_ for kind in kinds))
            (result,) = dispatcher.overloads.values()
            add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
        return dispatcher.nopython_signatures[0]

    def call(typing: Any, *given: Any) -> Any:
        wanted = link()

        def emit(context: Any, builder: Any, signature: Any, packed: Any) -> Any:
            values = zip(cgutils.unpack_tuple(builder, packed[0]), given, wanted.args, strict=True)
            arguments = [context.cast(builder, *value) for value in values]
            convention, shape = context.call_conv, (wanted.return_type, wanted.args)
            callee = cgutils.get_or_insert_function(
                builder.module, convention.get_function_type(*shape), symbol
            )
            return convention.call_function(builder, callee, *shape, arguments)[1]

        return wanted.return_type(types.StarArgTuple(given)), emit

    caller = intrinsic(call)
    caller.link_kernel = link
    return caller
