"""Permutation tests for any statistic that a user writes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Unpack

import numpy as np
from numpy.typing import ArrayLike

from fwerbayes.errors import InputError, check_choice
from fwerbayes.resampling.null import ALTERNATIVES, FLOAT32_TIES, NullDistribution, oriented
from fwerbayes.resampling.options import RunKeywords, RunOptions
from fwerbayes.resampling.permutations import Permutations
from fwerbayes.resampling.runner import Arrays, Block, Job, run
from fwerbayes.resampling.schemes import Draws, Shuffles, SignFlips

Statistic = Callable[..., ArrayLike]

_PROBES = 16


@dataclass(frozen=True)
class ResamplingResult:
    """What `permutation_test` and `max_statistic_test` give.

    Attributes
    ----------
    statistic : float or numpy.ndarray
        For the data as observed.
    pvalue : float or numpy.ndarray
        In the statistic's shape.
    null_distribution : numpy.ndarray
        An entry for each resample, the observed one first.

    Examples
    --------
    >>> from fwerbayes.resampling import permutation_test
    >>> permutation_test(([1, 2],), sum).null_distribution.tolist()
    [3.0, 1.0, -1.0, -3.0]
    """

    statistic: Any
    pvalue: Any
    null_distribution: np.ndarray


@dataclass(frozen=True)
class _Resampled:
    statistic: Statistic
    pooled: np.ndarray
    groups: np.ndarray
    scheme: Shuffles
    maximised: str | None

    def evaluate(self, draw: np.ndarray) -> np.ndarray:
        if self.scheme.flips:
            samples = list(self.scheme.apply(draw[None], self.pooled))
        else:
            groups = self.groups[draw]
            samples = [self.pooled[groups == g] for g in range(self.groups[-1] + 1)]
        value = self.statistic(*samples)
        # The result of a scipy test would otherwise pass for an array of statistic and p-value.
        return np.asarray(getattr(value, "statistic", value))

    def __call__(self, block: Block) -> Arrays:
        values = []
        for draw in block.draws:
            block.stop_if_cancelled()
            value = self.evaluate(draw).astype(np.float64)
            values.append(oriented(value, self.maximised).max() if self.maximised else value)
        return {"null": np.array(values)}


def _pool(data: Sequence[ArrayLike]) -> tuple[np.ndarray, np.ndarray]:
    try:
        samples = [np.asarray(data)] if isinstance(data, np.ndarray) else [*map(np.asarray, data)]
        pooled = np.concatenate(samples)
    except (TypeError, ValueError) as error:
        raise InputError(
            "data must be a sequence of samples, such as (x, y), each with a row for each "
            f"observation and the same columns: {error}."
        ) from None
    if not all(len(sample) for sample in samples):
        raise InputError("A sample in data is empty. Each needs at least one observation.")
    return pooled, np.repeat(np.arange(len(samples)), [len(sample) for sample in samples])


def _check_observed(observed: np.ndarray, is_family: bool) -> None:
    if observed.dtype.kind not in "biuf" or not observed.size:
        raise InputError(f"The statistic returned {observed!r:.60}. Return real numbers.")
    if observed.ndim and not is_family:
        raise InputError(
            f"The statistic returned shape {observed.shape}. Return one number, or use "
            "max_statistic_test for a family of tests."
        )
    if np.isnan(observed).any():
        raise InputError("The statistic is NaN for the data as given. Remove missing values.")


def _identity(task: _Resampled, draws: Draws) -> object:
    """A function is known by what it returns: its name says nothing of later edits to it."""
    values = [task.evaluate(draw) for draw in draws.between(0, min(draws.count, _PROBES))]
    # As float32, so that another machine's rounding does not make it another function.
    return task.pooled, task.groups, task.maximised, np.array(values, np.float32)


def _resample(
    data: Sequence[ArrayLike],
    statistic: Statistic,
    n_resamples: int,
    maximised: str | None,
    options: RunOptions,
) -> tuple[np.ndarray, np.ndarray, float]:
    """The observed statistic, the resampled ones, and the relative tolerance for ties."""
    if not callable(statistic):
        raise InputError(f"statistic={statistic!r} is not a function. Give one of the samples.")
    if options.executor is not None:
        from joblib import wrap_non_picklable_objects

        statistic = wrap_non_picklable_objects(partial(statistic), keep_wrapper=False)
    pooled, groups = _pool(data)
    scheme = Permutations(len(pooled), labels=groups) if groups[-1] else SignFlips(len(pooled))
    draws = Draws(scheme, n_resamples, options.seed)
    task = _Resampled(statistic, pooled, groups, scheme, maximised)
    observed = task.evaluate(draws.between(0, 1)[0])
    _check_observed(observed, maximised is not None)
    identity = _identity(task, draws) if options.checkpoint else None
    values = run(Job("permutations", task, draws, 64, identity=identity), options)["null"]
    return observed, values, FLOAT32_TIES if np.float32 in (observed.dtype, pooled.dtype) else 1e-12


def _null(values: np.ndarray, tolerance: float) -> NullDistribution:
    # Rounding follows the statistic's usual size, even where the observed value is about 0.
    finite = np.abs(values[np.isfinite(values)])
    slack = tolerance * float(np.median(finite)) if finite.size else 0.0
    return NullDistribution(values, tolerance=tolerance, slack=slack)


def permutation_test(
    data: Sequence[ArrayLike],
    statistic: Statistic,
    *,
    n_resamples: int = 10_000,
    alternative: str = "two-sided",
    **options: Unpack[RunKeywords],
) -> ResamplingResult:
    """A permutation test of any statistic.

    Parameters
    ----------
    data : sequence of arrays
        The samples, with a row for each observation. Two or more, ``(x, y)``, are permuted between
        groups. One, ``(x,)``, has its signs flipped.
    statistic : callable
        ``statistic(*data)`` returns one number.
    n_resamples : int
        The data as observed are one of them. If fewer are distinct, all of those are used.
    alternative : {"two-sided", "greater", "less"}
        The two-sided p is twice the smaller tail, so the statistic need not be centred on 0.
    **options
        The seed, workers and so on, as for `RunOptions.of`.

    Returns
    -------
    ResamplingResult

    Examples
    --------
    >>> from fwerbayes.resampling import permutation_test
    >>> permutation_test(([5, 6, 7], [1, 2, 3]), lambda x, y: x.mean() - y.mean()).pvalue
    0.1

    References
    ----------
    Ernst, M. D. (2004). Permutation methods: a basis for exact inference. Statistical Science, 19,
    676-685.
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    settings = RunOptions.of(**options)
    observed, values, ties = _resample(data, statistic, n_resamples, None, settings)
    greater, less = _null(values, ties).pvalue, _null(-values, ties).pvalue
    tails = {"greater": greater, "less": less, "two-sided": min(1.0, 2 * min(greater, less))}
    return ResamplingResult(float(observed), tails[alternative], values)


