"""The page's tables. None has more columns than a printed page holds."""

import os
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from fwerbayes import provenance as facts
from fwerbayes.reporting.comparison import Reading
from fwerbayes.reporting.wording import printed, rounded
from fwerbayes.results import Result
from fwerbayes.results.tables import COLUMN_OF

MAX_CLUSTERS, MAX_PEAKS = 50, 4
MAX_DESIGN_ROWS, MAX_DESIGN_COLUMNS = 2000, 30
_MOST_COLUMNS, _MOST_REGRESSORS = 9, 6
_HEADINGS = {
    "volume_mm3": "mm³",
    "area_mm2": "mm²",
    "cluster_min_p": "smallest p",
    "z_score": "z score",
    "cohens_d": "Cohen's d",
    "formed_size": "size",
    "n_surviving": "surviving",
    "tfce": "TFCE score",
    "p_uncorrected": "p, uncorrected",
    "p_uncorrected_cluster": "p of extent, uncorrected",
    "p_fdr_peak": "p, peak FDR",
}
_INDICES = tuple(f"index_{axis}" for axis in range(1, 5))
_PLACE = (
    "column",
    "parcel",
    "region_1",
    "region_2",
    *_INDICES,
    "structure",
    "vertex",
    "x",
    "y",
    "z",
)


@dataclass(frozen=True)
class Column:
    """`key` is its name in the result's own table; `group` heads a run of columns."""

    key: str
    heading: str
    cells: list[str]
    group: str = ""
    meaning: str = ""
    is_text: bool = False


@dataclass(frozen=True)
class Table:
    """`peaks` holds each row's place in mm, where a click can lead to the viewer."""

    columns: list[Column]
    peaks: list[list[float]] = field(default_factory=list)

    @property
    def rows(self) -> list[list[tuple[Column, str]]]:
        return [
            list(row)
            for row in zip(*([(c, cell) for cell in c.cells] for c in self.columns), strict=True)
        ]

    @property
    def groups(self) -> list[tuple[str, int]]:
        """Each group's heading and width; none if no column is in a group."""
        runs = [(name, len(list(run))) for name, run in groupby(c.group for c in self.columns)]
        return runs if any(name for name, _ in runs) else []


def _cells(key: str, values: Any) -> list[str]:
    if np.asarray(values).dtype.kind != "f":
        return [f"{value:,}" if key == "size" else str(value) for value in values]
    return [printed(key, value) for value in rounded(key, values)]


