"""Error rates, power and accuracy of `posterior`: python -m validation.bayes [--quick]."""

import argparse

from benchmarks.common import print_table
from fwerbayes.bayes.priors import prior_names
from validation.common import Rate
from validation.posteriors import errors, estimation
from validation.posteriors.studies import groups


def rates(quick):
    runs = 100 if quick else 1000
    for group in groups(quick):
        for prior in prior_names():
            count = errors.rejections(group, prior, runs)
            yield Rate(f"posterior, {prior} prior", f"sign flips of {group.name}", count, runs)


TABLES = {
    "alarms": (errors.FALSE_ALARMS, errors.false_alarms),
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
