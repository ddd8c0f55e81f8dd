"""A result as HTML tables, for a notebook and for the report."""

from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd

from fwerbayes.results.result import Result
from fwerbayes.results.summary import TITLES, describe_data, statistic_name
from fwerbayes.results.variable import MAP, is_p_value

_MAX_CLUSTERS, _MAX_CONTRASTS = 20, 20
_MEASURES = {"threshold_extent": "extent", "threshold_mass": "mass", "threshold_tfce": "TFCE"}


@dataclass(frozen=True)
class Outcome:
    """What one decision lets survive in one contrast."""

    name: str
    label: str
    threshold: str
    count: int
    smallest_p: str
    decisive: bool


def number(value: object) -> str:
    """Four digits, without an exponent where a reader would not expect one; blank for NaN."""
    if not isinstance(value, float | np.floating):
        return f"{value:,}" if isinstance(value, int | np.integer) else str(value)
    if np.isnan(value):
        return ""
    return f"{value:,.0f}" if 1000 <= abs(float(value)) < 1e9 else f"{value + 0.0:.4g}"


def _threshold(result: Result, name: str, contrast: int) -> str:
    options, variable = result.options, result.declared[name].threshold
    if variable not in result.dataset:
        rules = {"ppm": "ppm ≥ {1:g}", "credible_set": "joint ≥ {1:g}", "lfsr": "mean lfsr ≤ {0:g}"}
        rule = rules.get(name, "p ≤ {0:g}" if is_p_value(name) else "")
        return rule.format(options["alpha"], 1 - options["alpha"])
    value, kind = (
        float(result.values(variable, contrast)),
        str(result.dataset["kind"][contrast].item()),
    )
    if not np.isfinite(value):
        return "out of reach"
    strict = result.method == "permutation" and "fdr" not in variable
    if variable in _MEASURES or kind in ("F", "chi2") or options["alternative"] == "greater":
        return f"{_MEASURES.get(variable, kind)} {'>' if strict else '≥'} {number(value)}"
    measure = f"|{kind}|" if options["alternative"] == "two-sided" else f"-{kind}"
    return f"{measure} {'>' if strict else '≥'} {number(value)}"


def outcomes(result: Result, contrast: int) -> list[Outcome]:
    """The decisive ones come first."""
    found = [
        Outcome(
            name,
            result.declared[name].label,
            _threshold(result, name, contrast),
            int(result.survivors(name, contrast).sum()),
            f"{np.nanmin(result.values(name, contrast)):.3g}" if is_p_value(name) else "",
            result.declared[name].familywise,
        )
        for name in result.decisions
        if not np.isnan(result.values(name, contrast)).all()
    ]
    return sorted(found, key=lambda outcome: not outcome.decisive)


def key_numbers(result: Result, contrast: int) -> dict[str, str]:
    """The labelled variables that are not maps."""
    names = [
        n for n in result.variables if result.declared[n].label and result.declared[n].dims != MAP
    ]
    values = {result.declared[name].label: result.values(name, contrast).ravel() for name in names}
    return {
        label: "; ".join(map(number, v)) for label, v in values.items() if not np.isnan(v).all()
    }


def _table(frame: pd.DataFrame) -> str:
    return frame.map(number).to_html(index=False, border=0, escape=True)


def _contrast(result: Result, contrast: int, clusters: pd.DataFrame) -> str:
    name, description = result.contrasts[contrast], result.dataset["description"][contrast].item()
    columns = ["Correction", "Threshold", f"Surviving {result.space.nouns}", "Smallest p"]
    rows = [(o.label, o.threshold, o.count, o.smallest_p) for o in outcomes(result, contrast)]
    facts = (f"{label}: {text}" for label, text in key_numbers(result, contrast).items())
    parts = [
        f"<p><b>{escape(name)}</b>: {escape(description)}, {statistic_name(result, contrast)}</p>",
        _table(pd.DataFrame(rows, columns=columns)),
        f"<p>{'<br>'.join(map(escape, facts))}</p>",
    ]
    own = clusters[clusters["contrast"] == name].drop(columns="contrast")
    if len(own):
        shown = f", of which the first {_MAX_CLUSTERS} are shown" * (len(own) > _MAX_CLUSTERS)
        table = _table(own.head(_MAX_CLUSTERS))
        parts.append(
            f"<details open><summary>Clusters: {len(own):,}{shown}</summary>{table}</details>"
        )
    return "".join(parts)


def as_html(result: Result) -> str:
    """Plain tables, which take on the notebook's own style."""
    options, clusters, count = result.options, result.clusters(), len(result.contrasts)
    heading = f"{TITLES[result.method]} ({options['alternative']}, alpha {options['alpha']:g})"
    sentences = "<br>".join(map(escape, describe_data(result) + result.record("notes")))
    parts = [_contrast(result, i, clusters) for i in range(min(count, _MAX_CONTRASTS))]
    if count > _MAX_CONTRASTS:
        parts.append(f"<p>Print the result to see all {count:,} contrasts.</p>")
    # The classes keep Jupyter from typesetting names that hold dollar signs.
    opening = '<div class="tex2jax_ignore mathjax_ignore">'
    return f"{opening}<h4>{heading}</h4><p>{sentences}</p>{''.join(parts)}</div>"