def _in_parts(lead: list[Column], others: list[Column], width: int) -> list[list[Column]]:
    """The `lead` columns start each part, and the others are shared out evenly."""
    count = -(-len(others) // width)
    return [
        lead + others[len(others) * i // count : len(others) * (i + 1) // count]
        for i in range(count)
    ]


def value_heading(reading: Reading, name: str) -> str:
    """A variable's short name in the tables and the viewer."""
    variable, key = reading.result.declared[name], COLUMN_OF.get(name, name)
    if name == "stat":
        return reading.result.kind(reading.position)
    if name.startswith("p_") and variable.label:
        return f"p, {variable.label}"
    return _HEADINGS.get(key, key.replace("_", " "))


def _peak_column(reading: Reading, key: str, values: pd.Series) -> Column:
    name = {column: name for name, column in COLUMN_OF.items()}.get(key, key)
    variable = None if key in _PLACE else reading.result.declared.get(name)
    is_formed = key == "formed_size" or (variable and variable.in_table == "cluster")
    group = "Its cluster at the forming threshold" if is_formed else "Peak"
    heading, cells = _HEADINGS.get(key, key), _cells(key, values.to_numpy())
    if variable is None:
        is_text = not pd.api.types.is_numeric_dtype(values)
        return Column(key, heading + " (mm)" * (key in "xyz"), cells, group, is_text=is_text)
    heading = value_heading(reading, name) + f" ({reading.short_units})" * variable.in_data_units
    return Column(key, heading, cells, group, variable.meaning)


def cluster_tables(reading: Reading, *, clickable: bool) -> dict[str, Any]:
    """A main table of clusters with their highest peaks, and further ones with other values."""
    every = reading.peaks
    shown = every[(every["cluster"] <= MAX_CLUSTERS) & (every["peak"] <= MAX_PEAKS)]
    shown = shown.drop(columns=["contrast", "correction"]).dropna(axis="columns", how="all")
    if shown.empty:
        return {}
    first, nouns = (shown["peak"] == 1).tolist(), reading.result.space.nouns
    # On a mesh, a cluster's size is its area, and only subcortical clusters have a volume.
    hidden = "size" if "area_mm2" in every else "volume_mm3"
    shown = shown.drop(columns=hidden, errors="ignore")

    def of_cluster(key: str, heading: str) -> Column:
        cells = [
            cell * top for cell, top in zip(_cells(key, shown[key].to_numpy()), first, strict=True)
        ]
        return Column(key, heading, cells, "Cluster")

    own = [key for key in ("size", "area_mm2", "volume_mm3", "cluster_min_p") if key in shown]
    main = [of_cluster("cluster", "no."), *(of_cluster(k, _HEADINGS.get(k, nouns)) for k in own)]
    leading = [
        key
        for key in (*_PLACE, "stat", reading.listed_by, "effect", "cohens_d", "label")
        if key in shown and key != "cluster"
    ]
    main += [_peak_column(reading, key, shown[key]) for key in leading]
    others = [
        _peak_column(reading, k, shown[k])
        for k in shown
        if k not in (*own, *leading, "cluster", "peak")
    ]
    lead = [Column(key, key, _cells(key, shown[key])) for key in ("cluster", "peak")]
    places = shown[[*"xyz"]].to_numpy().tolist() if clickable else []
    return {
        "main": Table(main, places),
        "more": [Table(part, places) for part in _in_parts(lead, others, _MOST_COLUMNS)],
        "regions": _region_table(reading),
        "hidden": len(every) - len(shown),
    }


def _region_table(reading: Reading) -> Table | None:
    if reading.regions is None:
        return None
    shares = reading.clusters.shares(reading.regions)[:MAX_CLUSTERS]
    numbers = Column("cluster", "cluster", [str(i + 1) for i in range(len(shares))])
    return Table([numbers, Column("regions", "share by region", shares, is_text=True)])


def observation_names(result: Result) -> list[str]:
    """Without the folder that all the files share."""
    folders = set.intersection(
        *({*PurePath(source).parents} for source in result.record("sources"))
    )
    shared = max(folders, key=lambda folder: len(folder.parts), default=PurePath())
    folder = f"{shared}{os.sep}" if shared.name else ""
    return [str(name).replace(folder, "", 1) for name in result.dataset["observation"].values]


def observation_tables(result: Result) -> dict[str, Any]:
    """Who was used, how noisy each is, what each lacks, and their rows of the design."""
    design, rows = result.dataset["design"].to_pandas(), slice(MAX_DESIGN_ROWS)
    names = Column("observation", "observation", observation_names(result)[rows], is_text=True)
    numbers = Column("number", "no.", [str(i + 1) for i in range(len(names.cells))])
    columns = [
        Column("noise", "noise level", [f"{level:.2f}" for level in each.levels[rows]])
        for each in facts.facts_of(result.facts, facts.NoiseLevels)
    ]
    columns += [
        Column(
            "missing", f"{result.space.nouns} without data", [f"{n:,}" for n in each.missing[rows]]
        )
        for each in facts.facts_of(result.facts, facts.CoverageCosts)
    ]
    columns += [
        Column("regressor", str(name), _cells("regressor", values.to_numpy()[rows]), "Design")
        for name, values in design.iloc[:, :MAX_DESIGN_COLUMNS].items()
    ]
    first, *more = map(Table, _in_parts([numbers, names], columns, _MOST_REGRESSORS))
    return {
        "main": first,
        "more": more,
        "count": len(design),
        "cut": len(design) > MAX_DESIGN_ROWS or design.shape[1] > MAX_DESIGN_COLUMNS,
    }
