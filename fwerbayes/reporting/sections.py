"""What the page says about each contrast and about the study."""

import json
import math
from collections.abc import Sequence
from typing import Any

import pandas as pd

from fwerbayes.reporting import scenes, viewer
from fwerbayes.reporting.comparison import Comparison, Reading
from fwerbayes.reporting.scenes import Scene
from fwerbayes.results import VARIABLES, Result
from fwerbayes.results.outcomes import key_numbers, number
from fwerbayes.results.summary import statistic_name

MAX_CLUSTER_ROWS = 50
MAX_DESIGN_ROWS, MAX_DESIGN_COLUMNS = 2000, 30
_HEADINGS = {
    "volume_mm3": "mm³",
    "area_mm2": "mm²",
    "p_fwe_": "FWE p, ",
    "p_fdr_bh": "FDR p",
    "p_fdr_": "FDR p, ",
    "p_": "p, ",
    "n_surviving": "surviving",
    "tfce": "TFCE",
}


def _heading(name: str) -> tuple[str, str]:
    """A column's short heading, and its name and meaning."""
    start = next((start for start in _HEADINGS if name.startswith(start)), "")
    words = _HEADINGS.get(start, "") + name.removeprefix(start).replace("_", " ")
    meaning = f"{name}: {VARIABLES[name].meaning}" if name in VARIABLES else name
    return words.replace("tfce", "TFCE"), meaning


def _cell(name: str, value: Any) -> str:
    if not isinstance(value, float) or not math.isfinite(value) or abs(value) >= 1000:
        return number(value)
    if name in ("x", "y", "z"):
        return number(round(value, 1))
    return (
        f"{value:.3g}"
        if name.startswith("p_")
        else f"{value:#.3g}".rstrip(".")
        if value % 1
        else number(value)
    )


def _cluster_table(clusters: pd.DataFrame) -> dict[str, Any]:
    shown = clusters.head(MAX_CLUSTER_ROWS).dropna(axis="columns", how="all")
    records = shown.to_dict("records")
    return {
        "count": len(clusters),
        "hidden": len(clusters) - len(shown),
        "headings": [_heading(name) for name in shown.columns],
        "rows": [[_cell(str(name), value) for name, value in row.items()] for row in records],
        "peaks": [json.dumps([row.get(axis) for axis in "xyz"]) for row in records],
    }


def _levels(readings: Sequence[Reading]) -> str:
    tails = {"greater": "positive effects only", "less": "negative effects only"}
    levels = {}
    for reading in readings:
        options = reading.result.options
        is_signed = reading.result.dataset["kind"][reading.position].item() in ("t", "z")
        side = f", {tails.get(options['alternative'], 'two-sided')}" * is_signed
        levels[reading.label] = f"alpha {options['alpha']:g}{side}."
    if len(set(levels.values())) == 1:
        return f"At {levels[readings[0].label]}"
    return " ".join(f"{label}: {level}" for label, level in levels.items())


def contrast_section(
    comparison: Comparison, name: str, stem: str, scene: Scene | None
) -> dict[str, Any]:
    """`stem` starts the figures' file names. Without a scene there are only tables."""
    readings = comparison.readings(name)
    first = readings[0]
    description = first.result.dataset["description"][first.position].item()
    section: dict[str, Any] = {
        "name": name,
        "description": f"{statistic_name(first.result, first.position)} for {description}",
        "readings": readings,
        "most": max([1, *(outcome.count for r in readings for outcome in r.outcomes)]),
        "levels": _levels(readings),
        "facts": {r.label: key_numbers(r.result, r.position) for r in readings},
        "clusters": {r.label: _cluster_table(comparison.clusters(r)) for r in readings},
    }
    if scene is not None:
        section["maps"] = scene.maps(readings, stem)
        section["histograms"] = [p for r in readings for p in scenes.histograms(r, stem)]
        if scene.grid is not None:
            limit = scenes.colour_limit(readings)
            section["viewer"] = viewer.contrast_data(scene.grid, readings, limit)
    return section


def design_section(result: Result) -> dict[str, Any]:
    design = result.dataset["design"].to_pandas()
    shown = design.iloc[:MAX_DESIGN_ROWS, :MAX_DESIGN_COLUMNS]
    table = {
        "headings": [(name, "") for name in ("observation", *shown.columns)],
        "rows": [[*map(number, row)] for row in shown.itertuples(name=None)],
        "hidden": len(design) - len(shown),
    }
    source = scenes.design_picture(design.to_numpy()).source
    return {"names": list(design.columns), "source": source, "table": table}


def provenance(comparison: Comparison) -> dict[str, str]:
    found = {}
    for label, result in zip(comparison.labels, comparison.results, strict=True):
        options = {name: value for name, value in result.options.items() if value is not None}
        options.pop("schemes", None)
        found[label] = ", ".join(f"{name}={value!r}" for name, value in options.items())
    first = comparison.results[0]
    sources = first.record("sources")
    found["Input"] = sources[0] + (f" and {len(sources) - 1:,} more" if len(sources) > 1 else "")
    found["Software"] = ", ".join(" ".join(pair) for pair in first.record("versions").items())
    return found
