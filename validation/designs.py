"""Every method's default on the null studies, in simulated and in real noise.

`python -m validation.designs WORDS` runs only the studies whose names hold these words.
"""

import argparse
import zlib
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from functools import lru_cache, partial
from multiprocessing import get_context

import numpy as np

import fwerbayes as fb
from benchmarks.common import print_table, reference_data
from fwerbayes.models.linear.model import LinearModel
from fwerbayes.resampling import available_cores, single_threaded_blas
from validation import steps
from validation.common import Rate, print_rates
from validation.noise import SHAPE, Noise
from validation.studies import STUDIES

RUNS, PLANTED_RUNS = 2000, 200
# Where a design is random, as are covariates and dropout, it is drawn anew after so many runs.
RUNS_PER_DESIGN = 10
METHODS = (*steps.PERMUTED, "correct", "posterior")
# The textbook null fails on these so badly that a few runs show it.
QUICK = ("15 v 45, SD 1.5 to 1", "four runs in each condition", "a mean, skewness 1, n = 60")
QUICK_RUNS = 100
_BALL = np.linalg.norm(np.argwhere(np.ones(SHAPE)) - 5, axis=1) <= 2


def made(name, noise, seed):
    key = zlib.crc32(name.encode())
    design, own = (
        np.random.default_rng([key, *of]) for of in ([seed // RUNS_PER_DESIGN], [seed, 1])
    )
    return STUDIES[name].make(Noise(noise, own), design)


def fitted(data, fitting):
    return fb.fit(steps.CUBE.image(data.T), mask=steps.CUBE.mask, zeros="data", **fitting)


@lru_cache(1)
def _template(name, first_seed):
    data, _, fitting = made(name, "simulated", first_seed)
    return fitted(data, fitting)


def _model(name, seed, data, fitting):
    """Reading a formula takes longer than all else, so the last design is fitted to new data."""
    like = _template(name, seed - seed % RUNS_PER_DESIGN)
    if not isinstance(like, LinearModel):
        return fitted(data, fitting)
    study = replace(like.study, space=steps.CUBE)
    return LinearModel(
        study, lambda a, b: data[:, a:b].copy(), None, like.contrasts, like.exchangeability
    )


def survivors(name, noise, seed, planted=False, methods=METHODS):
    """What survives each method. With `planted`, a ball has an effect of four standard errors."""
    study, (data, direction, fitting) = STUDIES[name], made(name, noise, seed)
    model, found = _model(name, seed, data, fitting), {}
    if planted:
        units, position = model.independent(0)
        size = 4 * np.median(units.estimate(position).standard_error)
        model = _model(name, seed, data + size * np.outer(direction, _BALL), fitting)
    everyone = range(len(model.contrast_names))
    try:
        shuffling = model.shuffles(everyone) if {"voxel", "posterior"} & set(methods) else None
    except fb.InputError:
        if not model.has_variance_groups:
            raise
        return {"refused": _BALL}  # As too skewed.
    if "voxel" in methods:
        found |= steps.permuted(model, shuffling, seed)
        if planted and study.holds:
            textbook = model.shuffles(everyone, study.textbook, "freedman-lane")
            found |= {f"textbook {k}": v for k, v in steps.permuted(model, textbook, seed).items()}
    if not {"correct", "posterior"} & set(methods):
        return found
    # These two correct each contrast on its own, so the first one stands for all.
    units, position = model.independent(0)
    if "correct" in methods:
        try:
            found["correct"] = steps.corrected(units, position)
        except fb.NoParametricTest:
            found["refused"] = _BALL
    if "posterior" in methods and units.estimate(position).kind == "t":
        own = shuffling if units is model and len(everyone) == 1 else units.shuffles([position])
        found["posterior"] = steps.moderated(units, position, own, seed)
    return found


def outcomes(name, noise, seed, planted=False, methods=METHODS):
    """The methods by which anything survives; in the planted ball, if there is one."""
    with single_threaded_blas():
        found = survivors(name, noise, seed, planted, methods)
    return [key for key, alive in found.items() if (alive[_BALL] if planted else alive).any()]


def _has_power(name):
    """Power is measured for a single t contrast."""
    return not any(word in name for word in ("three groups", "ANOVA"))


def _methods(name):
    """An F test has no posterior."""
    return METHODS[:-1] if "three groups" in name else METHODS


def count(pool, name, noise, runs, planted=False):
    found = pool.map(
        partial(outcomes, name, noise, planted=planted), range(runs), chunksize=RUNS_PER_DESIGN
    )
    return Counter(method for each in found for method in each)


def table_row(name, noise, errors, hits, runs=RUNS, planted_runs=PLANTED_RUNS):
    """Error rates in percent with power in brackets; how often `correct` refused; and the power of
    voxel and TFCE as a share of the textbook null's, where that is valid."""
    cells = [f"{100 * errors[m] / runs:.1f}" if m in _methods(name) else "" for m in METHODS]
    if _has_power(name):
        cells = [
            f"{c} ({100 * hits[m] / planted_runs:.0f})" for c, m in zip(cells, METHODS, strict=True)
        ]
    kept = [
        f"{hits[m] / hits[f'textbook {m}']:.2f}" for m in ("voxel", "TFCE") if hits[f"textbook {m}"]
    ]
    return [name, noise, *cells, f"{100 * errors['refused'] / runs:.0f}", ", ".join(kept)]


HEADER = ["Study", "Noise", *METHODS, "Refused", "Power kept"]


def rates(quick, names=None):
    noises = ["simulated"] + ["real"] * bool(reference_data() and not quick)
    runs, rows = QUICK_RUNS if quick else RUNS, []
    with ProcessPoolExecutor(available_cores(), get_context("spawn")) as pool:
        for name in names or (QUICK if quick else STUDIES):
            for noise in noises:
                errors, has_power = count(pool, name, noise, runs), _has_power(name) and not quick
                hits = count(pool, name, noise, PLANTED_RUNS, True) if has_power else Counter()
                rows.append(table_row(name, noise, errors, hits, runs))
                for method in _methods(name):
                    power = hits[method] / PLANTED_RUNS if has_power else None
                    yield Rate(
                        method, f"{noise}: {name}", errors[method], runs, power, STUDIES[name].bound
                    )
    if not quick:
        print_table(HEADER, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words")
    words = parser.parse_args().words
    print_rates(rates(False, [name for name in STUDIES if words in name]))
