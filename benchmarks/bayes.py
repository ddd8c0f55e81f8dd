"""Time `posterior`: python -m benchmarks.bayes [--sizes]. No other tool computes the same thing."""

import argparse
import time
import tracemalloc

import numpy as np

import fwerbayes as fb
from benchmarks.common import print_table, seconds
from fwerbayes.bayes.priors import prior_names
from fwerbayes.simulation import simulate_study


def _model(n, resolution=2, effect=0.0):
    study = simulate_study(n, resolution=resolution, effect=effect)
    return fb.fit(study.images, mask=study.mask)


def _priors():
    """The benchmark study: 235,375 voxels and 50 subjects."""
    model, small = _model(50), _model(8, resolution=12)
    for prior in prior_names():
        fb.posterior(small, prior=prior, n_resamples=40)
        times = [
            seconds(lambda c=calibrate, p=prior: fb.posterior(model, prior=p, calibrate=c))
            for calibrate in (False, True)
        ]
        yield [prior, *(f"{each:.2f} s" for each in times)]


def _widespread():
    rng = np.random.default_rng(0)
    effects = rng.standard_t(3, 235_375) * 3
    return fb.fit(
        1e-12 * (effects + rng.normal(size=(50, 235_375)) * rng.lognormal(0, 0.5, 235_375))
    )


def _contrasts():
    study, design = simulate_study(50), np.eye(4)[np.arange(50) % 4]
    contrasts = {f"g{i}": np.eye(4)[i] - np.eye(4)[0] for i in (1, 2, 3)}
    return fb.fit(study.images, design, contrasts, mask=study.mask)


_SIZES = {
    "a table, 44 x 5": lambda: fb.fit(np.random.default_rng(0).normal(0.3, size=(44, 5))),
    "12 subjects": lambda: _model(12, effect=1),
    "1,000 subjects": lambda: _model(1000, effect=1),
    "1 mm voxels, 20 subjects": lambda: _model(20, resolution=1, effect=1),
    "strong effects everywhere, in units of 1e-12": _widespread,
    "four groups, three contrasts": _contrasts,
}


def _sizes():
    fb.posterior(_model(8, resolution=12))
    for name, make in _SIZES.items():
        model = make()
        tracemalloc.start()
        start = time.perf_counter()
        fb.posterior(model)
        elapsed, peak = time.perf_counter() - start, tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        yield [
            name,
            f"{elapsed:.1f} s",
            f"{model.residuals.nbytes / 1e6:,.0f}",
            f"{peak / 1e6:,.0f}",
        ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", action="store_true", help="The default prior on other studies.")
    if parser.parse_args().sizes:
        print_table(["Study", "Time", "Data, MB", "Added at the peak, MB"], _sizes())
    else:
        print_table(["Prior", "Uncalibrated", "With 1,000 shuffles"], _priors())


if __name__ == "__main__":
    main()
