"""A result as HTML tables, for a notebook."""

from html import escape

import pandas as pd

from fwerbayes.results import summary
from fwerbayes.results.findings import Findings, encodable
from fwerbayes.results.outcomes import key_numbers, number, outcomes
from fwerbayes.results.tables import Clusters, listed_by

_MAX_CLUSTERS, _MAX_CONTRASTS = 20, 20


def _table(frame: pd.DataFrame) -> str:
    return frame.map(number).to_html(index=False, border=0, escape=True)


def _contrast(result: Findings, contrast: int) -> str:
    name, description = result.contrasts[contrast], summary.description(result, contrast)
    columns = ["Correction", "Threshold", f"Surviving {result.space.nouns}", "Smallest p"]
    rows = [(o.label, o.rule, o.count, o.smallest_p) for o in outcomes(result, contrast)]
    facts = (f"{label}: {text}" for label, text in key_numbers(result, contrast).items())
    statistic = summary.statistic_name(result, contrast)
    parts = [
        f"<p><b>{escape(name)}</b>: {escape(description)}, {statistic}</p>",
        _table(pd.DataFrame(rows, columns=columns)),
        f"<p>{'<br>'.join(map(escape, facts))}</p>",
    ]
    own = Clusters(result, contrast, listed_by(result)).table(None).drop(columns="contrast")
    if len(own):
        shown = f", of which the first {_MAX_CLUSTERS} are shown" * (len(own) > _MAX_CLUSTERS)
        table = _table(own.head(_MAX_CLUSTERS))
        parts.append(
            f"<details open><summary>Clusters: {len(own):,}{shown}</summary>{table}</details>"
        )
    return "".join(parts)


def as_html(result: Findings) -> str:
    """Plain tables, which take on the notebook's own style."""
    shown, others = summary.featured(result)
    lines = summary.describe_deciding(result) + summary.describe_data(result)
    sentences = "<br>".join(map(escape, lines + result.record("notes") + others))
    parts = [_contrast(result, i) for i in shown[:_MAX_CONTRASTS]]
    if len(shown) > _MAX_CONTRASTS:
        parts.append(f"<p>Print the result to see all {len(shown):,} contrasts with findings.</p>")
    # The classes keep Jupyter from typesetting names that hold dollar signs.
    opening = f'<div class="tex2jax_ignore mathjax_ignore"><h4>{summary.heading(result)}</h4>'
    return encodable(f"{opening}<p>{sentences}</p>{''.join(parts)}</div>")
