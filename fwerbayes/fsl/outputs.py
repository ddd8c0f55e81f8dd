"""Results under FSL's file names and conventions."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from fwerbayes.errors import InputError
from fwerbayes.resampling import available_cores
from fwerbayes.results import Result, check_output
from fwerbayes.results.folders import staged
from fwerbayes.spaces import Space

_TYPES: dict[str, tuple[Any, str]] = {
    f"{version}{layout}{packing}": (kind, suffix + gz)
    for version, kinds in (
        ("NIFTI", (nib.Nifti1Image, nib.Nifti1Pair)),
        ("NIFTI2", (nib.Nifti2Image, nib.Nifti2Pair)),
    )
    for layout, suffix, kind in zip(("", "_PAIR"), (".nii", ".img"), kinds, strict=True)
    for packing, gz in (("", ""), ("_GZ", ".gz"))
}
_FSL_NAMES = {"voxel": "vox", "extent": "clustere", "mass": "clusterm", "tfce": "tfce"}
_UNCORRECTED = {"voxel": "p_uncorrected", "tfce": "p_uncorrected_tfce"}


class Outputs:
    """Collects the files, and writes all of them or none."""

    def __init__(self, root: str) -> None:
        chosen = os.environ.get("FSLOUTPUTTYPE") or "NIFTI_GZ"
        if chosen not in _TYPES:
            raise InputError(f"FSLOUTPUTTYPE={chosen} is not supported. Use {', '.join(_TYPES)}.")
        self._kind, self._suffix = _TYPES[chosen]
        folder, self._stem = os.path.split(root)
        self._folder = check_output(folder or ".", overwrite=True)
        self._writers: dict[str, Callable[[Path], None]] = {}

    def _write_image(self, space: Space, values: np.ndarray, path: Path) -> None:
        image = space.image(values)
        if type(image) is not self._kind:
            converted = self._kind(image.dataobj, image.affine)
            converted.set_qform(*image.get_qform(coded=True))
            converted.set_sform(*image.get_sform(coded=True))
            converted.header.set_xyzt_units(image.header.get_xyzt_units()[0])
            image = converted
        image.to_filename(path)

    def add_image(self, name: str, space: Space, values: np.ndarray) -> None:
        values = values[:, 0] if values.shape[1:] == (1,) else values
        writer = partial(self._write_image, space, values.astype(np.float32))
        self._writers[f"{self._stem}_{name}{self._suffix}"] = writer

    def add_text(self, name: str, rows: np.ndarray) -> None:
        writer = partial(np.savetxt, X=rows, fmt="%f", newline=" \n")
        self._writers[f"{self._stem}_{name}.txt"] = writer

    def add_measure(
        self, result: Result, measure: str, *, raw: bool, nulls: bool, uncorrected: bool
    ) -> tuple[str, float]:
        """Add the files of "voxel", "extent", "mass" or "tfce" for the result's one contrast.

        Returns FSL's name for the score, and its critical value at 5%.
        """
        kind, test, space = _FSL_NAMES[measure], result.contrasts[0], result.space
        # FSL's TFCE is a sum that is not multiplied by its step.
        unit = result.values("tfce_step_size") if measure == "tfce" else 1
        self.add_image(f"{kind}_corrp_{test}", space, 1 - result.values(f"p_fwe_{measure}"))
        if uncorrected and measure in _UNCORRECTED:
            self.add_image(f"{kind}_p_{test}", space, 1 - result.values(_UNCORRECTED[measure]))
        if raw and measure != "voxel":
            self.add_image(f"{kind}_{test}", space, result.values(measure) / unit)
        null = result.values(f"null_{measure}") / unit
        if nulls:
            self.add_text(f"{kind}_corrp_{test}", null)
        return f"{kind}_{test}", float(np.quantile(null, 0.95, method="inverted_cdf"))

    def write(self) -> int:
        """Returns the number of outputs."""
        with staged(self._folder) as scratch, ThreadPoolExecutor(min(available_cores(), 4)) as pool:
            list(pool.map(lambda name: self._writers[name](scratch / name), self._writers))
        return len(self._writers)
