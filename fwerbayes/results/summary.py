"""A result in words."""

import numpy as np

from fwerbayes.results.result import Result
from fwerbayes.results.variable import MAP, is_p_value

TITLES = {
    "permutation": "Permutation inference",
    "classical": "Classical inference",
    "bayes": "Empirical-Bayes inference",
}


def statistic_name(result: Result, contrast: int) -> str:
    """Such as "t(15)" or "F(2, 27)"."""
    row = result.dataset.isel(contrast=contrast)
    degrees = [f"{float(row[name]):g}" for name in ("df1", "df2") if np.isfinite(row[name])]
    return str(row["kind"].item()) + (f"({', '.join(degrees)})" if degrees else "")


def describe_data(result: Result) -> list[str]:
    """Sentences on what was analysed and what was left out."""
    space, left_out = result.space, result.record("left_out")
    count = result.dataset.sizes.get("observation")
    observations = f"{count:,} observations, " if count else ""
    sentences = [f"Data: {observations}{space.n_elements:,} {space.nouns}."]
    if left_out:
        lost = sum(left_out.values())
        causes = ", ".join(f"{number:,} {cause}" for cause, number in left_out.items())
        share = lost / (lost + space.n_elements)
        sentences.append(f"Left out: {lost:,} {space.nouns} ({share:.1%}): {causes}.")
    return sentences


def _decision(result: Result, name: str, contrast: int) -> str:
    count = int(result.survivors(name, contrast).sum())
    details, threshold = [], result.declared[name].threshold
    if threshold in result.dataset and np.isfinite(result.values(threshold, contrast)):
        details.append(f"threshold {float(result.values(threshold, contrast)):.5g}")
    if is_p_value(name):
        details.append(f"smallest p {result.values(name, contrast).min():.3g}")
    noun = f"{result.space.noun} survives" if count == 1 else f"{result.space.nouns} survive"
    return f"{count:,} {noun}" + (f" ({', '.join(details)})" if details else "")


def _contrast(result: Result, contrast: int) -> list[str]:
    stat, description = result.values("stat", contrast), result.dataset["description"][contrast]
    entries = {statistic_name(result, contrast): f"from {stat.min():.4g} to {stat.max():.4g}"}
    for name in result.variables:
        label, values = result.declared[name].label, result.values(name, contrast)
        if label and not np.isnan(values).all():
            is_map = result.declared[name].dims == MAP
            numbers = (f"{value:.4g}" for value in values.ravel())
            entries[label] = _decision(result, name, contrast) if is_map else ", ".join(numbers)
    width = max(map(len, entries))
    rows = [f"  {label:<{width}}  {text}" for label, text in entries.items()]
    return ["", f"{result.contrasts[contrast]}: {description.item()}", *rows]


def summary(result: Result) -> str:
    options = result.options
    tails = {"greater": "positive effects", "less": "negative effects"}
    sides = tails.get(options["alternative"], "two-sided")
    if set(result.dataset["kind"].values) <= {"F", "chi2"}:
        sides = "effects in any direction"
    lines = [f"{TITLES[result.method]}, {sides}, alpha {options['alpha']:g}"]
    lines += describe_data(result) + result.record("notes")
    for contrast in range(len(result.contrasts)):
        lines += _contrast(result, contrast)
    return "\n".join(lines)
