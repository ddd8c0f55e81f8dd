"""Open image files and stream their 3D volumes."""

import math
import os
import re
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from gzip import BadGzipFile
from pathlib import Path
from typing import Any, Self

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.arrayproxy import ArrayProxy
from nibabel.openers import ImageOpener
from nibabel.volumeutils import apply_read_scaling

from fwerbayes.errors import InputError
from fwerbayes.io.afni import brick_scales, selected, split_selector
from fwerbayes.io.observations import MAX_ELEMENTS, MAX_OBSERVATIONS
from fwerbayes.spaces.volume import MM_PER_UNIT, grid_shift, in_mm, spatial_unit

# Deflate cannot pack data more tightly than this.
_MOST_PACKING = {".gz": 1032, ".mgz": 1032}
_DAMAGED: Any = EOFError, zlib.error, isal_zlib.error
_PACKED = (".gz", ".mgz", ".bz2", ".zst")
_PLAIN_PROXIES = ArrayProxy, nib.brikhead.AFNIArrayProxy


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever nibabel raises for a bad file into an error that names the file."""
    try:
        yield
    except InputError:
        raise
    except FileNotFoundError as error:
        missing = error.filename or name
        if Path(missing).is_symlink():
            raise InputError(
                f"{missing} is a link to a file that is absent. Fetch it, as with datalad get."
            ) from None
        raise InputError(f"There is no file {missing}. Check the path.") from None
    except _DAMAGED:
        raise InputError(f"{name} is truncated or damaged. Copy or make it again.") from None
    except BadGzipFile as error:
        fault = (
            "fails its checksum" if re.match("CRC|Incorrect", str(error)) else "is not sound gzip"
        )
        raise InputError(f"{name} is damaged: it {fault}. Copy or make it again.") from None
    except Exception as error:
        detail = " ".join(str(error).split()) or type(error).__name__
        raise InputError(
            f"Cannot read {name} as an image ({detail}). If the file is truncated or damaged, "
            "copy it again; if it is in another format, convert it to NIfTI."
        ) from None


def is_path(source: Any) -> bool:
    return isinstance(source, str | os.PathLike)


def exists(source: Any) -> bool:
    """Whether a path names a file, with or without AFNI's selector."""
    return os.path.isfile(split_selector(source)[0])  # noqa: PTH113 (which never raises)


def load_image(source: Any, role: str = "image") -> tuple[Any, str]:
    """A nibabel image of any kind, with a name for messages. The data stay on disk."""
    if is_path(source):
        name = os.fspath(source)
        if os.path.isdir(name):  # noqa: PTH112 (which never raises)
            raise InputError(f"{name} is a folder. Name its images, as in '{name}/*.nii.gz'.")
        with reading(name):
            path, selector = split_selector(name)
            image = nib.load(path)
            if selector:
                ImageFile(image, name).check()
            return selected(image, selector, name) if selector else image, name
    if not isinstance(source, nib.filebasedimages.FileBasedImage):
        raise InputError(
            f"The {role} is a {type(source).__name__}. Give a nibabel image or the path of one."
        )
    return source, source.get_filename() or f"the {role}"


@dataclass(frozen=True)
class ImageFile:
    """An image seen as a series of 3D volumes, whatever trailing axes it has.

    `chosen` lists the volumes to read, if not all.
    """

    image: Any
    name: str
    on_disk: bool = False
    chosen: tuple[int, ...] = ()

    @classmethod
    def open(cls, source: Any, role: str = "image") -> "ImageFile":
        image, name = load_image(source, role)
        opened = cls(image, name, is_path(source) or bool(image.get_filename()))
        opened.check()
        return opened

    def check(self) -> None:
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
        return len(self.chosen) or math.prod(map(int, self.image.shape[3:]))

    @property
    def affine(self) -> np.ndarray:
        """To millimetres."""
        return in_mm(self.image.affine, spatial_unit(self.image))

    @property
    def rounding_of_zero(self) -> float:
        """Integers that are scaled and shifted store 0 as the nearest of their steps."""
        proxy = self.image.dataobj
        is_shifted = isinstance(proxy, ArrayProxy) and proxy.dtype.kind in "iu" and proxy.inter
        # Ties are rounded either way.
        return 0.501 * abs(float(proxy.slope)) if is_shifted else 0.0

    def only(self, keep: np.ndarray) -> Self:
        return self if keep.all() else replace(self, chosen=tuple(np.flatnonzero(keep).tolist()))

    def _streamed(
        self, proxy: ArrayProxy, indices: Sequence[int], buffer: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        is_gzip = str(proxy.file_like).lower().endswith((".gz", ".mgz"))
        scales = brick_scales(proxy, max(indices) + 1)
        with (igzip.open if is_gzip else ImageOpener)(proxy.file_like, "rb") as stream:
            for index in indices:
                raw = np.ndarray(
                    self.shape[::-1], proxy.dtype, buffer if proxy.dtype.itemsize <= 8 else None
                )
                stream.seek(proxy.offset + index * raw.nbytes)
                if stream.readinto(raw.reshape(-1).view(np.uint8).data) != raw.nbytes:
                    raise EOFError
                yield apply_read_scaling(raw.T, *map(np.float64, scales[index]))
            # The checksum is compared only at the end of the stream.
            while Path(proxy.file_like).suffix.lower() in _PACKED and stream.read(2**20):
                pass

    def volumes(self, buffer: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Take all of them, so that a damaged file is noticed.

        They may lie in the `buffer`, which has eight bytes for each voxel, until the next is read.
        """
        data, indices = self.image.dataobj, self.chosen or range(self.n_volumes)
        with reading(self.name):
            if type(data) in _PLAIN_PROXIES and data.order == "F" and is_path(data.file_like):
                yield from self._streamed(data, indices, buffer)
            elif math.prod(self.image.shape[3:]) == 1:
                yield np.asarray(data).reshape(self.shape)
            else:
                for index in indices:
                    yield np.asarray(data[(..., *np.unravel_index(index, self.image.shape[3:]))])

    def single_volume(self, buffer: np.ndarray | None = None) -> np.ndarray:
        if self.n_volumes != 1:
            raise InputError(
                f"{self.name} has {self.n_volumes} volumes. Give a single 3D image, or select one "
                "as in 'stats.nii[0]'."
            )
        (volume,) = self.volumes(buffer)
        return volume

    def check_grid(self, shape: tuple[int, ...], affine: np.ndarray, reference: str) -> None:
        """Refuse another grid. `affine` leads to millimetres."""
        remedy = "Resample it to that grid, for example with nilearn.image.resample_to_img."
        if self.shape != tuple(shape):
            raise InputError(
                f"{self.name} has the shape {self.shape}, but {reference} has {shape}. {remedy}"
            )
        # A mask that was made from the data's affine seldom has their unit.
        units = MM_PER_UNIT if spatial_unit(self.image) == "mm" else [spatial_unit(self.image)]
        readings = (in_mm(self.image.affine, unit) for unit in units)
        if shift := min(grid_shift(shape, own, affine) for own in readings):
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
        key: object = id(source)
        if path:
            file, selector = split_selector(path)
            key = re.sub(r"\.(hdr|img|HEAD|BRIK)(\.gz)?$", "", os.path.realpath(file)), selector
        if seen.setdefault(key, position) != position:
            raise InputError(
                f"The same image is given twice, at positions {seen[key]} and {position}"
                f"{f': {path}' if path else ''}. List each one once, and only one file of a "
                "header and data pair."
            )
