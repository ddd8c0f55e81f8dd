"""Amino-acid replacement matrices, for the states ARNDCQEGHILKMFPSTWYV.

A PAML file holds the lower triangle of the exchangeabilities, row by row, then the frequencies,
and then any text. The published ones in `matrices` end with their sources.
"""

from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fwerbayes.errors import InputError, read_text

_N_STATES, _N_PAIRS = 20, 190


class Matrix(NamedTuple):
    """The exchangeabilities are the upper triangle, row by row."""

    exchangeabilities: tuple[float, ...]
    frequencies: tuple[float, ...]


def read_paml(path: Path) -> Matrix:
    words = read_text(path).split()[: _N_PAIRS + _N_STATES]
    try:
        numbers = np.array(words, np.float64)
    except ValueError:
        numbers = np.empty(0)
    if numbers.size < _N_PAIRS + _N_STATES or not (np.isfinite(numbers) & (numbers >= 0)).all():
        raise InputError(
            f"{path} does not start with {_N_PAIRS} exchangeabilities and {_N_STATES} frequencies, "
            "none negative, as a PAML matrix does"
        )
    square, frequencies = np.zeros((_N_STATES, _N_STATES)), numbers[_N_PAIRS:]
    square[np.tril_indices(_N_STATES, -1)] = numbers[:_N_PAIRS]
    if frequencies.min() < 1e-8 or abs(frequencies.sum() - 1) > 0.02:
        raise InputError(f"the frequencies in {path} should be above 0 and add up to 1")
    if not np.linalg.matrix_power((square + square.T > 0) + np.eye(_N_STATES), _N_STATES).all():
        raise InputError(f"in {path} some amino acids can never become others")
    rates = square.T[np.triu_indices(_N_STATES, 1)]
    return Matrix(tuple(rates.tolist()), tuple((frequencies / frequencies.sum()).tolist()))


@cache
def published(name: str) -> Matrix:
    if name == "Poisson":
        return Matrix((1.0,) * _N_PAIRS, (1 / _N_STATES,) * _N_STATES)
    return read_paml(Path(__file__).parent / "matrices" / f"{name}.dat")
