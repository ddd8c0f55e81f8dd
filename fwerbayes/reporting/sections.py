"""What the page says about each contrast and about the study."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fwerbayes import provenance as facts
from fwerbayes.io.spheres import positions_mm
from fwerbayes.reporting import scenes, tables, viewer
from fwerbayes.reporting.comparison import Comparison, Reading, same_model
from fwerbayes.reporting.methods import describe_h
from fwerbayes.reporting.scenes import Scene
from fwerbayes.reporting.wording import contrast_title, joined, printed, rounded, test_name
from fwerbayes.results import Result
from fwerbayes.results.outcomes import key_numbers
from fwerbayes.results.summary import counted, describe_data, description, sidedness, statistic_name
from fwerbayes.results.tables import Clusters


def _tested(reading: Reading) -> str:
    result, position = reading.result, reading.position
    text = f"We tested {contrast_title(result, position, described=True)} with "
    text += test_name(result, position)
    if count := result.dataset.sizes.get("observation"):
        noun = "scans" if facts.facts_of(result.facts, facts.Runs) else "observations"
        text += f"{' of' if text.endswith('test') else ', in'} {count:,} {noun}"
    for subjects in facts.facts_of(result.facts, facts.RepeatedSubjects):
        text += f" from {subjects.count:,} subjects"
    return text + "."


def _strongest(reading: Reading, clusters: Clusters) -> str:
    row = clusters.rows(clusters.peaks[:1], reading.regions).iloc[0]
    height = printed("stat", float(rounded("stat", row["stat"])))
    text = f"The strongest is {statistic_name(reading.result, reading.position)} = {height}"
    if "x" in row and np.isfinite(row["x"]):
        text += f" at ({', '.join(f'{round(row[axis], 1) + 0.0:g}' for axis in 'xyz')}) mm"
    if "region_1" in row:
        text += f", between the regions {row['region_1']} and {row['region_2']}"
    for key in ("column", "parcel", "label"):
        if key in row:
            text += f", in {row[key]}" if isinstance(row[key], str) else f", in {key} {row[key]}"
    return text + "."


def _found(reading: Reading) -> str:
    result, space = reading.result, reading.result.space
    if facts.is_uncalibrated(result.facts):
        return "The posterior was not calibrated, so no claim is made."
    clusters = Clusters(result, reading.position, result.deciding)
    method = reading.label.replace(" ", "-", 1) if result.method == "bayes" else reading.label
    how = (
        f"{result.declared[result.deciding].label} ({method[0].lower()}{method[1:]} inference, "
        f"{sidedness(result, reading.position)}, alpha {result.options['alpha']:g})"
    )
    count, n_clusters = clusters.members.size, clusters.peaks.size
    if not count:
        return f"No {space.noun} survives {how}."
    grouped = f" in {n_clusters:,} cluster{'s' * (n_clusters > 1)}" * (
        result.neighbours is not None
    )
    return (
        f"{counted(space, count)}{grouped} survive{'s' * (count == 1)} {how}. "
        f"{_strongest(reading, clusters)}"
    )


def _terms(reading: Reading, shown: dict[str, Any]) -> dict[str, str]:
    """What each correction, number and column of one result means."""
    result = reading.result
    terms = {
        each.label: each.meaning
        for name, each in result.declared.items()
        if each.label and result.has(name, reading.position)
    }
    for table in [shown["main"], *shown["more"]] if shown else []:
        own = (c for c in table.columns if c.meaning and c.meaning not in terms.values())
        terms |= {column.heading: column.meaning for column in own}
    return terms


def _method_part(
    reading: Reading, common: Sequence[str], stem: str, scene: Scene | None
) -> dict[str, Any]:
    result = reading.result
    shown = tables.cluster_tables(reading, clickable=bool(scene and scene.grid))
    notes = [note for note in result.record("notes") if note not in common]
    if facts.facts_of(result.facts, facts.PriorUsed):
        notes.append(
            f"h, the smallest effect of interest, is {describe_h(result, reading.units)}. ppm is "
            "the posterior probability that an effect exceeds h, and lfsr, the local false sign "
            "rate, that its sign is wrong."
        )
    in_units = {each.label for each in result.declared.values() if each.in_data_units}
    numbers = key_numbers(result, reading.position).items()
    return {
        "label": reading.label,
        "notes": notes,
        "numbers": {
            label: text + f" ({reading.short_units})" * (label in in_units)
            for label, text in numbers
        },
        "listed_by": reading.views[reading.listed_by],
        "count": reading.clusters.peaks.size,
        "is_joined": result.neighbours is not None,
        "has_distances": positions_mm(result.space) is not None,
        "tables": shown,
        "terms": _terms(reading, shown),
        "histograms": list(scenes.histograms(reading, stem)) if scene else [],
    }


def _level(reading: Reading, leading: Reading) -> str:
    """It also says what was tested, if that is not what the top of the page says."""
    result, position = reading.result, reading.position
    level = f"{sidedness(result, position)}, alpha {result.options['alpha']:g}"
    own, stated = (description(each.result, each.position) for each in (reading, leading))
    if own == stated and same_model(result, leading.result):
        return level
    return f"{level}; another model or contrast: {own}, {statistic_name(result, position)}"


def contrast_section(
    comparison: Comparison, name: str, stem: str, scene: Scene | None
) -> dict[str, Any]:
    """`stem` starts the figures' file names. Without a scene there are only tables."""
    readings = comparison.readings(name)
    # Permutation assumes least, so it speaks for the page where it is there.
    leading = min(readings, key=lambda reading: reading.result.method != "permutation")
    section: dict[str, Any] = {
        "name": contrast_title(leading.result, leading.position),
        "tested": _tested(leading),
        "found": _found(leading),
        "is_empty": not (leading.has_findings or facts.is_uncalibrated(leading.result.facts)),
        "readings": readings,
        "levels": {r.label: _level(r, leading) for r in readings},
        "most": max([1, *(outcome.count for r in readings for outcome in r.outcomes)]),
        "parts": [_method_part(r, comparison.study_notes, stem, scene) for r in readings],
    }
    if scene is not None:
        section["maps"] = scene.maps(readings, stem)
        if scene.grid is not None:
            limit = scenes.colour_limit(readings)
            section["viewer"] = viewer.contrast_data(scene.grid, readings, limit)
    return section


