"""Measure every method's false-positive rate. Exits with 1 if one is above its bound."""

import argparse
import sys
from importlib import import_module

from benchmarks.common import print_table
from validation.common import ALPHA, print_rates

PARTS = (
    "designs",
    "families",
    "classical",
    "parametric",
    "timeseries",
    "bayes",
    "parsimony",
    "likelihood",
)


def print_grid(rates):
    """The designs' rates with a column for each method: error rate, then power in brackets."""
    methods = list(dict.fromkeys(rate.method for rate in rates))
    rows = {}
    for rate in rates:
        row = rows.setdefault(rate.setting, [rate.setting, f"{100 * rate.bound:.1f}"])
        row.append(f"{100 * rate.errors / rate.runs:.1f} ({100 * rate.power:.0f})")
    print_table(["Noise and design", "Bound", *methods], rows.values())


def draw(rates, path):
    from matplotlib.figure import Figure

    methods = list(dict.fromkeys(rate.method for rate in rates))
    noises = list(dict.fromkeys(rate.setting.partition(":")[0] for rate in rates))
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    errors, power = figure.subplots(1, 2)
    for number, noise in enumerate(noises):
        own = [rate for rate in rates if rate.setting.startswith(noise)]
        places = [methods.index(rate.method) + 0.22 * (number - 1) for rate in own]
        errors.plot(places, [100 * rate.errors / rate.runs for rate in own], ".", label=noise)
        power.plot(places, [100 * rate.power for rate in own], ".")
    errors.axhline(100 * ALPHA, color="black", linewidth=0.8)
    figure.legend(frameon=False, loc="outside upper center", ncols=len(noises))
    for axes, label in ((errors, "False positives (% of null studies)"), (power, "Power (%)")):
        axes.set_xticks(range(len(methods)), methods)
        axes.set_ylabel(label)
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(prog="python -m validation", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--quick", action="store_true", help="few runs, to catch gross faults")
    parser.add_argument("--figure", help="draw the designs' rates into this file")
    arguments, failed = parser.parse_args(), []
    for part in arguments.parts or PARTS:
        print(f"## {part}\n")
        rates = print_rates(import_module(f"validation.{part}").rates(arguments.quick))
        failed += [rate for rate in rates if not rate.passed]
        if part == "designs":
            print_grid(rates)
            if arguments.figure:
                draw(rates, arguments.figure)
    for rate in failed:
        print(f"Above its bound: {rate.method}, {rate.setting}")
    sys.exit(bool(failed))


if __name__ == "__main__":
    main()
