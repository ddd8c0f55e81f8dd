"""FSL's input files, as a design and a list of tests with their shuffles."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from fwerbayes.design.exchangeability import Exchangeability
from fwerbayes.design.voxelwise import stand_ins
from fwerbayes.errors import InputError
from fwerbayes.io import Observations, read_observations
from fwerbayes.io.images import ImageFile
from fwerbayes.io.tables import numeric_matrix
from fwerbayes.io.vest import read_vest_or_table
from fwerbayes.resampling import Shuffles, label_codes

# Each flag's value, under the name that the command gives it.
Given = dict[str, Any]

_IMAGE_SUFFIXES = (".nii.gz", ".nii", ".hdr", ".hdr.gz")


def image_path(name: str) -> str:
    """FSL lets an image's name stand without its extension."""
    found = [name + suffix for suffix in _IMAGE_SUFFIXES if Path(name + suffix).is_file()]
    if Path(name).is_file() or not found:
        return name
    if len(found) > 1:
        raise InputError(f"{name} could mean {found[0]} or {found[1]}. Give the extension.")
    return found[0]


def read_data(given: Given) -> Observations:
    path, mask = image_path(given["input"]), None
    if given["mask"]:
        data, opened = ImageFile.open(path), ImageFile.open(image_path(given["mask"]), "mask")
        opened.check_grid(data.shape, data.affine, path)
        inside = opened.single_volume() > 0.5
        if not inside.any():
            raise InputError(f"No voxel of {opened.name} is above 0.5. Give another mask.")
        mask = nib.Nifti1Image(inside.astype(np.uint8), data.image.affine)
    return read_observations(path, mask=mask, zeros="data")


def _matrix(path: str, axis: int, length: int, of_what: str) -> np.ndarray:
    matrix = numeric_matrix(read_vest_or_table(path), path).astype(np.float64)
    if matrix.shape[axis] != length:
        raise InputError(
            f"{path} has {matrix.shape[axis]} {('rows', 'columns')[axis]}, but there are {length} "
            f"{of_what}. Give one for each."
        )
    if not np.isfinite(matrix).all():
        row = np.argwhere(~np.isfinite(matrix))[0, 0]
        raise InputError(f"Row {row + 1} of {path} has a missing value. Fill it in.")
    return matrix


@dataclass(frozen=True, eq=False)
class Test:
    """`weights` is a vector for t and a matrix for F."""

    number: int
    weights: np.ndarray

    @property
    def letter(self) -> str:
        return "t" if self.weights.ndim == 1 else "f"

    @property
    def name(self) -> str:
        return f"{self.letter}stat{self.number}"


class Plan:
    """Everything but the voxels. With -D, `design` has a last column that takes up the mean."""

    def __init__(self, given: Given) -> None:
        if not given["one_sample"] and not (given["design"] and given["t_contrasts"]):
            raise InputError("Give a design and its contrasts with -d and -t, or use -1.")
        if given["f_only"] and not given["f_tests"]:
            raise InputError("--fonly needs F tests. Give them with -f.")
        self._given, self._source = given, image_path(given["input"])
        self.n = ImageFile.open(self._source).n_volumes
        self.design = self._rows(given["design"]) if given["design"] else np.ones((self.n, 1))
        self.n_regressors = self.design.shape[1]
        self.t_rows, self.voxelwise = self._t_rows(), self._voxelwise()
        # What the file holds in these columns is not used, and may be all zeros.
        self.design[:, list(self.voxelwise)] = stand_ins(len(self.voxelwise), self.n).T
        if given["demean"]:
            if not np.ptp(self.design, axis=0).any():
                raise InputError("-D removes the mean, which is all that this design tests.")
            demeaned = (self.design - self.design.mean(axis=0)) * (np.ptp(self.design, axis=0) > 0)
            self.design = np.column_stack([demeaned, np.ones(self.n)])
            self.t_rows = np.pad(self.t_rows, ((0, 0), (0, 1)))
        self.whole_blocks = bool(given["whole_blocks"])
        self.blocks = self._blocks()

    def _rows(self, path: str) -> np.ndarray:
        return _matrix(path, 0, self.n, f"volumes in {self._source}")

    def _t_rows(self) -> np.ndarray:
        if self._given["t_contrasts"]:
            return _matrix(self._given["t_contrasts"], 1, self.n_regressors, "design columns")
        if self.n_regressors > 1:
            raise InputError(
                f"{self._given['design']} has several columns. Give contrasts with -t."
            )
        return np.ones((1, 1))

    def _voxelwise(self) -> dict[int, str]:
        """The image that takes the place of some columns, which count from 0."""
        numbers, names = (
            [*filter(None, (self._given[f] or "").split(","))] for f in ("vxl", "vxf")
        )
        if len(numbers) != len(names):
            raise InputError(
                f"--vxl lists {len(numbers)} columns, and --vxf {len(names)} images. Give an image "
                "for each column, with commas between them."
            )
        columns = [int(number) - 1 if number.strip().isdecimal() else -1 for number in numbers]
        if len(set(columns) & set(range(self.n_regressors))) < len(columns):
            raise InputError(
                f"--vxl={self._given['vxl']} must list different columns of the design, from 1 to "
                f"{self.n_regressors}."
            )
        return dict(zip(columns, map(image_path, names), strict=True))

    def _blocks(self) -> np.ndarray | None:
        path = self._given["blocks"]
        labels = self._rows(path) if path else np.zeros((self.n, 1))
        if labels.shape[1] > 1:
            raise InputError(
                f"{path} has several columns. Give one block number for each volume, or use "
                "fwerbayes permute --blocks, which takes several levels."
            )
        codes = label_codes(labels)
        sizes = np.bincount(codes)
        if self.whole_blocks and sizes.size < 2:
            raise InputError("--permuteBlocks needs two or more blocks. Give them with -e.")
        if self.whole_blocks and np.ptp(sizes) and not self._given["one_sample"]:
            raise InputError(
                f"--permuteBlocks needs blocks of equal size, and those of {path} have from "
                f"{sizes.min()} to {sizes.max()} volumes. Flip them with -1, or even them out."
            )
        return codes if sizes.size > 1 else None

    @cached_property
    def tests(self) -> list[Test]:
        """F tests come first, as in FSL."""
        path, tests = self._given["f_tests"], []
        for number, row in enumerate(
            _matrix(path, 1, len(self.t_rows), "t contrasts") if path else [], 1
        ):
            if not np.isin(row, (0, 1)).all() or not row.any():
                raise InputError(f"Row {number} of {path} must hold 0s and at least one 1.")
            tests.append(Test(number, self.t_rows[row > 0]))
        if not self._given["f_only"]:
            tests += [Test(number, row) for number, row in enumerate(self.t_rows, 1)]
        return tests

    def scheme(self, test: Test) -> Shuffles:
        rules = Exchangeability(self.design, self.blocks, whole=self.whole_blocks)
        return rules.by_regressor(test.weights, flip=self._given["one_sample"])
