"""Open image files and stream their 3D volumes."""

import math
import os
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.io.observations import MAX_ELEMENTS, MAX_OBSERVATIONS

# Deflate cannot pack data more tightly than this.
_MOST_PACKING = {".gz": 1032, ".mgz": 1032}


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever nibabel raises for a bad file into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        missing = error.filename or name
        raise InputError(f"There is no file {missing}. Check the path.") from None
    except (EOFError, zlib.error):
        raise InputError(f"{name} is truncated or damaged. Copy or make it again.") from None
    except Exception as error:
        detail = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"Cannot read {name} as an image ({detail}). If the file is truncated or damaged, "
            "copy it again; if it is in another format, convert it to NIfTI."
        ) from None


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def load_image(source: Any, role: str = "image") -> tuple[Any, str]:
    """A nibabel image of any kind, with a name for messages. The data stay on disk."""
    if is_path(source):
        name = os.fspath(source)
        with reading(name):
            return nib.load(Path(name).expanduser()), name
    if not isinstance(source, nib.filebasedimages.FileBasedImage):
        raise InputError(
            f"The {role} is a {type(source).__name__}. Give a nibabel image or the path of one."
        )
    return source, source.get_filename() or f"the {role}"


@dataclass(frozen=True)
class ImageFile:
    """An image seen as a series of 3D volumes, whatever trailing axes it has."""

    image: Any
    name: str

    @classmethod
    def open(cls, source: Any, role: str = "image") -> "ImageFile":
        opened = cls(*load_image(source, role))
        opened._check()
        return opened

    def _check(self) -> None:
        if not isinstance(self.image, nib.spatialimages.SpatialImage):
            raise InputError(f"{self.name} is not a volume. Give a NIfTI, Analyze or MGZ image.")
        shape = tuple(map(int, self.image.shape))
        if sum(length > 1 for length in shape[3:]) > 1 or min(shape, default=0) < 1:
            raise InputError(
                f"{self.name} has shape {shape}. Give 3D images, or one axis of observations."
            )
        if math.prod(self.shape) > MAX_ELEMENTS or self.n_volumes > MAX_OBSERVATIONS:
            raise InputError(
                f"{self.name} claims the shape {shape}, past the limits of {MAX_ELEMENTS:,} "
                f"voxels and {MAX_OBSERVATIONS:,} volumes. Check that its header is sound."
            )
        if np.dtype(getattr(self.image.dataobj, "dtype", float)).kind not in "biuf":
            raise InputError(f"{self.name} holds colours or complex numbers. Give real numbers.")
        self._check_length()
        affine = self.image.affine
        if affine is None or not np.isfinite(affine).all():
            raise InputError(f"{self.name} has no valid affine. Give it one.")

    def _check_length(self) -> None:
        """nibabel would set aside all the memory that the header asks for."""
        path: Any = getattr(self.image.dataobj, "file_like", None)
        if not is_path(path) or not Path(path).is_file():
            return
        size, suffix = Path(path).stat().st_size, Path(path).suffix.lower()
        claimed = math.prod(self.shape) * self.n_volumes * self.image.dataobj.dtype.itemsize
        if suffix not in (".bz2", ".zst") and claimed > size * _MOST_PACKING.get(suffix, 1):
            raise InputError(
                f"{self.name} is truncated or damaged: its header claims {claimed:,} bytes, and "
                f"the file has {size:,}. Copy or make it again."
            )

    @property
    def shape(self) -> tuple[int, ...]:
        return (*map(int, self.image.shape), 1, 1)[:3]

    @property
    def n_volumes(self) -> int:
        return math.prod(map(int, self.image.shape[3:]))

    def volumes(self) -> Iterator[np.ndarray]:
        with reading(self.name):
            data = self.image.dataobj
            if self.n_volumes == 1:
                yield np.asarray(data).reshape(self.shape)
                return
            if nib.is_proxy(data) and is_path(getattr(data, "file_like", None)):
                # Otherwise a compressed file is unpacked from its start for every volume.
                reopened = type(self.image).from_file_map(self.image.file_map, keep_file_open=True)
                data = reopened.dataobj
            for index in np.ndindex(self.image.shape[3:]):
                yield np.asarray(data[(..., *index)])

    def single_volume(self) -> np.ndarray:
        if self.n_volumes != 1:
            raise InputError(f"{self.name} has {self.n_volumes} volumes. Give a single 3D image.")
        return next(self.volumes())

    def check_grid(self, shape: tuple[int, ...], affine: np.ndarray, reference: str) -> None:
        """Refuse another grid. Affines may differ by rounding: a hundredth of a voxel."""
        remedy = "Resample it to that grid, for example with nilearn.image.resample_to_img."
        if self.shape != tuple(shape):
            raise InputError(
                f"{self.name} has the shape {self.shape}, but {reference} has {shape}. {remedy}"
            )
        corners = np.array([(*corner, 1) for corner in np.ndindex(2, 2, 2)]) * (*shape, 1)
        shift = np.linalg.norm(corners @ (self.image.affine - affine).T, axis=1).max()
        if shift > 0.01 * nib.affines.voxel_sizes(affine).min():
            raise InputError(
                f"{self.name} is not on the grid of {reference}: it is shifted, flipped or "
                f"scaled, by up to {shift:.3g} mm. {remedy}"
            )


def is_nilearn_surface(source: Any) -> bool:
    return type(source).__name__ == "SurfaceImage" and hasattr(source, "mesh")


def open_map(source: Any, role: str) -> tuple[Any, str]:
    return (source, f"the {role}") if is_nilearn_surface(source) else load_image(source, role)


def check_distinct(sources: Sequence[Any]) -> None:
    """Refuse a list that holds the same image twice, under whatever name."""
    seen: dict[object, int] = {}
    for position, source in enumerate(sources, 1):
        path = source if is_path(source) else source.get_filename()
        key = Path(path).resolve() if path else id(source)
        if isinstance(key, Path) and key.suffix in (".hdr", ".HEAD"):
            key = key.with_suffix(".img" if key.suffix == ".hdr" else ".BRIK")
        if seen.setdefault(key, position) != position:
            raise InputError(
                f"The same image is given twice, at positions {seen[key]} and {position}"
                f"{f': {path}' if path else ''}. List each one once, and only one file of a "
                "header and data pair."
            )
