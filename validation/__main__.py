"""Measure every method's false-positive rate. Exits with 1 if one is above its bound."""

import argparse
import sys
from importlib import import_module

from validation.common import print_rates

PARTS = (
    "designs",
    "families",
    "modalities",
    "classical",
    "parametric",
    "elementwise",
    "timeseries",
    "bayes",
    "parsimony",
    "likelihood",
)


def main():
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="few runs, to catch gross faults")
    arguments, failed = parser.parse_args(), []
    for part in arguments.parts or PARTS:
        print(f"## {part}\n")
        rates = print_rates(import_module(f"validation.{part}").rates(arguments.quick))
        failed += [rate for rate in rates if not rate.passed]
    for rate in failed:
        print(f"Above its bound: {rate.method}, {rate.setting}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
