"""Chumbley and Stephan's plot: one element's null, the classical maximum, the posterior maximum."""

from typing import Any

import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.results import Result

_BLUE, _RED, _GREEN = "#0072b2", "#d55e00", "#009e73"
_BINS = 60
_POINTS = 4000


def _independent_maxima(count: int, sides: int) -> np.ndarray:
    """Evenly spaced quantiles of the largest of `count` independent z values."""
    from scipy.special import ndtri

    shares = (np.arange(_POINTS) + 0.5) / _POINTS
    return -ndtri(-np.expm1(np.log(shares) / count) / sides)


def _histogram(ax: Any, values: np.ndarray, span: float, colour: str, label: str) -> None:
    """Drawn with a peak of 1, because a posterior that has collapsed has no density."""
    low, high = np.quantile(values, [0.001, 0.999])
    margin = max(span / 200 - (high - low) / 2, 0)
    count = int(np.clip(100 * (high - low) / span, 1, _BINS))
    counts, edges = np.histogram(values, count, (low - margin, high + margin))
    ax.stairs(counts / counts.max(), edges, fill=True, color=colour, alpha=0.6, label=label)


def plot_maximum(result: Result, contrast: int | str = 0, ax: Any = None) -> Any:
    """Draw the posterior of the largest effect beside the classical nulls.

    The axis is in the data's units if the prior uses one standard error for all elements, and
    otherwise in standard errors. The classical maximum comes from the calibration's shuffles, or
    without them from independent noise. The posterior is the model's own, as in the paper; report
    `max_quantiles`, which is calibrated.

    Parameters
    ----------
    result : Result
        From `posterior`.
    contrast : int or str
        A position or a name.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import fwerbayes as fb
    >>> from matplotlib.figure import Figure
    >>> from fwerbayes.reporting.maximum import plot_maximum
    >>> result = fb.posterior(fb.fit("data/study/sub-*_con.nii.gz"), calibrate=False)
    >>> plot_maximum(result, ax=Figure().subplots()).get_ylabel()
    'Relative density'

    References
    ----------
    Chumbley J, Stephan K. A Bayesian take on the family-wise error rate. Manuscript.
    """
    if not isinstance(result, Result) or result.method != "bayes":
        raise InputError("The plot of the maximum needs the result of fb.posterior.")
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=(7, 3.2), layout="constrained")[1]
    region, noun = result.values("region", contrast) > 0, result.space.noun
    errors = result.values("noise_sd", contrast)[region]
    in_data_units = not np.ptp(errors)
    unit = errors[0] if in_data_units else 1.0
    alternative = result.options["alternative"]
    if "null_max" in result.variables:
        classical, source = result.values("null_max", contrast)[1:], "shuffled"
        classical = classical[np.isfinite(classical)]
    if "null_max" not in result.variables or not classical.size:
        classical = _independent_maxima(errors.size, 1 + (alternative == "two-sided"))
        source = "independent noise"
    bayesian = result.values("max_samples_standardised", contrast)
    low, h, high = unit * np.quantile(
        result.values("h", contrast)[region] / errors, [0.05, 0.5, 0.95]
    )
    span = max(unit * classical.max(), unit * np.abs(bayesian).max(), h) + 4 * unit
    z = np.linspace(-4, 4, 200)
    label = f"One {noun}'s estimate, no effect"
    ax.fill_between(unit * z, np.exp(-z * z / 2), color=_BLUE, alpha=0.6, linewidth=0, label=label)
    _histogram(ax, unit * classical, span, _RED, f"Largest estimate, no effect ({source})")
    _histogram(ax, unit * bayesian, span, _GREEN, "The model's posterior of the largest effect")
    ax.axvline(h, ymax=0.7, color="black", linewidth=1.2, label="h")
    if high > low * (1 + 1e-6):
        ax.axvspan(low, high, ymax=0.7, color="black", alpha=0.1, linewidth=0)
    turned = {"two-sided": "Effect (maxima are of its size)", "less": "Minus the effect"}
    units = "the data's units" if in_data_units else "standard errors"
    ax.set(xlabel=f"{turned.get(alternative, 'Effect')}, in {units}", ylim=(0, 1.45), yticks=[])
    ax.set_ylabel("Relative density")
    ax.spines[["top", "right"]].set_visible(False)
    ax.legend(loc="upper center", ncols=2, frameon=False, fontsize="small")
    return ax
