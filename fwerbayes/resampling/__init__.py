"""The engine: schemes draw, the runner maps a task over blocks of draws, a null gives p-values."""

from fwerbayes.resampling.null import ALTERNATIVES, SIDES, NullDistribution, oriented
from fwerbayes.resampling.options import RunKeywords, RunOptions, available_cores
from fwerbayes.resampling.permutations import BlockTree, Permutations
from fwerbayes.resampling.runner import Arrays, Block, Job, run, run_all
from fwerbayes.resampling.schemes import (
    MAX_RESAMPLES,
    Bootstrap,
    Draws,
    GivenShuffles,
    Jackknife,
    ResampledUnits,
    Scheme,
    Shuffles,
    SignFlips,
    SomeObservations,
    Streams,
    label_codes,
    stream,
    uniforms,
)
from fwerbayes.resampling.shards import run_each
from fwerbayes.resampling.threads import single_threaded_blas
from fwerbayes.resampling.user_tests import ResamplingResult, max_statistic_test, permutation_test

__all__ = [
    "ALTERNATIVES",
    "MAX_RESAMPLES",
    "SIDES",
    "Arrays",
    "Block",
    "BlockTree",
    "Bootstrap",
    "Draws",
    "GivenShuffles",
    "Jackknife",
    "Job",
    "NullDistribution",
    "Permutations",
    "ResampledUnits",
    "ResamplingResult",
    "RunKeywords",
    "RunOptions",
    "Scheme",
    "Shuffles",
    "SignFlips",
    "SomeObservations",
    "Streams",
    "available_cores",
    "label_codes",
    "max_statistic_test",
    "oriented",
    "permutation_test",
    "run",
    "run_all",
    "run_each",
    "single_threaded_blas",
    "stream",
    "uniforms",
]
