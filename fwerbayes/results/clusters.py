"""The cluster table."""

import numpy as np
import pandas as pd

from fwerbayes.results.result import Result
from fwerbayes.topology import Neighbours, label_clusters


def _connected(
    result: Result, contrast: int, members: np.ndarray, neighbours: Neighbours | None
) -> np.ndarray:
    return label_clusters(
        np.where(result.values("stat", contrast) < 0, -1, 1) * members, neighbours
    )


def _lists_formed(result: Result, by: str | None) -> bool:
    return by is None or by == "cluster" or result.declared[by].in_table == "cluster"


def _labels(
    result: Result, contrast: int, by: str | None, neighbours: Neighbours | None
) -> tuple[np.ndarray, int]:
    """The clusters to list, and the number up to which they are those of the map `cluster`."""
    default = [name for name in result.decisions if result.declared[name].familywise]
    surviving = np.zeros(result.space.n_elements, bool)
    for name in [by] if by else default or result.decisions:
        surviving |= result.survivors(name, contrast)
    if "cluster" not in result.maps or not _lists_formed(result, by):
        return _connected(result, contrast, surviving, neighbours), 0
    formed = np.nan_to_num(result.values("cluster", contrast)).astype(np.int64)
    last = int(formed.max())
    if by or result.dataset.attrs["table_lists"] != "all":
        formed = np.where(np.isin(formed, formed[surviving]), formed, 0)
    # What survives apart from every formed cluster is listed too.
    regions = _connected(result, contrast, surviving, neighbours)
    apart = ~np.isin(regions, [0, *np.unique(regions[formed > 0])])
    return np.where(apart, last + regions, formed), last


def _rows(
    result: Result, contrast: int, by: str | None, neighbours: Neighbours | None
) -> pd.DataFrame:
    labels, last_formed = _labels(result, contrast, by, neighbours)
    height = np.abs(result.values("stat", contrast))
    members = np.flatnonzero(labels)
    members = members[np.lexsort((-height[members], labels[members]))]
    numbers, starts = np.unique(labels[members], return_index=True)
    peaks = members[starts]
    weights = None if neighbours is None else neighbours.element_sizes
    sizes = np.bincount(labels, weights)[numbers]
    columns = result.space.describe_clusters(peaks, sizes)
    for name in result.maps:
        values, how = result.values(name, contrast), result.declared[name].in_table
        if how == "peak":
            columns["z_score" if name == "z" else name] = values[peaks]
        elif how == "least":
            columns[name] = np.minimum.reduceat(values[members], starts)
        elif how == "cluster" and _lists_formed(result, by):
            columns[name] = np.where(numbers <= last_formed, values[peaks], np.nan)
    table = pd.DataFrame(columns).iloc[np.argsort(-height[peaks], kind="stable")]
    table.insert(0, "cluster", np.arange(1, len(table) + 1))
    table.insert(0, "contrast", result.contrasts[contrast])
    return table


def cluster_table(result: Result, by: str | None) -> pd.DataFrame:
    """Within each contrast, the highest peak comes first."""
    neighbours = result.space.neighbours(result.options.get("connectivity", 6))
    tables = [_rows(result, i, by, neighbours) for i in range(len(result.contrasts))]
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)
