"""Save a result as a folder, and load it again."""

import io
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from fwerbayes.errors import InputError
from fwerbayes.io.writing import write_map, write_table
from fwerbayes.provenance import Remark, to_record
from fwerbayes.resampling import available_cores
from fwerbayes.results.folders import check_output, safe_names, staged
from fwerbayes.results.result import Result
from fwerbayes.results.variable import is_p_value
from fwerbayes.results.variables import VARIABLES
from fwerbayes.spaces import SPACES

FORMAT_VERSION = 2
RESULT_FILE = "result.nc"
_GEOMETRY = "geometry_"


def _log_p(result: Result, name: str, contrast: int) -> Any:
    p = np.maximum(result.values(name, contrast), np.finfo(float).tiny)
    return result.space.image((0 - np.log10(p)).astype(np.float32))


def _images(result: Result) -> Iterator[tuple[str, Callable[[], Any]]]:
    """Each file's name, and a function that makes its image."""
    for contrast, stem in enumerate(safe_names(result.contrasts)):
        for name in result.maps:
            if np.isnan(result.values(name, contrast)).all():
                continue
            yield f"{stem}_{name}", partial(result.img, name, contrast)
            if is_p_value(name):
                yield f"{stem}_neglog10_{name}", partial(_log_p, result, name, contrast)
            if name in result.decisions:
                yield f"{stem}_thresholded_{name}", partial(result.thresholded, name, contrast)
    if result.space.coverage_image() is not None:
        yield "coverage", result.space.coverage_image


def _netcdf(result: Result, files: list[str]) -> bytes:
    """Built in memory, because HDF5 does not recover from a full disk."""
    geometry = {
        _GEOMETRY + name: (tuple(_GEOMETRY + dim for dim in dims), array)
        for name, (dims, array) in result.space.geometry().items()
    }
    dataset = result.dataset.assign(geometry).assign_attrs(
        format_version=FORMAT_VERSION, space=result.space.kind, files=json.dumps(files)
    )
    packed = {"zlib": True, "complevel": 1}
    encoding = {
        name: packed
        for name, array in dataset.data_vars.items()
        if array.size > 1000 and (array.dtype.kind in "biu" or str(name).startswith("p_fwe"))
    }
    buffer = io.BytesIO()
    dataset.to_netcdf(buffer, engine="h5netcdf", encoding=encoding)
    return buffer.getvalue()


def _earlier_files(folder: Path) -> list[str]:
    try:
        with xr.open_dataset(folder / RESULT_FILE, engine="h5netcdf") as dataset:
            return list(json.loads(dataset.attrs["files"]))
    except (OSError, KeyError, ValueError):
        return []


def save(result: Result, folder: str | os.PathLike[str], overwrite: bool) -> Path:
    path, space = check_output(folder, overwrite), result.space
    images = {name + space.suffix: make for name, make in _images(result)}
    obsolete = _earlier_files(path) if overwrite else []
    # Compression takes most of the time, and runs outside the GIL.
    with (
        staged(path, obsolete=obsolete, last=RESULT_FILE) as scratch,
        ThreadPoolExecutor(min(available_cores(), 4)) as pool,
    ):
        written = pool.map(lambda name: write_map(space, images[name](), scratch / name), images)
        write_table(result.clusters(), scratch / "clusters.tsv")
        (scratch / "summary.txt").write_text(f"{result}\n", encoding="utf-8")
        (scratch / RESULT_FILE).write_bytes(_netcdf(result, list(images)))
        list(written)
    return path


def load(source: str | os.PathLike[str]) -> Result:
    """Open a saved result, given its folder or its result.nc."""
    path = Path(source).expanduser()
    path = path / RESULT_FILE if path.is_dir() else path
    if not path.is_file():
        raise InputError(f"There is no file {path}. Give the folder that a result was saved in.")
    try:
        dataset = xr.load_dataset(path, engine="h5netcdf")
        version = int(dataset.attrs.pop("format_version"))
    except (OSError, KeyError, ValueError, RuntimeError):
        raise InputError(
            f"{path} is damaged or is not a saved result. Copy it again, or rerun the analysis."
        ) from None
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade fwerbayes."
        )
    if version == 1:
        notes = json.loads(dataset.attrs.pop("notes"))
        dataset.attrs["facts"] = json.dumps([to_record(Remark(note), note) for note in notes])
        declared = {name: asdict(VARIABLES[name]) for name in VARIABLES if name in dataset}
        dataset.attrs["variables"] = json.dumps(declared)
    names = [str(name) for name in dataset.variables if str(name).startswith(_GEOMETRY)]
    geometry = {name.removeprefix(_GEOMETRY): dataset[name].values for name in names}
    space = SPACES[dataset.attrs.pop("space")].from_geometry(geometry)
    del dataset.attrs["files"]
    return Result(dataset.drop_vars(names).drop_encoding(), space)
