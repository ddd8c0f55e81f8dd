"""Names for what was tested, and numbers as the page prints them."""

from collections.abc import Sequence

import numpy as np

from fwerbayes import provenance as facts
from fwerbayes.results import Result
from fwerbayes.results.outcomes import number
from fwerbayes.results.summary import is_numbered, tested

_MOST_NAMED = 8


def joined(items: Sequence[str], separator: str = ", ") -> str:
    if len(items) > _MOST_NAMED:
        items = [*items[: _MOST_NAMED - 1], f"{len(items) - _MOST_NAMED + 1} others"]
    last = " and " if separator == ", " else f"{separator}and "
    return last.join(filter(None, [separator.join(items[:-1]), items[-1]]))


def contrast_title(result: Result, contrast: int, *, described: bool = False) -> str:
    name, text = result.contrasts[contrast], tested(result, contrast)
    if is_numbered(result, contrast):
        return f"{text} ({name})" if result.contrasts[1:] else text
    if described and text.startswith(f"{name},"):
        return f"{name} ({text.removeprefix(f'{name},').strip()})"
    quoted = f"\N{LEFT DOUBLE QUOTATION MARK}{name}\N{RIGHT DOUBLE QUOTATION MARK}"
    return f"{quoted} ({text})" if described else name


def _familiar_t_test(result: Result, contrast: int) -> str:
    """Known by what each observation counts for in the estimate, and by the degrees of freedom."""
    design, (df,) = result.dataset["design"].values, result.df(contrast)
    count, name = len(design), result.contrasts[contrast]
    if df >= count - 2 and facts.facts_of(result.facts, facts.RepeatedSubjects):
        return ""  # The formula takes rows for subjects, but the shuffles do not.
    if df == count - 1 and not np.ptp(design, axis=0).any():
        return "one-sample"
    given = [
        f.weights for f in facts.facts_of(result.facts, facts.ContrastWeights) if f.contrast == name
    ]
    if not given or df not in (count - 2, count / 2 - 1):
        return ""
    weights = np.linalg.lstsq(design.T, given[0][0])[0]
    weights = np.round(weights / np.abs(weights).max(), 6)
    if np.unique(weights).size != 2 or abs(weights.mean()) > 1e-5:
        return ""
    if df == count - 2:
        return "two-sample" if len(np.unique(design, axis=0)) == 2 else ""
    # Paired, if nothing but the tested difference tells the two rows of each subject apart.
    rest = design - np.outer(weights, weights @ design) / (weights @ weights)
    repeats = np.unique(rest.round(6) + 0.0, axis=0, return_counts=True)[1]
    return "paired" if (repeats == 2).all() else ""


def test_name(result: Result, contrast: int) -> str:
    """Such as "a one-sample t-test"."""
    if result.method == "conjunction":
        return "the minimum statistic"
    if facts.facts_of(result.facts, facts.Combination):
        return "non-parametric combination"
    kind = result.kind(contrast)
    if kind != "t":
        return {"F": "an F-test", "z": "a z-test", "chi2": "a chi-square test"}[kind]
    familiar = _familiar_t_test(result, contrast) if "design" in result.dataset.coords else ""
    is_welch = bool(facts.facts_of(result.facts, facts.VarianceGroups))
    return " ".join(filter(None, ["Welch's" if is_welch else "a", familiar, "t-test"]))


def rounded(name: str, values: np.ndarray) -> np.ndarray:
    """A statistic to two decimals, a coordinate to one, and all else to three digits.

    The tables and the viewer both print these, so they cannot differ in a last digit.
    """
    values = np.asarray(values, np.float64)
    if name in ("stat", "z_score", "x", "y", "z"):
        return values.round(2 if name in ("stat", "z_score") else 1) + 0.0
    sizes = np.where(np.isfinite(values) & (values != 0), np.abs(values), 1)
    steps = 10.0 ** (np.floor(np.log10(sizes)) - 2).clip(-300, None)
    # Counts and sizes keep all their digits.
    steps = np.where(sizes < 1e9, np.minimum(steps, 1), steps)
    return np.round(values / steps) * steps + 0.0


def printed(name: str, value: float) -> str:
    """The text of a value that `rounded` gave."""
    if np.isnan(value):
        return ""
    return f"{value:.2f}" if name in ("stat", "z_score") else number(value)
