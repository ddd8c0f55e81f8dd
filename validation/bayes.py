"""Error rates, power and accuracy of `posterior`: python -m validation.bayes [--quick]."""

import argparse

from benchmarks.common import print_table
from fwerbayes.bayes import PRIORS
from validation.common import Rate
from validation.posteriors import errors, estimation
from validation.posteriors.studies import groups


def _null_runs(quick):
    runs = 20 if quick else 1000
    for group in groups(quick):
        for prior in PRIORS:
            yield group.name, prior, runs, *errors.false_alarms(group, prior, runs)


def rates(quick):
    for noise, prior, runs, rejected, _ in _null_runs(quick):
        yield Rate(f"posterior, {prior} prior", f"sign flips of {noise}", rejected, runs)


def _false_alarms(quick):
    for noise, prior, runs, *counts in _null_runs(quick):
        yield [noise, prior, runs, *(f"{count / runs:.1%}" for count in counts)]


TABLES = {
    "alarms": (errors.FALSE_ALARMS, _false_alarms),
    "discoveries": (errors.DISCOVERIES, errors.discoveries),
    "power": (errors.POWER, errors.power),
    "estimation": (estimation.ESTIMATION, estimation.estimation),
    "prediction": (estimation.PREDICTION, estimation.prediction),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--table", choices=TABLES, action="append")
    arguments = parser.parse_args()
    for name in arguments.table or TABLES:
        header, rows = TABLES[name]
        print_table(header, rows(arguments.quick))


if __name__ == "__main__":
    main()
