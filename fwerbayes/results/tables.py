"""The tables of clusters and of their peaks."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from fwerbayes.errors import InputError, check_choice, check_range
from fwerbayes.io.atlases import Atlas
from fwerbayes.io.spheres import positions_mm
from fwerbayes.results.findings import Findings
from fwerbayes.results.variable import is_p_value
from fwerbayes.spaces import Connectome
from fwerbayes.topology import Neighbours, label_clusters

# SPM's default.
PEAK_DISTANCE_MM = 8
# In a table, z is a coordinate.
COLUMN_OF = {"z": "z_score"}
# A voxel that is lower than one across an edge is on a slope, even if clusters join only by faces.
_LEAST_PEAK_CONNECTIVITY = 18


def listed_by(result: Findings, by: str | None = None) -> str:
    """The map whose survivors the tables list."""
    if by is None:
        return "cluster" if result.dataset.attrs["table_lists"] == "all" else result.deciding
    check_choice("by", by, result.maps)
    return by


class Clusters:
    """One contrast's connected sets of survivors of one sign, numbered by their peaks' heights."""

    def __init__(self, result: Findings, contrast: int, by: str) -> None:
        self.result, self.contrast, self.by = result, contrast, by
        stat = result.values("stat", contrast)
        self.height = np.abs(stat)
        signs = np.where(stat < 0, -1, 1) * result.survivors(by, contrast)
        labels = label_clusters(signs, result.neighbours)
        members = np.flatnonzero(labels)
        self.members = members[np.argsort(-self.height[members], kind="stable")]
        self.numbers = np.zeros(labels.size, np.intp)
        # Numbered in the order in which they first appear, going down from the highest element.
        self.numbers[self.members] = pd.factorize(labels[self.members])[0] + 1
        self.peaks = self.members[np.unique(self.numbers[self.members], return_index=True)[1]]
        neighbours = result.neighbours
        self.weights = np.ones(labels.size) if neighbours is None else neighbours.element_sizes
        self.sizes = np.bincount(self.numbers, self.weights)

    def _local_maxima(self, neighbours: Neighbours) -> np.ndarray:
        """From the highest down. A plateau counts once, and only if nothing rises from it."""
        members = self.members
        rows, others = neighbours.adjacency(members).tocoo().coords
        own = members[rows]
        rise = np.where(
            self.numbers[own] == self.numbers[others], self.height[others] - self.height[own], -1
        )
        level = rise == 0
        links = np.ones(level.sum(), bool), (own[level], others[level])
        graph = coo_array(links, shape=(self.height.size,) * 2)
        plateaus = connected_components(graph, directed=False)[1][members]
        firsts = np.sort(np.unique(plateaus, return_index=True)[1])
        return members[firsts[~np.isin(plateaus[firsts], plateaus[rows[rise > 0]])]]

    def separate_peaks(self, min_distance: float) -> np.ndarray:
        """Cluster by cluster, the local maxima that are not too near a higher, listed one."""
        result = self.result
        connectivity = max(result.options.get("connectivity", 6), _LEAST_PEAK_CONNECTIVITY)
        if result.neighbours is None or not self.members.size:
            return self.peaks
        maxima = self._local_maxima(result.space.neighbours(connectivity) or result.neighbours)
        positions, kept = positions_mm(result.space), np.ones(maxima.size, bool)
        if positions is not None and min_distance > 0:
            # A fourth coordinate holds the clusters apart, so that each keeps its own peak.
            points = np.column_stack([positions[maxima], 2 * min_distance * self.numbers[maxima]])
            tree = KDTree(points)
            for index, point in enumerate(points):
                if kept[index]:
                    kept[tree.query_ball_point(point, min_distance * (1 - 1e-6))] = False
                    kept[index] = True
        return maxima[kept][np.argsort(self.numbers[maxima[kept]], kind="stable")]

    def _least_p(self) -> np.ndarray:
        least = np.ones(self.sizes.size)
        p = self.result.values(self.by, self.contrast)
        np.fmin.at(least, self.numbers[self.members], p[self.members])
        return least

    def _own_values(self, elements: np.ndarray, scope: str) -> dict[str, np.ndarray]:
        result = self.result
        names = [name for name in result.maps if result.declared[name].in_table == scope]
        return {COLUMN_OF.get(n, n): result.values(n, self.contrast)[elements] for n in names}

    def _formed_values(self, elements: np.ndarray) -> dict[str, np.ndarray]:
        """Of the cluster at the forming threshold in which each element lies, if in any."""
        columns = self._own_values(elements, "cluster")
        if not columns or "cluster" not in self.result.declared:
            return columns
        formed = np.nan_to_num(self.result.values("cluster", self.contrast)).astype(np.intp)
        columns = {"formed_size": np.bincount(formed, self.weights)[formed[elements]], **columns}
        return {
            name: np.where(formed[elements], values, np.nan) for name, values in columns.items()
        }

    def rows(self, elements: np.ndarray, regions: np.ndarray | None) -> pd.DataFrame:
        """For each element: its cluster, its place, its own values, and its formed cluster's."""
        numbers = self.numbers[elements]
        columns: dict[str, Any] = {"cluster": numbers, "correction": self.by}
        columns |= self.result.space.describe_clusters(elements, self.sizes[numbers])
        if regions is not None:
            columns["label"] = regions[elements]
        columns |= self._own_values(elements, "peak")
        if is_p_value(self.by):
            columns["cluster_min_p"] = self._least_p()[numbers]
        table = pd.DataFrame(columns | self._formed_values(elements))
        table.insert(0, "contrast", self.result.contrasts[self.contrast])
        return table

    def shares(self, regions: np.ndarray) -> list[str]:
        """For each cluster, such as "Fusiform (62%); Lingual (38%)"."""
        members = self.members
        keys = [self.numbers[members], regions[members]]
        amounts = pd.Series(self.weights[members]).groupby(keys, sort=False).sum()
        parts: list[list[str]] = [[] for _ in self.peaks]
        for (number, name), amount in amounts.sort_values(ascending=False, kind="stable").items():
            share = amount / self.sizes[number]
            parts[number - 1].append(f"{name} ({share:.0%})" if share > 0.005 else f"{name} (<1%)")
        return ["; ".join(each) for each in parts]

    def table(self, regions: np.ndarray | None) -> pd.DataFrame:
        table = self.rows(self.peaks, regions)
        return table if regions is None else table.assign(regions=self.shares(regions))

    def member_table(self) -> pd.DataFrame:
        return self.rows(self.members[np.argsort(self.numbers[self.members], kind="stable")], None)

    def peak_table(self, regions: np.ndarray | None, min_distance: float) -> pd.DataFrame:
        table = self.rows(self.separate_peaks(min_distance), regions)
        table.insert(2, "peak", table.groupby("cluster").cumcount() + 1)
        return table


