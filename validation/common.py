"""Error rates with pass bounds from the binomial."""

from collections.abc import Iterable
from dataclasses import dataclass

from scipy.stats import binom, binomtest

from benchmarks.common import print_table

ALPHA = 0.05


@dataclass(frozen=True)
class Rate:
    """How often a method rejected a true null. `power` is its rate with a planted effect."""

    method: str
    setting: str
    errors: int
    runs: int
    power: float | None = None
    most: float | None = None

    @property
    def bound(self) -> float:
        """`most`, where the runs are enough to hold a method to it. Otherwise, what a method whose
        true rate is 5% exceeds once in a thousand validations."""
        if self.most and self.runs >= 2000:
            return self.most
        return float(binom.ppf(0.999, self.runs, ALPHA)) / self.runs

    @property
    def interval(self) -> str:
        """Wilson's, at 95%."""
        found = binomtest(self.errors, self.runs).proportion_ci(method="wilson")
        return f"{found.low:.1%} to {found.high:.1%}"

    @property
    def passed(self) -> bool:
        return self.errors / self.runs <= self.bound


def print_rates(rates: Iterable[Rate]) -> list[Rate]:
    """Print the rates as they arrive, and return them."""
    seen = []

    def row(rate: Rate) -> list[object]:
        seen.append(rate)
        power = "" if rate.power is None else f"{rate.power:.0%}"
        verdict = "pass" if rate.passed else "FAIL"
        shares = [f"{rate.errors / rate.runs:.1%}", rate.interval, f"{rate.bound:.1%}"]
        return [rate.method, rate.setting, rate.runs, *shares, power, verdict]

    print_table(
        ["Method", "Setting", "Runs", "Error rate", "Interval", "Bound", "Power", ""],
        map(row, rates),
    )
    return seen