def _costliest(result: Result, names: list[str]) -> list[str]:
    """A sentence on who lacks the most data."""
    if facts.facts_of(result.facts, facts.CoverageToGain):
        return []  # Its own note names them.
    for costs in facts.facts_of(result.facts, facts.CoverageCosts):
        worst = [i for i in np.argsort(costs.missing, kind="stable")[::-1][:3] if costs.missing[i]]
        listed = [f"{names[i]} ({costs.missing[i]:,})" for i in worst]
        return [f"Most {result.space.nouns} without data: {joined(listed)}."] if worst else []
    return []


def study_section(comparison: Comparison, scene: Scene) -> dict[str, Any]:
    fullest = max(comparison.results, key=lambda result: result.space.n_elements)
    section: dict[str, Any] = {"data": describe_data(fullest), "notes": comparison.study_notes}
    result = next((r for r in comparison.results if "design" in r.dataset.coords), None)
    if result is None:
        return section
    names, design = tables.observation_names(result), result.dataset["design"]
    noise = facts.facts_of(result.facts, facts.NoiseLevels)
    if not all(same_model(result, other) for other in comparison.results):
        label = comparison.labels[comparison.results.index(result)]
        section["notes"] = [
            f"The results come from several models. The design below is that of {label}.",
            *section["notes"],
        ]
    return section | {
        "notes": section["notes"] + _costliest(result, names),
        "observations": tables.observation_tables(result),
        "regressors": design["regressor"].values.tolist(),
        "design": scenes.design_picture(design.values),
        "coverage": scene.coverage(len(names)),
        "noise": noise and scenes.noise_picture(np.array(noise[0].levels), names),
    }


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
