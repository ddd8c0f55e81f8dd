"""Error rates with pass bounds from the binomial."""

from collections.abc import Iterable
from dataclasses import dataclass

from scipy.stats import binom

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

    @property
    def bound(self) -> float:
        """A method whose true rate is 5% exceeds this once in a thousand validations."""
        return float(binom.ppf(0.999, self.runs, ALPHA)) / self.runs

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
        shares = [f"{rate.errors / rate.runs:.1%}", f"{rate.bound:.1%}"]
        return [rate.method, rate.setting, rate.runs, *shares, power, verdict]

    print_table(["Method", "Setting", "Runs", "Error rate", "Bound", "Power", ""], map(row, rates))
    return seen
