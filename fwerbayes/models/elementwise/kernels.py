"""What permutations need beyond a product. Observation i takes the design's row `orders[i]`."""

import numpy as np

from fwerbayes.devices.compilation import SEPARATE
from fwerbayes.devices.kernels import first_row, first_thread, kernel, row_step, thread_step

# Observations that are added to a product while it is in a register.
_AT_ONCE = 8


@kernel(fastmath={"contract"}, **SEPARATE)
def permuted_products(
    orders: np.ndarray, column: np.ndarray, data: np.ndarray, products: np.ndarray
) -> None:
    """`column` and `data` are (observations x elements); `products` is zero at first."""
    n = np.int64(orders.shape[1])
    for group in range(n // _AT_ONCE):
        for draw in range(first_row(), orders.shape[0], row_step()):
            for element in range(first_thread(), data.shape[1], thread_step()):
                total = products[draw, element]
                for place in range(_AT_ONCE):
                    own = np.uint64(group * _AT_ONCE + place)
                    total += column[np.uint32(orders[draw, own]), element] * data[own, element]
                products[draw, element] = total
    for observation in range(n - n % _AT_ONCE, n):
        for draw in range(first_row(), orders.shape[0], row_step()):
            row = orders[draw, observation]
            for element in range(first_thread(), data.shape[1], thread_step()):
                products[draw, element] += column[row, element] * data[observation, element]


@kernel(fastmath={"contract"})
def skip_gaps(
    orders: np.ndarray,
    inverses: np.ndarray,
    first: int,
    present: np.ndarray,
    data: np.ndarray,
    shared: np.ndarray,
    own: np.ndarray,
    products: np.ndarray,
) -> None:
    """Mend `products` (elements x columns x draws), whose elements count from `first`.

    An observation that got the row of a missing one follows the permutation on until it reaches a
    row that is present. That is a uniform permutation of those present, within the same blocks.
    """
    for place in range(first_row(), products.shape[0], row_step()):
        element = first + place
        for gap in range(orders.shape[1]):
            if not present[element, gap]:
                for draw in range(first_thread(), orders.shape[0], thread_step()):
                    if present[element, inverses[draw, gap]]:
                        value, row = data[element, inverses[draw, gap]], orders[draw, gap]
                        while not present[element, row]:
                            row = orders[draw, row]
                        for j in range(shared.shape[1]):
                            products[place, j, draw] += value * (shared[row, j] - shared[gap, j])
                        for j in range(own.shape[0]):
                            column = shared.shape[1] + j
                            products[place, column, draw] += value * own[j, element, row]
