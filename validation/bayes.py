"""Error rates, power and accuracy of `posterior`: python -m validation.bayes [--runs N]."""

import argparse

import numpy as np

from benchmarks.common import print_table
from validation.common import Rate
from validation.posteriors import bounds, errors, estimation, power
from validation.posteriors.studies import TRUTHS, simulated


def rates(quick):
    """Strong control: how often any null voxel passes beside a real effect."""
    runs, rng, count, shares = 40 if quick else 1000, np.random.default_rng(0), 0, []
    for _ in range(runs):
        group = simulated(16, 0.3, 0.3, rng, side=10)
        truth = TRUTHS["ball"](group, rng)
        passed = errors.analyse(group.space, group.data + truth, rng).survivors("p_fwe_moderated")
        count += passed[truth == 0].any()
        shares.append(passed[truth != 0].mean())
    yield Rate("posterior", "null voxels beside a real effect", int(count), runs, np.mean(shares))


TABLES = {
    "bounds": (bounds.BOUNDS, bounds.bounds),
    "priors": (errors.PRIORS, errors.priors),
    "sets": (errors.SETS, errors.sets),
    "power": (power.POWER, power.power),
    "found": (power.FOUND, power.found),
    "estimation": (estimation.ESTIMATION, estimation.estimation),
    "prediction": (estimation.PREDICTION, estimation.prediction),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="Of the largest tables' rows.")
    parser.add_argument("--table", choices=TABLES, action="append")
    arguments = parser.parse_args()
    for name in arguments.table or TABLES:
        header, rows = TABLES[name]
        print_table(header, rows(arguments.runs))


if __name__ == "__main__":
    main()
