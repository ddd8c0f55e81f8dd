"""The Numba dialect that parsimony, likelihood and the sampler share.

A kernel allocates nothing. It takes a `Struct` of arrays, and computes on the SIMD lanes of
`bit_lanes` or `float_lanes`. This rests on Numba's internals, so its version has an upper bound.
"""

from phylo.compiled.linking import inlined, inner, kernel
from phylo.compiled.structs import Pointer, Struct, Variable, aligned

__all__ = ["Pointer", "Struct", "Variable", "aligned", "inlined", "inner", "kernel"]
