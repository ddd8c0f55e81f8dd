"""Vertices and voxels of several structures in one list, and which of them touch."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from fwerbayes.errors import InputError, listing
from fwerbayes.spaces.base import Geometry
from fwerbayes.spaces.meshes import Mesh
from fwerbayes.topology import Neighbours

ABSENT = -1


def _matched(n_vertices: Mapping[str, int], meshes: Sequence[Mesh]) -> dict[str, Mesh]:
    """Meshes go to structures by their labels; those without one go in order, left first."""
    if len(meshes) != len(n_vertices):
        raise InputError(
            f"The data lie on {len(n_vertices)} surface(s) ({listing(filter(None, n_vertices))}), "
            f"but {len(meshes)} mesh(es) were given. Give one for each, such as mesh=(left, right)."
        )
    matched = {mesh.structure: mesh for mesh in meshes if mesh.structure in n_vertices}
    spare = [mesh for mesh in meshes if mesh is not matched.get(mesh.structure)]
    open_structures = sorted(set(n_vertices) - set(matched), key=lambda s: ("Cortex" not in s, s))
    for structure, mesh in zip(open_structures, spare, strict=True):
        if structure and mesh.structure:
            raise InputError(
                f"{mesh.name} is a mesh of {mesh.structure}, but the data need one of {structure}."
                " Give the mesh of that hemisphere."
            )
        matched[structure] = mesh
    for structure, mesh in matched.items():
        if mesh.areas.size != n_vertices[structure]:
            raise InputError(
                f"There are {mesh.areas.size:,} vertices in {mesh.name}, but "
                f"{n_vertices[structure]:,} in the data. Give the mesh that the data lie on."
            )
    return matched


@dataclass(frozen=True, eq=False)
class Grayordinates:
    """Each is a vertex (with its number) or a voxel (with its indices) of a structure.

    `structures` indexes `names`. `triangles` holds rows, or ABSENT for a vertex that has no
    data. `sizes` is in mm²; it is NaN, like `positions`, where no mesh was given. A voxel counts
    as one of its faces, so that clusters on the cortex and below it compete in one unit.
    """

    names: np.ndarray
    structures: np.ndarray
    vertices: np.ndarray
    voxels: np.ndarray
    positions: np.ndarray
    sizes: np.ndarray
    triangles: np.ndarray

    @classmethod
    def of(
        cls,
        structures: np.ndarray,
        vertices: np.ndarray,
        n_vertices: Mapping[str, int],
        meshes: Sequence[Mesh],
        lattice: tuple[np.ndarray, np.ndarray] | None = None,
    ) -> Self:
        """`lattice` gives the voxel indices of each row and their affine."""
        count = len(vertices)
        positions, sizes = np.full((count, 3), np.nan), np.full(count, np.nan)
        triangles, voxels = [np.empty((0, 3), np.int32)], np.full((count, 3), ABSENT, np.int32)
        for structure, mesh in (_matched(n_vertices, meshes) if meshes else {}).items():
            rows = np.flatnonzero((structures == structure) & (vertices != ABSENT))
            positions[rows] = mesh.coordinates[vertices[rows]]
            sizes[rows] = mesh.areas[vertices[rows]]
            row_of = np.full(mesh.areas.size, ABSENT, np.int32)
            row_of[vertices[rows]] = rows
            triangles.append(row_of[mesh.triangles])
        if lattice is not None:
            inside, (indices, affine) = vertices == ABSENT, lattice
            voxels[inside] = indices[inside]
            positions[inside] = voxels[inside] @ affine[:3, :3].T + affine[:3, 3]
            sizes[inside] = abs(np.linalg.det(affine[:3, :3])) ** (2 / 3)
        names, codes = np.unique(structures, return_inverse=True)
        numbers = codes.astype(np.int32), vertices.astype(np.int32)
        return cls(names, *numbers, voxels, positions, sizes, np.concatenate(triangles))

    @classmethod
    def of_surfaces(cls, n_vertices: Mapping[str, int], meshes: Sequence[Mesh]) -> Self:
        """Every vertex of each structure in turn."""
        structures = np.repeat(list(n_vertices), list(n_vertices.values()))
        vertices = np.concatenate([np.arange(count) for count in n_vertices.values()])
        return cls.of(structures, vertices, n_vertices, meshes)

    @property
    def count(self) -> int:
        return self.vertices.size

    @property
    def is_voxel(self) -> np.ndarray:
        return self.voxels[:, 0] != ABSENT

    def _voxel_edges(self, connectivity: int) -> np.ndarray:
        rows = np.flatnonzero(self.is_voxel)
        if not rows.size:
            return np.empty((0, 2), np.intp)
        indices = self.voxels[rows] - self.voxels[rows].min(axis=0)
        grid = np.full(indices.max(axis=0) + 1, ABSENT, np.int32)
        grid[tuple(indices.T)] = rows
        lattice = Neighbours.of_lattice(grid != ABSENT, connectivity)
        return grid[grid != ABSENT][np.column_stack(lattice.adjacency().tocoo().coords)]

    def neighbours(self, mask: np.ndarray, connectivity: int) -> Neighbours | None:
        """For those in the mask; None if a mesh is lacking. Only voxels use `connectivity`."""
        if np.isnan(self.sizes).any():
            return None
        sides = [self.triangles[:, pair] for pair in itertools.combinations(range(3), 2)]
        # The entry after the last row is where ABSENT points.
        element_of = np.full(self.count + 1, ABSENT)
        element_of[:-1][mask] = np.arange(np.count_nonzero(mask))
        edges = element_of[np.concatenate([*sides, self._voxel_edges(connectivity)])]
        edges = edges[(edges != ABSENT).all(axis=1)]
        return Neighbours.of_edges(int(np.count_nonzero(mask)), edges, self.sizes[mask])

    def geometry(self) -> Geometry:
        rows = {"names": "structure", "triangles": "triangle"}
        arrays = {field.name: getattr(self, field.name) for field in fields(self)}
        return {
            name: ((rows.get(name, "place"), "of_three")[: array.ndim], array)
            for name, array in arrays.items()
        }

    @classmethod
    def from_geometry(cls, arrays: Mapping[str, np.ndarray]) -> Self:
        return cls(*(arrays[field.name] for field in fields(cls)))
