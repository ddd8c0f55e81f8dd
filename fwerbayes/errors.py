"""The exceptions of both packages, and the checks that turn bad input into them."""

import math
import os
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from pathlib import Path
from typing import Any

MAX_TEXT_BYTES = 2**30


class InputError(ValueError):
    """Bad input. The message names the file or option, the value and the remedy.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> try:
    ...     fb.adjust([0.01, 2])
    ... except fb.InputError as error:
    ...     print(error)
    p holds 2. P-values lie between 0 and 1.
    """


class NoParametricTest(InputError):
    """`correct` cannot give valid p-values for these data and this contrast; `permute` can.

    Examples
    --------
    >>> import numpy as np, fwerbayes as fb
    >>> skewed = fb.fit(np.random.default_rng(0).exponential(size=(40, 500)) - 1)
    >>> try:
    ...     result = fb.correct(skewed)
    ... except fb.NoParametricTest:
    ...     result = fb.permute(skewed, n_resamples=100)
    >>> result.method
    'permutation'
    """


class TooSkewedToFlip(InputError):
    """Variance groups need sign flips, and only `permute` can be told to flip all the same."""


class UnknownKeyword(InputError, TypeError):
    """A keyword that the function does not have. It is a TypeError too, as Python's own is."""


class DeviceError(RuntimeError):
    """The GPU failed or disagreed with the CPU, so there is no result.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> model = fb.fit([[9.0, 0.0], [9.1, 1.0], [9.2, -1.0]])
    >>> try:
    ...     result = fb.permute(model)
    ... except fb.DeviceError:
    ...     result = fb.permute(model, device="cpu")
    """


class ShardFinished(Exception):
    """A run with ``shard`` saved its share of the blocks. A last plain run gives the result.

    Examples
    --------
    >>> import fwerbayes as fb
    >>> model = fb.fit([[9.0, 0.0], [9.1, 1.0], [9.2, -1.0]])
    >>> try:
    ...     fb.permute(model, checkpoint="blocks", shard="1/2")
    ... except fb.ShardFinished:
    ...     print("saved")
    saved
    """


def listing(items: Iterable[object], limit: int = 8) -> str:
    """Quote the first few items for a message."""
    quoted = [repr(str(item)) for item in items]
    more = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + more


def check_choice(name: str, value: Any, allowed: Collection[Any]) -> None:
    if not isinstance(value, str | Real) or value not in allowed:
        choices = ", ".join(repr(choice) for choice in allowed)
        raise InputError(f"{name}={value!r} is not allowed. Use one of {choices}.")


def check_probability(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise InputError(f"{name}={value!r} is not a probability. Give a number between 0 and 1.")
    return float(value)


def check_positive(name: str, value: Any) -> float:
    if value is True or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name}={value!r} is not allowed. Give a finite number above 0.")
    return float(value)


def check_range(name: str, value: Any, least: float, most: float) -> None:
    if not isinstance(value, Real) or not least <= float(value) <= most:
        raise InputError(f"{name}={value!r} is not allowed. Give a number from {least} to {most}.")


def check_count(name: str, value: Any, least: int = 1, most: int | None = None) -> int:
    whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not whole or value < least or (most and value > most):
        span = f"from {least} to {most:,}" if most else f"of at least {least}"
        raise InputError(f"{name}={value!r} is not allowed. Give a whole number {span}.")
    return int(value)


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a UTF-8 file, without a byte-order mark and with any line ends as newlines."""
    try:
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise InputError(f"{path} is larger than 1 GiB, the limit for a text file.")
        text = Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None
    except UnicodeDecodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text (byte {error.start}). Save it as plain text in UTF-8."
        ) from None
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text. Save it as plain text in UTF-8.")
    return text
