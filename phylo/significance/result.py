"""The one result type of every test."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from fwerbayes.resampling import NullDistribution
from phylo.plotting import plot_null

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class TestResult:
    """What a test found. It prints itself, and `plot` draws its null distribution.

    Attributes
    ----------
    method, statistic_name : str
        The test and its statistic, in words.
    statistic, pvalue : float or array
        Arrays where one call tests several hypotheses.
    null_distribution : ndarray
        The statistic for each resample, the observed one first.
    interval : tuple or None
        A 95% interval for the p-value that endless resampling would give.
    details, tables : dict
        Further values and pandas tables by name. Each is an attribute too.
    notes : tuple of str
        How to read the result.
    null_name : str or None
        What `null_distribution` holds, if that is another statistic than the one shown.

    Examples
    --------
    >>> import phylo
    >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
    >>> result = phylo.ptp_test(alignment, n_resamples=20)
    >>> result.pvalue, result.n_resamples
    (0.05, 20)
    """

    __test__ = False  # Not a class of tests, whatever pytest makes of the name.

    method: str
    statistic_name: str
    statistic: Any
    pvalue: Any
    null_distribution: np.ndarray
    interval: tuple[float, float] | None = None
    details: Mapping[str, Any] = field(default_factory=dict)
    tables: "Mapping[str, pd.DataFrame]" = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    null_name: str | None = None

    @classmethod
    def from_null(
        cls, method: str, statistic_name: str, null: NullDistribution, **fields: Any
    ) -> "TestResult":
        """Take the statistic, p-value, null and interval from `null`, unless `fields` has them."""
        taken = {
            "statistic": null.observed,
            "pvalue": null.pvalue,
            "null_distribution": null.values,
            "interval": null.interval(),
        }
        return cls(method, statistic_name, **(taken | fields))

    @property
    def n_resamples(self) -> int:
        """How many data sets were compared, the observed one included."""
        return len(self.null_distribution)

    def __getattr__(self, name: str) -> Any:
        for group in "details", "tables":
            if name in self.__dict__.get(group, ()):
                return self.__dict__[group][name]
        raise AttributeError(f"This result has no {name!r}.")

    def __repr__(self) -> str:
        rows = {}
        if np.ndim(self.pvalue) == 0:
            rows[self.statistic_name] = f"{self.statistic:.8g}"
            rows["p-value"] = f"{self.pvalue:.4g}"
            if self.interval is not None and self.interval[0] < self.interval[1]:
                rows["p-value"] += " (95% Monte Carlo interval {:.3g} to {:.3g})".format(
                    *self.interval
                )
        rows["resamples"] = f"{self.n_resamples:,}"
        for name, value in self.details.items():
            if isinstance(value, str | int | float):
                text = f"{value:.8g}" if isinstance(value, float) else str(value)
                rows[name.replace("_", " ")] = text
        width = max(map(len, rows))
        lines = [self.method, *(f"  {name:<{width}}  {text}" for name, text in rows.items())]
        for name, table in self.tables.items():
            text = table.to_string(float_format="{:.6g}".format, max_rows=40)
            lines += ["", name.replace("_", " ").capitalize(), text]
        return "\n".join([*lines, *[""] * bool(self.notes), *self.notes])

    def plot(self, ax: Any = None) -> Any:
        """Draw the null distribution, with a line at the observed value.

        Parameters
        ----------
        ax : matplotlib.axes.Axes, optional
            Where to draw; by default a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            Save it with ``.figure.savefig(path)``.

        Examples
        --------
        >>> import phylo
        >>> alignment = phylo.read_alignment("data/phylo/species.fasta")
        >>> phylo.ptp_test(alignment, n_resamples=20).plot().figure.savefig("null.png")
        """
        values = self.null_distribution.reshape(self.n_resamples, -1)
        title = self.method + (f": p = {self.pvalue:.3g}" if np.ndim(self.pvalue) == 0 else "")
        observed = self.statistic if self.null_name is None else values[0]
        label = self.null_name or self.statistic_name
        return plot_null(values[1:].max(axis=1), observed, label, title, ax)