def _joined(tables: list[pd.DataFrame]) -> pd.DataFrame:
    return pd.concat([table for table in tables if len(table)] or tables[:1], ignore_index=True)


def _each_contrast(result: Findings, by: str | None) -> Iterator[Clusters]:
    return (Clusters(result, i, listed_by(result, by)) for i in range(len(result.contrasts)))


def cluster_table(result: Findings, by: str | None, atlas: Any) -> pd.DataFrame:
    regions = None if atlas is None else Atlas(atlas).regions(result.space)
    return _joined([found.table(regions) for found in _each_contrast(result, by)])


def edge_table(result: Findings, by: str | None) -> pd.DataFrame:
    if not isinstance(result.space, Connectome):
        raise InputError(
            f"Only connectomes have edges, and this result has {result.space.nouns}. Use clusters."
        )
    return _joined([found.member_table() for found in _each_contrast(result, by)])


def peak_table(
    result: Findings, by: str | None, atlas: Any, min_distance: float = PEAK_DISTANCE_MM
) -> pd.DataFrame:
    check_range("min_distance", min_distance, 0, 1000)
    regions = None if atlas is None else Atlas(atlas).regions(result.space)
    return _joined(
        [found.peak_table(regions, min_distance) for found in _each_contrast(result, by)]
    )