def max_statistic_test(
    data: Sequence[ArrayLike],
    statistic: Statistic,
    *,
    n_resamples: int = 10_000,
    alternative: str = "two-sided",
    **options: Unpack[RunKeywords],
) -> ResamplingResult:
    """Family-wise p-values for many tests, from the largest statistic of each shuffle.

    Parameters
    ----------
    data : sequence of arrays
        The samples, with a row for each observation. Two or more, ``(x, y)``, are permuted between
        groups. One, ``(x,)``, has its signs flipped.
    statistic : callable
        ``statistic(*data)`` returns a value for each test. They should share one scale, as t does.
    n_resamples : int
        The data as observed are one of them. If fewer are distinct, all of those are used.
    alternative : {"two-sided", "greater", "less"}
        A two-sided test takes absolute values.
    **options
        The seed, workers and so on, as for `RunOptions.of`.

    Returns
    -------
    ResamplingResult

    Examples
    --------
    >>> from fwerbayes.resampling import max_statistic_test
    >>> data = [[2, 1], [3, -1], [4, 0], [3, 0]]
    >>> max_statistic_test((data,), lambda x: x.mean(axis=0)).pvalue.tolist()
    [0.125, 1.0]

    References
    ----------
    Westfall, P. H. and Young, S. S. (1993). Resampling-Based Multiple Testing. New York: Wiley.
    """
    check_choice("alternative", alternative, ALTERNATIVES)
    settings = RunOptions.of(**options)
    observed, maxima, ties = _resample(data, statistic, n_resamples, alternative, settings)
    pvalues = _null(maxima, ties).pvalues(oriented(observed.astype(np.float64), alternative))
    return ResamplingResult(observed, pvalues, maxima)
