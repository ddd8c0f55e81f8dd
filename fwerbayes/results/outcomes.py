"""The one table of what survives, for the summary, notebooks, the report and the demo."""

import math
from dataclasses import dataclass

import numpy as np

from fwerbayes.distributions import SIGNED_KINDS
from fwerbayes.provenance import CommonDf, Runs, facts_of
from fwerbayes.resampling import oriented
from fwerbayes.results.findings import Findings
from fwerbayes.results.variable import MAP, is_p_value


@dataclass(frozen=True)
class Outcome:
    """What one correction lets survive in one contrast. Applying `rule` gives `count`."""

    name: str
    label: str
    rule: str
    count: int
    smallest_p: str
    decides: bool


def number(value: object) -> str:
    """Four digits, without an exponent where a reader would not expect one; blank for NaN."""
    if not isinstance(value, float | np.floating):
        return f"{value:,}" if isinstance(value, int | np.integer) else str(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e9 else f"{value + 0.0:.4g}"


def effect_units(result: Findings) -> str:
    in_percent = any(runs.percent for runs in facts_of(result.facts, Runs))
    return "percent signal change" if in_percent else "the data's units"


def _measured(result: Findings, measure: str, contrast: int) -> tuple[str, np.ndarray]:
    """The name and the values of what a threshold applies to."""
    values, kind = result.values(measure, contrast), result.kind(contrast)
    name = kind if measure == "stat" else measure
    if kind not in SIGNED_KINDS or (measure != "stat" and not (values < 0).any()):
        return name, values
    alternative = result.options["alternative"]
    pattern = {"two-sided": "|{}|", "greater": "{}", "less": "-{}"}[alternative]
    return pattern.format(name), oriented(values, alternative)


def _cut(result: Findings, name: str, contrast: int, kept: np.ndarray) -> str:
    """The threshold, with as many digits as it takes to give the survivors; or "" if none does.

    None does where contrasts are compared as z, or where elements differ in their degrees of
    freedom. Shuffles then have one at a common df.
    """
    declared = result.declared[name]
    if not (result.has(declared.threshold, contrast) and result.has(declared.measure, contrast)):
        return ""
    value = float(result.values(declared.threshold, contrast))
    if not math.isfinite(value):
        return "" if kept.any() else "out of reach"
    measure, heights = _measured(result, declared.measure, contrast)
    below, above = heights[~kept].max(initial=-np.inf), heights[kept].min(initial=np.inf)
    # A shuffled maximum must be exceeded, whereas a quantile need only be reached.
    strict = bool(declared.null)
    for digits in range(5, 10):
        step = 10.0 ** (math.floor(math.log10(abs(value) or 1)) + 1 - digits)
        for text in (f"{value + shift * step:.{digits}g}" for shift in (0, -1, 1)):
            if below <= float(text) < above if strict else below < float(text) <= above:
                return f"{measure} {'>' if strict else '>='} {text}"
    if strict and declared.measure == "stat":
        for common in facts_of(result.facts, CommonDf):
            return f"{measure} > {value:.5g} at {common.df:g} df"
    return ""


def _rule(result: Findings, name: str, contrast: int, kept: np.ndarray) -> str:
    alpha, values = result.options["alpha"], result.values(name, contrast)
    if cut := _cut(result, name, contrast, kept):
        return cut
    if is_p_value(name) and np.array_equal(values <= alpha, kept):
        return f"p <= {alpha:g}"
    if rule := result.declared[name].rule:
        return rule.format(alpha=f"{alpha:g}", level=f"{1 - alpha:g}")
    # Such a rule has several conditions, and only the map of its survivors holds them all.
    return f"{result.declared[name].decided_by or name} = 1"


def outcomes(result: Findings, contrast: int) -> list[Outcome]:
    """The correction that decides comes first, and then the other family-wise ones."""
    found = []
    for name in sorted(
        result.decisions, key=lambda n: (n != result.deciding, not result.declared[n].familywise)
    ):
        if result.has(name, contrast):
            kept, values = result.survivors(name, contrast), result.values(name, contrast)
            found.append(
                Outcome(
                    name=name,
                    label=result.declared[name].label,
                    rule=_rule(result, name, contrast, kept),
                    count=int(kept.sum()),
                    smallest_p=f"{np.nanmin(values):.3g}" if is_p_value(name) else "",
                    decides=name == result.deciding,
                )
            )
    return found


def key_numbers(result: Findings, contrast: int) -> dict[str, str]:
    """The labelled variables that are not maps."""
    return {
        variable.label: ", ".join(f"{value:.4g}" for value in result.values(name, contrast).ravel())
        for name, variable in result.declared.items()
        if variable.label and variable.dims != MAP and result.has(name, contrast)
    }
