"""Data on vertices as GIFTI, as FreeSurfer overlays and as nilearn's surface images."""

from functools import cached_property
from typing import Any

import nibabel as nib
import numpy as np

from fwerbayes.spaces.meshes import LEFT, RIGHT
from fwerbayes.spaces.surface import Surface

HEMISPHERES = {"left": LEFT, "right": RIGHT}


def gifti_image(maps: np.ndarray, structure: str) -> Any:
    meta = nib.gifti.GiftiMetaData({"AnatomicalStructurePrimary": structure} if structure else {})
    # GIFTI has no float64.
    arrays = [nib.gifti.GiftiDataArray(values.astype(np.float32)) for values in maps]
    return nib.GiftiImage(darrays=arrays, meta=meta)


class Gifti(Surface):
    """One hemisphere, with a data array for each map."""

    kind = "gifti"
    suffix = ".func.gii"

    def _wrap(self, maps: np.ndarray) -> Any:
        return gifti_image(maps, str(self.grayordinates.names[0]))


class Overlay(Surface):
    """FreeSurfer's way: an MGH volume whose voxels are the vertices."""

    kind = "overlay"
    suffix = ".mgz"
    image_class: Any = nib.MGHImage

    @cached_property
    def _blank(self) -> Any:
        return self.image_class.from_bytes(self.template)

    def _wrap(self, maps: np.ndarray) -> Any:
        shape = (*self._blank.shape, len(maps)) if len(maps) > 1 else self._blank.shape
        return self.image_class(
            maps.astype(np.float32).T.reshape(shape, order="F"), self._blank.affine
        )


class NiftiOverlay(Overlay):
    """The same in a NIfTI file."""

    kind = "nifti_overlay"
    suffix = ".nii.gz"
    image_class = nib.Nifti2Image


class Hemispheres(Surface):
    """nilearn's SurfaceImage: one or both hemispheres, with their meshes."""

    kind = "hemispheres"
    suffix = ".func.gii"

    def sides(self) -> dict[str, np.ndarray]:
        """The rows of each hemisphere, which follow one another."""
        names = self.grayordinates.names[self.grayordinates.structures]
        found = {side: np.flatnonzero(names == name) for side, name in HEMISPHERES.items()}
        return {side: rows for side, rows in found.items() if rows.size}

    def _wrap(self, maps: np.ndarray) -> Any:
        from nilearn.surface import InMemoryMesh, SurfaceImage

        meshes, data, triangles = {}, {}, self.grayordinates.triangles
        for side, rows in self.sides().items():
            faces = triangles[np.isin(triangles[:, 0], rows)] - rows[0]
            meshes[side] = InMemoryMesh(self.grayordinates.positions[rows], faces)
            data[side] = maps[0, rows] if len(maps) == 1 else maps[:, rows].T
        return SurfaceImage(meshes, data)
